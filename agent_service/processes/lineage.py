"""Finds every process that descends from an action, with no cgroup and no extra parent process.

Each action's processes carry a number in RLIMIT_LOCKS, or on gVisor in RLIMIT_RSS. The kernel ignores that
limit, hands it on through fork, exec and setsid, and the seccomp filter lets only the agent change it.
"""

import asyncio
import contextlib
import os
import resource
import signal
import struct
from collections.abc import Iterator
from typing import NamedTuple

from agent_service.confine import libc
from agent_service.confine.process_table import process_ids, status_fields
from agent_service.confine.syscalls import SYSCALLS

# Far above any real count, for programs that look at the limit.
_FIRST_MARK = 2**40
_MAX_SWEEPS = 500
_DYING_SECONDS = 0.002


class Activity(NamedTuple):
    # Whether any process is running, or waits only for a processor or the disk.
    ready: bool
    processor_seconds: float


class Lineage:
    def __init__(self, limit_key: int, limit: int) -> None:
        self._limit = limit
        self._limit_key = limit_key
        self._hard_limit = resource.getrlimit(self._limit)[1]
        self._base = _FIRST_MARK if self._hard_limit == resource.RLIM_INFINITY else 0

    def mark(self, pid: int, number: int) -> None:
        """Give the number to a process (0: the agent), and so to those that it starts from now on."""
        limits = struct.pack("qq", self._base + number, self._hard_limit)
        libc.call("syscall", SYSCALLS["prlimit64"], pid, self._limit, limits, None, self._limit_key)

    def number_of(self, pid: int) -> int:
        return resource.prlimit(pid, self._limit)[0] - self._base

    def newest(self) -> Iterator[int]:
        """The processes that have the agent's own mark: those of the action that it started last."""
        own = resource.getrlimit(self._limit)[0]
        for pid in process_ids() - {os.getpid()}:
            with contextlib.suppress(ProcessLookupError):
                if resource.prlimit(pid, self._limit)[0] == own:
                    yield pid

    def activity(self, number: int) -> Activity:
        ready, ticks = False, 0
        for pid in process_ids() - {os.getpid()}:
            with contextlib.suppress(OSError):  # It has ended.
                if resource.prlimit(pid, self._limit)[0] == self._base + number:
                    fields = status_fields(pid)
                    ready |= fields[:1] in ([b"R"], [b"D"])
                    ticks += sum(map(int, fields[11:15]))
        return Activity(ready, ticks / os.sysconf("SC_CLK_TCK"))

    async def signal_all(self, number: int, signal_number: int, *, spare: int | None = None) -> None:
        """Signal each process with that number once, including those forked meanwhile."""
        seen = {os.getpid(), spare}
        # gVisor lets a killed process finish the fork that it is in, so the last sweep comes after its end.
        dying: set[int] = set()
        for _ in range(_MAX_SWEEPS):
            dying = set(filter(_is_alive, dying))
            settled = True
            for pid in process_ids() - seen:
                seen.add(pid)
                try:
                    if resource.prlimit(pid, self._limit)[0] == self._base + number:
                        os.kill(pid, signal_number)
                        settled = False
                        if signal_number == signal.SIGKILL:
                            dying.add(pid)
                except ProcessLookupError:
                    settled = False  # It may have forked before it went.
            if settled and not dying:
                return
            await asyncio.sleep(_DYING_SECONDS if settled else 0)


def _is_alive(pid: int) -> bool:
    try:
        fields = status_fields(pid)
    except OSError:
        return False
    # A process shows as a zombie once its first thread has ended, though others may run.
    return bool(fields) and (fields[0] != b"Z" or int(fields[17]) > 1)
