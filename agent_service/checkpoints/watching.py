"""inotify, which says where a scan has to look."""

import contextlib
import os
from collections.abc import Iterator
from typing import Generic, TypeVar

from agent_service.confine import inotify

T = TypeVar("T")

# A write through a mapping has no event, but the end of that mapping has inotify.CLOSE_WRITE.
_REPLACING = (
    inotify.MODIFY
    | inotify.CLOSE_WRITE
    | inotify.MOVED_FROM
    | inotify.MOVED_TO
    | inotify.CREATE
    | inotify.DELETE
)
# More than the kernel queues by default, so only a workload that never stops writing gets this far.
_MAX_READS = 64


class Overflow(Exception):
    """Some events were lost."""


class Watches(Generic[T]):
    """Raises OSError where the host has no instance, or no watch, left."""

    def __init__(self) -> None:
        self._fd = inotify.new_instance()
        self._folders: dict[int, T] = {}

    def add(self, fd: int, folder: T) -> None:
        watch = inotify.add_watch(self._fd, fd, _REPLACING | inotify.ATTRIB)
        self._folders[watch] = folder

    def events(self) -> Iterator[tuple[T, str, bool]]:
        """The folder, a name in it or "" for itself, and whether what that holds may be new."""
        lost = True
        with contextlib.suppress(BlockingIOError):
            for _ in range(_MAX_READS):
                lost = False
                for watch, mask, _, name in inotify.read_events(self._fd):
                    if mask & inotify.OVERFLOW:
                        raise Overflow
                    if mask & inotify.IGNORED:
                        self._folders.pop(watch, None)
                    elif (folder := self._folders.get(watch)) is not None:
                        yield folder, name, bool(mask & _REPLACING)
                lost = True
        if lost:
            raise Overflow

    def close(self) -> None:
        os.close(self._fd)
