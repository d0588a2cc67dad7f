"""Finds a process again, from any later master, and never mistakes another for it."""

import asyncio
import contextlib
import functools
import os
import signal
from pathlib import Path

from master_service.adapter.host import kernel
from sandward.wire.errors import Reason, Refusal

_STOP_SECONDS = 30


def record(path: Path, pid: int) -> None:
    draft = path.with_suffix(".new")
    draft.write_text(_identity(pid))
    draft.replace(path)


def open_pidfd(path: Path) -> int | None:
    """A pidfd of the recorded process, which is readable once that has ended; None if it is gone."""
    try:
        recorded = _read(path).decode()
        pid = int(recorded.partition(" ")[0])
        pidfd = kernel.pidfd_open(pid)
    except (FileNotFoundError, ProcessLookupError, ValueError):
        return None
    try:
        if _identity(pid) == recorded:
            return os.dup(pidfd)
    except (FileNotFoundError, ProcessLookupError):
        pass
    finally:
        os.close(pidfd)
    return None


def is_running(path: Path) -> bool:
    return (pidfd := open_pidfd(path)) is not None and not kernel.has_ended(pidfd)


async def kill(path: Path) -> None:
    """Returns when it has ended."""
    if (pidfd := open_pidfd(path)) is not None:
        with contextlib.suppress(ProcessLookupError):
            kernel.pidfd_send_signal(pidfd, signal.SIGKILL)
        try:
            async with asyncio.timeout(_STOP_SECONDS):
                await exit_of(pidfd)
        except TimeoutError:
            raise Refusal(Reason.BACKEND_UNAVAILABLE, "the sandbox's processes have not ended yet") from None


def reap(path: Path) -> None:
    """If the recorded process has ended, and is a child of this one."""
    if (pidfd := open_pidfd(path)) is not None:
        os.close(pidfd)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(int(path.read_text().partition(" ")[0]), os.WNOHANG)


async def exit_of(pidfd: int) -> None:
    """Closes the descriptor."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pidfd, ended.set)
    try:
        await ended.wait()
    finally:
        loop.remove_reader(pidfd)
        os.close(pidfd)


def _identity(pid: int) -> str:
    """Process ids are reused, but not with the same start time in the same boot."""
    start_time = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[19].decode()
    return f"{pid} {start_time} {_boot_id()}"


@functools.cache
def _boot_id() -> str:
    return _read("/proc/sys/kernel/random/boot_id").decode().strip()


def _read(path: Path | str) -> bytes:
    """For a short file. A buffered one costs four times as much, and each sweep reads two for a sandbox."""
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.read(fd, 4096)
    finally:
        os.close(fd)
