"""The Room port. A look at the free space costs microseconds, so it looks the more often the less is left."""

import asyncio
import collections
import os
import shutil
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from master_service.adapter.volumes.reserve import Reserve
from master_service.usecase.background import wait_at_most
from master_service.usecase.ports.files import Shortage
from sandward.wire.errors import Reason, Refusal

# Into the page cache, in bytes a second.
_FASTEST_WRITER = 2 * 2**30
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 5
# Files get their times from a clock that may be a tick behind.
_CLOCK_TICK_SECONDS = 0.02
_RECENT_SECONDS = 60
# How often a disk that stays full is told of.
_FULL_SECONDS = 3


class DiskRoom:
    def __init__(self, home: Path, min_free_bytes: int) -> None:
        self.reserve = Reserve(home)
        self._home = home
        self._min_free_bytes = min_free_bytes
        # The sum of every fall in the free space that was seen.
        self._taken, self._last_free = 0, 0
        # With the sum that each waits for.
        self._waiting: dict[asyncio.Event, int] = {}
        self._peaks: collections.deque[tuple[int, float]] = collections.deque()
        self._newcomer = asyncio.Event()

    def require(self) -> None:
        if (free := shutil.disk_usage(self._home).free) < self._min_free_bytes:
            problem = (
                f"the master's disk has {free // 2**20} MiB free, which is below storage.min_free_bytes; "
                "`sandward workspaces list` shows what chats keep"
            )
            raise Refusal(Reason.NO_SPACE, problem)

    def make_way(self) -> None:
        if self._free() < self.reserve.piece / 2:
            self.reserve.spend(keeping=0)

    def share_reserve(self, share: float) -> None:
        for _ in range(round((share * self.reserve.size - self._free()) / self.reserve.piece)):
            self.reserve.spend()

    def bytes_for_a_file(self) -> int:
        """A disk is also full when it has no inode left, so each counts for its share."""
        disk = os.statvfs(self._home)
        return disk.f_blocks * disk.f_frsize // disk.f_files if disk.f_files else 0

    def next_growth(self) -> Callable[[int], Awaitable[object]]:
        async def growth(size: int) -> None:
            self._waiting[grown := asyncio.Event()] = before + size
            self._newcomer.set()
            try:
                await grown.wait()
            finally:
                del self._waiting[grown]

        before = self._count_taken()
        return growth

    async def tell_of_growth(self) -> None:
        """Until cancelled. One loop serves all who wait, and rests while nobody does."""
        while True:
            self._newcomer.clear()
            taken = self._count_taken()
            for grown, enough in self._waiting.items():
                if taken >= enough:
                    grown.set()
            if ahead := [enough - taken for enough in self._waiting.values() if enough > taken]:
                await wait_at_most(_pause(min(ahead)), self._newcomer.wait())
            else:
                await self._newcomer.wait()

    async def shortage(self) -> Shortage:
        """Below half of `min_free_bytes`; and, once below that, each time that the rest has halved."""
        wanted, alarm, began = max(self._min_free_bytes, self.reserve.size), 0, time.time()
        ample = (0, began)
        while True:
            now, free = time.time(), self._free()
            alarm = max(alarm, min(wanted, free) // 2)
            # The most that was free since each of these times, back to a minute ago.
            while self._peaks and self._peaks[-1][0] <= free:
                self._peaks.pop()
            self._peaks.append((free, now))
            while self._peaks[0][1] < now - _RECENT_SECONDS:
                self._peaks.popleft()
            if free < alarm or (free < self.reserve.piece and now > began + _FULL_SECONDS):
                most, then = max(ample, self._peaks[0])
                self._peaks.clear()
                return Shortage(most - free, (then if most > free else began) - _CLOCK_TICK_SECONDS)
            if free >= 2 * alarm:
                ample = (free, now)
            await asyncio.sleep(_pause(free - alarm))

    def _count_taken(self) -> int:
        free = shutil.disk_usage(self._home).free
        self._taken, self._last_free = self._taken + max(self._last_free - free, 0), free
        return self._taken

    def _free(self) -> int:
        disk = os.statvfs(self._home)
        blocks = (
            min(disk.f_bavail, disk.f_favail * disk.f_blocks // disk.f_files)
            if disk.f_files
            else disk.f_bavail
        )
        return blocks * disk.f_frsize


def _pause(headroom: int) -> float:
    return min(max(headroom / _FASTEST_WRITER, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
