"""Tells the files that this sandbox made from those that it was given.

A file is the sandbox's own if it was born while an action ran, at a path that held nothing when the
sandbox started. Whatever can't be told counts as the caller's.
"""

import array
import bisect
import contextlib
import ctypes
import math
import os
import struct
import time
from collections.abc import Iterable, Iterator

from agent_service.confine import libc

_MAX_BASELINE_ENTRIES = 1_000_000
_MAX_WINDOWS = 20_000
# File times come from a clock that lags by up to one scheduler tick.
_TICK_SECONDS = 0.011
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, _BTIME_OFFSET = -100, 0x100, 0x800, 80


class Provenance:
    def __init__(self, *, birth_times: bool = True) -> None:
        # gVisor keeps none, so there the time of a file's last change stands in.
        self._birth_time = _birth_time if birth_times else _change_time
        # The sorted hashes of every path that was there at the start. None until they have all been seen.
        self._baseline: array.array[int] | None = None
        self._adopted: set[str] = set()
        # The start and the end of each time in which any action ran, in order.
        self._edges: list[float] = []
        self._running = 0

    def survey(self, roots: Iterable[str]) -> None:
        """Blocks."""
        pending = list(roots)
        hashes = array.array("q", map(hash, pending))
        while pending:
            folder = pending.pop()
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        hashes.append(hash(entry.path))
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)
            except OSError:
                self._adopted.add(folder)
            if len(hashes) > _MAX_BASELINE_ENTRIES:
                return
        self._baseline = array.array("q", sorted(hashes))

    def adopt(self, paths: Iterable[str]) -> None:
        """These, and all below them, hold the caller's data from now on."""
        self._adopted.update(paths)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Around an action; and around making a write's draft, which is born before its action runs."""
        if not self._running:
            start = time.time() - _TICK_SECONDS
            if self._edges and start <= self._edges[-1]:
                self._edges[-1] = math.inf
            else:
                self._edges += [start, math.inf]
                del self._edges[: -2 * _MAX_WINDOWS]
        self._running += 1
        try:
            yield
        finally:
            self._running -= 1
            if not self._running:
                self._edges[-1] = time.time()

    def is_own(self, path: str) -> bool:
        if self._baseline is None:
            return False
        place = bisect.bisect_left(self._baseline, hash(path))
        if place < len(self._baseline) and self._baseline[place] == hash(path):
            return False
        folder = path
        while self._adopted and folder != "/":
            if folder in self._adopted:
                return False
            folder = os.path.dirname(folder)
        return bisect.bisect(self._edges, self._birth_time(path)) % 2 == 1


def _change_time(path: str) -> float:
    with contextlib.suppress(OSError):
        return os.lstat(path).st_ctime
    return 0


def _birth_time(path: str) -> float:
    """0 if the file system keeps none."""
    status = ctypes.create_string_buffer(256)
    try:
        libc.call("statx", _AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, status)
    except OSError:
        return 0
    seconds, nanoseconds = struct.unpack_from("qI", status, _BTIME_OFFSET)
    return seconds + nanoseconds / 1e9 if struct.unpack_from("I", status)[0] & _STATX_BTIME else 0
