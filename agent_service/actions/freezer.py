"""Pauses the workload with SIGSTOP, which needs no cgroup, and keeps the clock on which its timeouts run.

A parent is stopped before its children, and continued after them, so that a shell never sees a job stop.
"""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Iterable
from typing import Any

from agent_service.confine.process_table import process_ids, status_fields

_STILL = (b"T", b"t", b"Z", b"X")
# A parent that waits in vfork never stops, and a chain of processes can grow without end.
_ORDERLY_SWEEPS, _MAX_SWEEPS, _SWEEP_SECONDS = 50, 500, 0.002
# A workload can set a timer that continues it.
_SETTLE_SECONDS, _AGAIN_SECONDS = 1, 0.2


class Freezer:
    def __init__(self) -> None:
        self._thawed = asyncio.Event()
        self._thawed.set()
        # In the order in which they were stopped. Those that were stopped already stay so.
        self._stopped: dict[int, None] = {}
        self._frozen_at = self._frozen_seconds = 0.0
        self._again: asyncio.TimerHandle | None = None

    @property
    def is_frozen(self) -> bool:
        return not self._thawed.is_set()

    def now(self) -> float:
        """Stands still during a pause."""
        return (self._frozen_at if self.is_frozen else time.monotonic()) - self._frozen_seconds

    async def thawed(self) -> None:
        await self._thawed.wait()

    async def wait(self, ends: Iterable["asyncio.Future[Any]"], seconds: float | None) -> bool:
        """Whether one of them came within that much time of running."""
        deadline = None if seconds is None else self.now() + seconds
        while True:
            left = None if deadline is None else max(deadline - self.now(), _AGAIN_SECONDS * self.is_frozen)
            if (await asyncio.wait(ends, timeout=left, return_when="FIRST_COMPLETED"))[0]:
                return True
            if deadline is not None and self.now() >= deadline and not self.is_frozen:
                return False

    async def freeze(self) -> None:
        if self.is_frozen:
            return
        if os.getpid() != 1:
            raise RuntimeError("only in a sandbox are all other processes the workload's")
        self._frozen_at = time.monotonic()
        self._thawed.clear()
        self._again = asyncio.get_running_loop().call_later(_SETTLE_SECONDS, self._keep_frozen)
        for sweep in range(_MAX_SWEEPS):
            if not (self.is_frozen and self._sweep(in_order=sweep < _ORDERLY_SWEEPS)):
                return
            await asyncio.sleep(_SWEEP_SECONDS)

    def thaw(self) -> None:
        if self._again:
            self._again.cancel()
            for pid in reversed(self._stopped):
                _send(pid, signal.SIGCONT)
            self._frozen_seconds += time.monotonic() - self._frozen_at
            self._stopped, self._again = {}, None
            self._thawed.set()

    def _sweep(self, *, in_order: bool) -> bool:
        """Whether any process has yet to stop."""
        moving = {}
        for pid in process_ids() - {1}:
            with contextlib.suppress(OSError, ValueError):  # It has ended.
                state, parent = status_fields(pid)[:2]
                # The other threads of a zombie may be running.
                if state not in _STILL or (state == b"Z" and pid not in self._stopped):
                    moving[pid] = int(parent)
        for pid, above in moving.items():
            if not (in_order and above in moving):
                _send(pid, signal.SIGSTOP)
                self._stopped[pid] = None
        return bool(moving) and (in_order or not moving.keys() <= self._stopped.keys())

    def _keep_frozen(self) -> None:
        self._sweep(in_order=False)
        self._again = asyncio.get_running_loop().call_later(_AGAIN_SECONDS, self._keep_frozen)


def _send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
