"""Commands and file errors, as frameworks expect them of a local machine."""

import asyncio
import contextlib
import errno
from collections.abc import AsyncIterator, Iterator
from typing import Unpack

from sandward.agent.v1.action_pb2 import Action, Result
from sandward.agent.v1.agent_pb2 import Gap, Output
from sandward.client import AsyncProcess, AsyncSandbox, Completed, SandwardError
from sandward.client.commands import Command, CommandOptions
from sandward.frameworks.holding import uninterrupted

OUTPUT_BYTES = 10 * 2**20


def explanation(action: Action) -> bytes:
    """A line for a command that didn't simply exit. For a rejected one, it has the operator's comment."""
    silent = action.result.outcome in (Result.OUTCOME_EXITED, Result.OUTCOME_UNSPECIFIED)
    return b"" if silent else f"sandward: {action.result.message}\n".encode()


@contextlib.asynccontextmanager
async def started(
    sandbox: AsyncSandbox, command: Command, **options: Unpack[CommandOptions]
) -> AsyncIterator[AsyncProcess]:
    """If the block is cancelled or fails, the command is killed, or its ticket withdrawn."""
    starting = asyncio.ensure_future(sandbox.execute(command, **options))

    async def kill() -> None:
        with contextlib.suppress(SandwardError):
            process = await starting
            await process.detach()
            await process.kill()

    try:
        yield await asyncio.shield(starting)
    except BaseException:
        await uninterrupted(kill())
        raise


async def run(
    sandbox: AsyncSandbox, command: Command, limit: int, **options: Unpack[CommandOptions]
) -> Completed:
    """To its end. One that prints more than `limit` bytes to a stream is killed, and has `missing_bytes`."""
    streams = {Output.STREAM_STDOUT: bytearray(), Output.STREAM_STDERR: bytearray()}
    options["lossless"], missing = True, 0
    async with started(sandbox, command, **options) as process:
        async with contextlib.aclosing(process.output()) as items:
            async for item in items:
                if isinstance(item, Gap):
                    missing = item.size
                else:
                    streams[item.stream] += item.data
                    missing = max(0, len(streams[item.stream]) - limit)
                if missing:
                    break
        if missing:
            await process.detach()
            await process.kill()
    stdout, stderr = (bytes(memoryview(each)[:limit]) for each in streams.values())
    return Completed(process.action, stdout, stderr + explanation(process.action), missing)


@contextlib.contextmanager
def builtin_errors() -> Iterator[None]:
    """What concerns a path becomes an OSError or a ValueError. Trouble with the sandbox stays as it is."""
    try:
        yield
    except SandwardError as error:
        if error.reason in ("PATH_FORBIDDEN", "ACTION_REFUSED"):
            raise PermissionError(error.errno or errno.EACCES, str(error)) from error
        if error.errno or error.reason == "FILE_UNSUITABLE":
            raise OSError(error.errno or errno.EIO, str(error)) from error
        if error.reason == "INVALID_FIELD":
            raise ValueError(str(error)) from error
        raise
