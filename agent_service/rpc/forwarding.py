"""Carries one TCP connection over one ForwardPort call."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from agent_service.network.ports import Ports
from sandward.agent.v1.agent_pb2 import ForwardPortRequest, ForwardPortResponse
from sandward.wire.serving import Context, write_first

_CHUNK_BYTES = 256 * 1024


async def forward(
    ports: Ports,
    first: ForwardPortRequest,
    rest: AsyncIterator[ForwardPortRequest],
    context: Context,
    *,
    for_outsider: bool,
) -> None:
    async with ports.connect(first.port, for_outsider=for_outsider) as (reader, writer):

        async def send() -> None:
            with contextlib.suppress(OSError):  # The server has closed, and the reader will see that too.
                writer.write(first.data)
                async for request in rest:
                    writer.write(request.data)
                    await writer.drain()
                writer.write_eof()

        await write_first(context, ForwardPortResponse())
        sending = asyncio.create_task(send())
        try:
            with contextlib.suppress(ConnectionError):
                while data := await reader.read(_CHUNK_BYTES):
                    await context.write(ForwardPortResponse(data=data))
        finally:
            sending.cancel()
