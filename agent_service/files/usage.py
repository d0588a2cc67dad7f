"""Measures the disk that a sandbox's files use, for a master that can't see them.

The workload goes on meanwhile, and may be hostile. So the walk follows no link, goes by descriptors, as a
path has a limit of length, and raises OSError rather than pass over a folder that it can't read.
"""

import contextlib
import glob
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_BLOCK_BYTES = 512
# Folders deeper than this give up their descriptors while the walk is below them.
_OPEN_LEVELS = 64
_GONE = (FileNotFoundError, NotADirectoryError)


@dataclass
class _Level:
    name: str
    status: os.stat_result
    fd: int | None
    unvisited: list[str] = field(default_factory=list)


def used_bytes(roots: Iterable[str]) -> int:
    tally = _Tally()
    for root in roots:
        tally.add_tree(root)
    return tally.total_blocks() * _BLOCK_BYTES


def _deleted_files() -> dict[tuple[int, int], int]:
    """The blocks of each open file whose name has gone. A process that forbids tracing shows none."""
    found = {}
    for descriptor in glob.iglob("/proc/[0-9]*/task/*/fd/*"):  # A thread may have descriptors of its own.
        with contextlib.suppress(OSError):
            status = os.stat(descriptor)
            # gVisor leaves the count of links at one.
            if not status.st_nlink or os.readlink(descriptor).endswith(" (deleted)"):
                found[status.st_dev, status.st_ino] = status.st_blocks
    return found


class _Tally:
    def __init__(self) -> None:
        self._blocks = 0
        self._deleted = _deleted_files()
        self._devices: set[int] = set()
        self._counted: set[tuple[int, int]] = set()
        self._trail: list[_Level] = []

    def add_tree(self, root: str) -> None:
        try:
            self._enter(root, None)
            while self._trail:
                if (level := self._trail[-1]).unvisited:
                    self._enter(level.unvisited.pop(), level.fd)
                else:
                    self._leave()
        finally:
            while self._trail:
                _close(self._trail.pop())

    def total_blocks(self) -> int:
        return self._blocks + sum(n for (device, _), n in self._deleted.items() if device in self._devices)

    def _enter(self, name: str, parent: int | None) -> None:
        try:
            fd = os.open(name, _FOLDER, dir_fd=parent)
            try:
                # Unlike fstat, this fails for a folder that can be listed but not entered.
                level = _Level(name, os.stat(".", dir_fd=fd), fd)
                self._list(level, fd)
            except BaseException:
                os.close(fd)
                raise
        except _GONE:
            return
        except PermissionError:
            with contextlib.suppress(*_GONE):
                if _could_be_written(name, parent):
                    path = os.path.join(*(each.name for each in self._trail), name)
                    raise PermissionError(f"the folder {path[-500:]} is locked") from None
            return
        if len(self._trail) > _OPEN_LEVELS:
            _close(self._trail[-1])
        self._trail.append(level)

    def _list(self, level: _Level, fd: int) -> None:
        self._count(level.status)
        with os.scandir(fd) as entries:
            for entry in entries:
                with contextlib.suppress(*_GONE):
                    if stat.S_ISDIR((status := entry.stat(follow_symlinks=False)).st_mode):
                        level.unvisited.append(entry.name)
                    else:
                        self._count(status)

    def _leave(self) -> None:
        if len(self._trail) > 1 and (above := self._trail[-2]).fd is None:
            above.fd = os.open("..", _FOLDER, dir_fd=self._trail[-1].fd)
            if not os.path.samestat(os.fstat(above.fd), above.status):
                raise OSError(f"a folder {len(self._trail)} levels deep was moved while it was measured")
        _close(self._trail.pop())

    def _count(self, status: os.stat_result) -> None:
        self._devices.add(status.st_dev)
        self._deleted.pop((status.st_dev, status.st_ino), None)  # It has another name.
        # Remembering every file would cost the agent too much memory.
        if status.st_nlink != 1 and not stat.S_ISDIR(status.st_mode):
            if (status.st_dev, status.st_ino) in self._counted:
                return
            self._counted.add((status.st_dev, status.st_ino))
        self._blocks += status.st_blocks


def _close(level: _Level) -> None:
    if level.fd is not None:
        os.close(level.fd)
        level.fd = None


def _could_be_written(name: str, parent: int | None) -> bool:
    """Not so for a policy's mask, or for another user's folder such as lost+found."""
    fd = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
    try:
        return not os.statvfs(fd).f_flag & os.ST_RDONLY and (
            os.fstat(fd).st_uid == os.geteuid() or os.access(name, os.X_OK, dir_fd=parent, effective_ids=True)
        )
    finally:
        os.close(fd)
