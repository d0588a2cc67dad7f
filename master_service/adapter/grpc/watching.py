"""Streams that stay open, for as long as their key is good."""

from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

from master_service.usecase.authentication import Authenticator
from sandward.wire.serving import Context, bearer_token

T = TypeVar("T")


async def while_authorised(
    batches: AsyncIterator[Sequence[T]], keys: Authenticator, context: Context
) -> AsyncIterator[T]:
    """The key is checked after each batch was read, so nothing that happened after its revocation is sent."""
    await context.send_initial_metadata(())
    async for batch in batches:
        await keys.authenticate(bearer_token(context))
        for event in batch:
            yield event
