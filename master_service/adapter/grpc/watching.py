"""Streams that stay open, for as long as their key is good."""

from collections.abc import AsyncIterator

from google.protobuf.message import Message

from master_service.usecase.authentication import Authenticator
from sandward.wire.serving import Context, bearer_token


async def relay(events: AsyncIterator[Message], keys: Authenticator, context: Context) -> None:
    await context.send_initial_metadata(())
    async for event in events:
        await keys.authenticate(bearer_token(context))
        await context.write(event)
