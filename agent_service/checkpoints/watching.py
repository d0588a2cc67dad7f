"""inotify, which says where a scan has to look."""

import contextlib
import os
import struct
from collections.abc import Iterator
from typing import Generic, TypeVar

from agent_service.confine import libc

T = TypeVar("T")

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 2, 4, 8, 64, 128, 256, 512
_OVERFLOW, _IGNORED = 0x4000, 0x8000
# A write through a mapping has no event, but the end of that mapping has _CLOSE_WRITE.
_REPLACING = _MODIFY | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_EVENT = struct.Struct("iIII")
# More than the kernel queues by default, so only a workload that never stops writing gets this far.
_MAX_READS, _READ_BYTES = 64, 64 * 1024


class Overflow(Exception):
    """Some events were lost."""


class Watches(Generic[T]):
    """Raises OSError where the host has no instance, or no watch, left."""

    def __init__(self) -> None:
        self._fd = libc.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
        self._folders: dict[int, T] = {}

    def add(self, fd: int, folder: T) -> None:
        watch = libc.call("inotify_add_watch", self._fd, b"/proc/self/fd/%d" % fd, _REPLACING | _ATTRIB)
        self._folders[watch] = folder

    def events(self) -> Iterator[tuple[T, str, bool]]:
        """The folder, a name in it or "" for itself, and whether what that holds may be new."""
        lost = True
        with contextlib.suppress(BlockingIOError):
            for _ in range(_MAX_READS):
                lost = False
                data, at = os.read(self._fd, _READ_BYTES), 0
                while at < len(data):
                    watch, mask, _, length = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + length
                    if mask & _OVERFLOW:
                        raise Overflow
                    if mask & _IGNORED:
                        self._folders.pop(watch, None)
                    elif (folder := self._folders.get(watch)) is not None:
                        yield (
                            folder,
                            os.fsdecode(data[at - length : at].rstrip(b"\0")),
                            bool(mask & _REPLACING),
                        )
                lost = True
        if lost:
            raise Overflow

    def close(self) -> None:
        os.close(self._fd)
