"""Joins two connections."""

import asyncio
import contextlib

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_CHUNK_BYTES = 256 * 1024


async def join(near: Stream, far: Stream) -> None:
    """Carry bytes both ways until both ends have finished, or one fails. Closes both."""
    with contextlib.closing(near[1]), contextlib.closing(far[1]):
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(_carry(near[0], far[1]))
                group.create_task(_carry(far[0], near[1]))
        except* OSError:
            pass


async def _carry(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    while data := await source.read(_CHUNK_BYTES):
        target.write(data)
        await target.drain()
    if not target.can_write_eof():
        raise ConnectionResetError  # TLS has no half-closed state.
    target.write_eof()
