"""Docker, and an overlay, mount by name. This proves that a name meant the same thing all the while."""

import contextlib
import ctypes
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from master_service.adapter.host import kernel
from master_service.adapter.host.paths import open_exactly, swapped

_IN_ATTRIB, _IN_MOVE_SELF, _IN_DONT_FOLLOW = 0x4, 0x800, 0x2000000


@contextlib.contextmanager
def unswapped(paths: Iterable[str]) -> Iterator[dict[str, int]]:
    """Gives a descriptor for each resolved path. Raises afterwards if a link could have stood in for one.

    To swap a part and put it back takes a rename; or for a file, a change in its count of links.
    """
    with contextlib.ExitStack() as stack:
        events = kernel.checked(kernel.libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        stack.callback(_close_meanwhile, events)
        watched, descriptors = {}, {}
        for path in paths:
            for part in map(str, (*reversed(PurePosixPath(path).parents), path)):
                mask = _IN_MOVE_SELF | _IN_DONT_FOLLOW | (0 if os.path.isdir(part) else _IN_ATTRIB)
                watched[
                    kernel.checked(kernel.libc.inotify_add_watch(events, os.fsencode(part), mask), part)
                ] = part
            descriptors[path] = open_exactly(path)
            stack.callback(os.close, descriptors[path])
        yield descriptors
        for path, fd in descriptors.items():
            if os.readlink(f"/proc/self/fd/{fd}") != path or not os.fstat(fd).st_nlink:
                raise swapped(path)
        with contextlib.suppress(BlockingIOError):
            watch = ctypes.c_int.from_buffer_copy(os.read(events, 4096)).value
            raise swapped(watched.get(watch, "a mounted path"))


def _close_meanwhile(events: int) -> None:
    """The kernel takes up to 20 ms to let go of its watches, which would be half of a start."""
    try:
        threading.Thread(target=os.close, args=(events,), daemon=True).start()
    except RuntimeError:  # No thread can be had.
        os.close(events)
