"""Streams that stay open, for as long as their key is good."""

from collections.abc import AsyncIterator
from typing import TypeVar

from master_service.usecase.authentication import Authenticator
from sandward.wire.serving import Context, bearer_token

T = TypeVar("T")


async def while_authorised(
    events: AsyncIterator[T], keys: Authenticator, context: Context
) -> AsyncIterator[T]:
    await context.send_initial_metadata(())
    async for event in events:
        await keys.authenticate(bearer_token(context))
        yield event
