"""The kernel's inotify, for checkpoints and for the folders that callers watch."""

import os
import struct
from collections.abc import Iterator

from agent_service.confine import libc

MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO, CREATE, DELETE = 2, 4, 8, 64, 128, 256, 512
OVERFLOW, IGNORED, IS_FOLDER, SKIP_UNLINKED = 0x4000, 0x8000, 0x40000000, 0x4000000
_EVENT = struct.Struct("iIII")
_READ_BYTES = 64 * 1024


def new_instance() -> int:
    return libc.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)


def add_watch(instance: int, folder_fd: int, mask: int) -> int:
    return libc.call("inotify_add_watch", instance, b"/proc/self/fd/%d" % folder_fd, mask)


def read_events(instance: int) -> Iterator[tuple[int, int, int, str]]:
    """Of one read: each event's watch, mask, cookie and name. Raises BlockingIOError if there is none."""
    data, at = os.read(instance, _READ_BYTES), 0
    while at < len(data):
        watch, mask, cookie, length = _EVENT.unpack_from(data, at)
        at += _EVENT.size + length
        yield watch, mask, cookie, os.fsdecode(data[at - length : at].rstrip(b"\0"))
