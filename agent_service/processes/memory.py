"""At the sandbox's memory limit, a workload's process dies and the agent lives."""

import asyncio
import contextlib
import os
import re
import signal
from collections.abc import Iterator
from pathlib import Path

from agent_service.confine.privileges import open_own
from agent_service.confine.process_table import process_ids
from sandward.wire.boot import Boot

_CGROUP_EVENTS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
_FIRST_TO_GO = b"1000"
_POLL_SECONDS = 0.025
# Memory takes a moment to come back after a kill.
_RECOVERY_SECONDS = 0.2


class MemoryGuard:
    """For a sandbox with no limit."""

    def start(self) -> None:
        pass

    def kills(self) -> int:
        """How many processes have been killed for memory."""
        return 0

    def spawning(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def mark_child(self, proc: int) -> None:
        """In place of `spawning`, for a forked child to call. `proc` is a /proc that can be written."""


def memory_guard(boot: Boot) -> MemoryGuard:
    """Call before privileges are dropped."""
    if not boot.memory:
        return MemoryGuard()
    return _Watchdog(boot.memory) if boot.guest else _KernelsKiller(boot)


class _KernelsKiller(MemoryGuard):
    def __init__(self, boot: Boot) -> None:
        proc = boot.proc_fd or os.open("/proc", os.O_PATH)
        self._score = os.open("self/oom_score_adj", os.O_RDWR, dir_fd=proc)
        os.close(proc)
        self._own_score = os.read(self._score, 16)
        self._events = boot.memory_events_fd or os.open(
            next(filter(os.path.exists, _CGROUP_EVENTS), _CGROUP_EVENTS[0]), os.O_RDONLY
        )

    def kills(self) -> int:
        return _number(b"oom_kill", os.pread(self._events, 4096, 0))

    @contextlib.contextmanager
    def spawning(self) -> Iterator[None]:
        """A child inherits the score that makes it the first to go."""
        os.write(self._score, _FIRST_TO_GO)
        try:
            yield
        finally:
            os.write(self._score, self._own_score)

    def mark_child(self, proc: int) -> None:
        os.write(open_own(proc, "oom_score_adj"), _FIRST_TO_GO)


class _Watchdog(MemoryGuard):
    """gVisor has no killer of its own, and the host's would end the whole sandbox."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kills = 0

    def start(self) -> None:
        pause, usage = _POLL_SECONDS, Path("/proc/meminfo").read_bytes()
        if 1024 * (_number(b"Active(anon):", usage) + _number(b"Inactive(anon):", usage)) > self._limit:
            with contextlib.suppress(ValueError, ProcessLookupError):
                os.kill(max(process_ids() - {os.getpid()}, key=_resident_pages), signal.SIGKILL)
                self._kills, pause = self._kills + 1, _RECOVERY_SECONDS
        asyncio.get_running_loop().call_later(pause, self.start)

    def kills(self) -> int:
        return self._kills


def _number(name: bytes, table: bytes) -> int:
    match = re.search(rb"^%b +(\d+)" % re.escape(name), table, re.MULTILINE)
    return int(match[1]) if match else 0


def _resident_pages(pid: int) -> int:
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1])
    return 0
