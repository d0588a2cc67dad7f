"""The key behind a call. There is no way to it that names no permission."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from master_service.domain.identity import Key
from master_service.domain.roles import Permission
from master_service.usecase.authentication import Authenticator
from sandward.wire.serving import Context, bearer_token

T = TypeVar("T")


@dataclass(frozen=True)
class Callers:
    authenticator: Authenticator

    async def of(self, context: Context, permission: Permission) -> Key:
        key = await self.authenticator.authenticate(bearer_token(context))
        key.require(permission)
        return key

    async def while_authorised(
        self, batches: AsyncIterator[Sequence[T]], context: Context
    ) -> AsyncIterator[T]:
        """The key is checked after each batch was read, so nothing after its revocation is sent."""
        await context.send_initial_metadata(())
        async for batch in batches:
            await self.authenticator.authenticate(bearer_token(context))
            for event in batch:
                yield event
