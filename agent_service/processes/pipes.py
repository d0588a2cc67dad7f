"""Moves bytes between a process's descriptors and the agent, without ever blocking the agent."""

import asyncio
import contextlib
import fcntl
import os
import sys
import termios
from collections.abc import Callable
from typing import Protocol

from agent_service.actions.output import Stream
from agent_service.processes.lineage import Activity
from sandward.wire.errors import Reason, Refusal

_READ_BYTES = 256 * 1024
_DEFAULT_PIPE_BYTES = 64 * 1024
# The most that an unprivileged process can make a pipe hold.
_MAX_PIPE_BYTES = 2**20
_REMEMBERED_WRITES = 64
_NOTHING = memoryview(b"")
_LINGER_SECONDS, _MAX_LINGERS = 0.1, 20


class Log(Protocol):
    """As an OutputLog."""

    def append(self, stream: Stream.ValueType, data: bytes) -> None: ...

    def is_congested(self) -> bool: ...

    def when_clear(self, resume: Callable[[], None]) -> None: ...


class OutputPipe:
    """Reads a descriptor into a log, as fast as the log's readers allow. Closes it at its end."""

    def __init__(self, fd: int, stream: Stream.ValueType, log: Log) -> None:
        self._fd: int | None = fd
        self._stream = stream
        self._log: Log | None = log
        self._grown = False
        self._loop = asyncio.get_running_loop()
        self.closed = self._loop.create_future()
        os.set_blocking(fd, False)
        self._watch()

    def flush(self) -> None:
        """Log what was written so far."""
        drained = 0
        while drained < _MAX_PIPE_BYTES and (size := self._read()):
            drained += size
        self._watch()

    def detach(self) -> None:
        """Flush, and discard the rest, so that background processes can go on."""
        self.flush()
        self._log = None

    def close(self) -> None:
        if self._fd is not None:
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._fd = None
            self.closed.set_result(None)

    def _watch(self) -> None:
        if self._fd is not None:
            self._loop.add_reader(self._fd, self._on_readable, self._fd)

    def _on_readable(self, fd: int) -> None:
        if self._read() == _DEFAULT_PIPE_BYTES and not self._grown:
            # Only for busy pipes: the kernel rations pipe memory for each user.
            self._grown = True
            with contextlib.suppress(OSError):
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _READ_BYTES)
        if self._fd is not None and self._log and self._log.is_congested():
            self._loop.remove_reader(fd)
            self._log.when_clear(self._watch)

    def _read(self) -> int:
        if self._fd is None:
            return 0
        try:
            data = os.read(self._fd, _READ_BYTES)
        except BlockingIOError:
            return 0
        except OSError:
            data = b""  # A terminal ends with EIO.
        if not data:
            self.close()
        elif self._log:
            self._log.append(self._stream, data)
        return len(data)


async def drain(pipes: list[OutputPipe], left_running: Callable[[], Activity]) -> None:
    """Log the last of an ended command's output, with a moment for a `tee` that it wrote through.

    On a busy machine that moment is longer, while what was left running still waits for its turn.
    """
    spent_at_first = None
    for _ in range(_MAX_LINGERS):
        still_open = [pipe.closed for pipe in pipes if not pipe.closed.done()]
        if not still_open or not (await asyncio.wait(still_open, timeout=_LINGER_SECONDS))[1]:
            break
        ready, spent = left_running()
        spent_at_first = spent if spent_at_first is None else spent_at_first
        if not ready or spent - spent_at_first >= _LINGER_SECONDS / 2:
            break
    for pipe in pipes:
        pipe.detach()


class InputPipe:
    """Accepts each write whole or not at all, once the one before has gone to the process."""

    def __init__(self, fd: int, data: bytes, *, close: bool) -> None:
        self._fd: int | None = fd
        self._pending = memoryview(data)
        self._closing = close
        # Only while the pipe is full. An ended action keeps this object, so it stays small.
        self._drained: asyncio.Event | None = None
        self._request_ids: list[str] = []
        self._loop = asyncio.get_running_loop()
        os.set_blocking(fd, False)
        self._flush()

    async def write(self, data: bytes, *, close: bool, request_id: str) -> None:
        while self._drained and not self._closing:
            await self._drained.wait()
        if request_id and request_id in self._request_ids:
            return
        if self._closing:
            if data:
                raise Refusal(Reason.INPUT_CLOSED, "the command's stdin is closed")
            return
        self._request_ids = [*self._request_ids, request_id][-_REMEMBERED_WRITES:]
        self._pending, self._closing = memoryview(data), close
        self._flush()

    def append(self, data: bytes) -> None:
        """Without waiting: for a writer that knows it is not far ahead."""
        self._pending = memoryview(bytes(self._pending) + data)
        self._flush()

    def unread(self) -> int:
        """How many bytes the process has yet to take."""
        held = b"" if self._fd is None else fcntl.ioctl(self._fd, termios.FIONREAD, bytes(4))
        return len(self._pending) + int.from_bytes(held, sys.byteorder)

    def close(self) -> None:
        self._pending, self._closing = _NOTHING, True
        self._flush()

    def _flush(self) -> None:
        if self._fd is None:
            return
        try:
            while self._pending:
                self._pending = self._pending[os.write(self._fd, self._pending) :]
        except BlockingIOError:
            self._drained = self._drained or asyncio.Event()
            self._loop.add_writer(self._fd, self._flush)
            return
        except OSError:
            self._closing = True
        self._pending = _NOTHING
        if self._drained:
            self._loop.remove_writer(self._fd)
            self._drained.set()
            self._drained = None
        if self._closing:
            os.close(self._fd)
            self._fd = None
