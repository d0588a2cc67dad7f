"""Room that the master holds on its own disk, as files that it deletes when the disk is full."""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from sandward.wire.errors import Refusal

T = TypeVar("T")

# As SQLite says it. The second is for its shared memory, which it can't then size.
_FULL = re.compile("disk is full|disk I/O error")
_PIECES = 32
_MOST_BYTES = 32 * 2**20
_SHARE_OF_THE_DISK = 8
# The last pieces are only for stopping and deleting, which are the way out.
_LAST_RESORT = 8
_FOR_A_START = 4


class Reserve:
    """It has no state but its files, so any thread or process may use it."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._folder = home / "reserve"

    @property
    def size(self) -> int:
        return _size_for(shutil.disk_usage(self._home).total)

    @property
    def piece(self) -> int:
        return self.size // _PIECES

    def fill(self) -> None:
        """As far as that leaves as much again free."""
        self._folder.mkdir(exist_ok=True)
        present = set(os.listdir(self._folder))
        for name in (each for each in map(str, range(_PIECES)) if each not in present):
            if shutil.disk_usage(self._home).free < self.size:
                return
            with (draft := self._folder / "draft").open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, self.piece)
            draft.rename(self._folder / name)

    def ready_for_a_start(self) -> None:
        """A master must start on a full disk too, since only it can free the chats' files."""
        with contextlib.suppress(OSError):
            self.fill()
        # A sandbox that is still writing would take them all, and leave none by which to find it out.
        for _ in range(_FOR_A_START):
            if shutil.disk_usage(self._home).free < self.piece / 2:
                self.spend(keeping=0)

    async def insist(self, write: Callable[[], Awaitable[T]]) -> T:
        """For a write that the master can't start without. A sandbox may take each piece that is freed."""
        while True:
            try:
                return await write()
            except (OSError, Refusal) as error:
                no_room = getattr(error, "errno", 0) == errno.ENOSPC or _FULL.search(str(error))
                if not (no_room and self.spend(keeping=0)):
                    raise

    def is_at_last_resort(self) -> bool:
        """Whether the disk is full, but for what the last pieces have given."""
        with contextlib.suppress(OSError):
            disk = shutil.disk_usage(self._home)
            return (
                disk.free < 2 * _size_for(disk.total) // _PIECES
                and len(os.listdir(self._folder)) <= _LAST_RESORT
            )
        return False

    def spend(self, keeping: int = _LAST_RESORT) -> bool:
        """Frees one piece. Whether there was one."""
        with contextlib.suppress(FileNotFoundError):
            if spare := os.listdir(self._folder)[keeping:]:
                (self._folder / spare[0]).unlink(missing_ok=True)
                return True
        return False


def _size_for(disk_bytes: int) -> int:
    return min(_MOST_BYTES, disk_bytes // _SHARE_OF_THE_DISK)
