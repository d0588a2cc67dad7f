"""Tells the files that this sandbox made from those that it was given.

A file is the sandbox's own if it was born at a path that held none of the caller's, and:

- in a folder that Sandward keeps, while the sandbox ran;
- in a caller's folder, while an action ran, and it has changed at no other time since.

An agent that is stopped hands what it knows on to the chat's next. Whatever can't be told counts as the
caller's.
"""

import array
import bisect
import contextlib
import ctypes
import json
import math
import os
import stat
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator

from agent_service.approvals.file_clock import FileClock, HostsFileClock
from agent_service.confine import libc
from agent_service.gate.file_view import within

_LARGE_ENTRIES, _MAX_BASELINE_ENTRIES = 5000, 1_000_000
_MAX_WINDOWS = 20_000
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, _BTIME_OFFSET = -100, 0x100, 0x800, 80
# Beside the checkpoints, where the workload can't reach it. None of theirs has such a name.
_HANDED_ON = ".provenance-1"


class Provenance:
    def __init__(self, store_fd: int | None, *, guest: bool = False) -> None:
        self._store_fd = store_fd
        self._clock = HostsFileClock() if guest else FileClock()
        # gVisor keeps none, so there the time of a file's last change stands in.
        self._birth_time = _change_time if guest else _birth_time
        self._kept: list[str] = []
        self._host_folder = ""
        # The sorted hashes of the caller's paths. None until they have all been seen.
        self._baseline: array.array[int] | None = None
        self._earlier_baseline: array.array[int] | None = None
        self._adopted: set[str] = set()
        # The start and the end of each time in which any action ran, in order; and in which the sandbox did.
        self._edges: list[float] = []
        self._lives: list[float] = []
        self._running = 0

    def begin(self, kept: list[str], host_folder: str) -> None:
        self._kept, self._host_folder = kept, host_folder
        with contextlib.suppress(OSError, ValueError, LookupError):
            with open(_HANDED_ON, "rb", opener=self._open) as file:
                # After a crash it would lack what has been adopted since.
                os.unlink(_HANDED_ON, dir_fd=self._store_fd)
                facts, baseline = json.loads(file.readline()), array.array("I", file.read())
            if (facts["folder"], facts["baseline"]) == (host_folder, len(baseline)):
                self._edges, self._lives = facts["edges"], facts["lives"]
                self._adopted, self._earlier_baseline = set(facts["adopted"]), baseline
        self._lives += [max([self._clock.earliest(), *self._lives[-1:]]), math.inf]

    def hand_on(self) -> None:
        """Once no action can run any more."""
        if self._baseline is None or not self._edges:
            return
        now = self._clock.latest()
        edges, lives = ([min(each, now) for each in times] for times in (self._edges, self._lives))
        facts = {"folder": self._host_folder, "adopted": list(self._adopted), "baseline": len(self._baseline)}
        facts |= {"edges": edges, "lives": lives[-2 * _MAX_WINDOWS :]}
        with contextlib.suppress(OSError), open(_HANDED_ON, "wb", opener=self._open) as file:
            file.write(json.dumps(facts).encode() + b"\n" + self._baseline.tobytes())

    def survey(self, roots: Iterable[str], on_large: Callable[[], object] | None = None) -> None:
        """Blocks. What an action makes before the survey has passed its folder counts as the caller's."""
        pending, earlier = list(roots), self._earlier_baseline
        hashes = {*map(_hash, pending), *(earlier or ())}
        seen = 0
        while pending:
            folder = pending.pop()
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if (seen := seen + 1) == _LARGE_ENTRIES and on_large:
                            on_large()
                        known = (number := _hash(entry.path)) in hashes
                        if not known and (earlier is None or not self._was_made_here(entry.path)):
                            hashes.add(number)
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)
            except OSError:
                self._adopted.add(folder)
            if len(hashes) > _MAX_BASELINE_ENTRIES:
                return
        self._baseline, self._earlier_baseline = array.array("I", sorted(hashes)), None

    def adopt(self, paths: Iterable[str]) -> None:
        """These, and all below them, hold the caller's data from now on."""
        self._adopted.update(paths)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Around an action; and around making a write's draft, which is born before its action runs."""
        if not self._running:
            start = self._clock.earliest()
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
                self._edges[-1] = self._clock.latest()

    def is_own(self, path: str) -> bool:
        if self._baseline is None:
            return False
        place = bisect.bisect_left(self._baseline, _hash(path))
        if place < len(self._baseline) and self._baseline[place] == _hash(path):
            return False
        folder = path
        while self._adopted and folder != "/":
            if folder in self._adopted:
                return False
            folder = os.path.dirname(folder)
        return self._was_made_here(path)

    def is_untouched(self, path: str) -> bool:
        """Whether no action, and no job that one left running, can have written it."""
        return not _is_during(self._lives, _change_time(path))

    def was_born_by(self, moment: float, path: str) -> bool:
        """The workload can set neither time, and an overlay gives a file that is changed a new birth."""
        return 0 < (self._birth_time(path) or _change_time(path)) <= moment

    def _was_made_here(self, path: str) -> bool:
        born = self._birth_time(path)
        if any(within(path, each) for each in self._kept):
            return _is_during(self._lives, born)
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            # What a folder holds is judged by itself. A time before its birth was set, as tar does.
            changes = [] if stat.S_ISDIR(status.st_mode) else [status.st_ctime, max(status.st_mtime, born)]
            return all(_is_during(self._edges, each) for each in (born, *changes))
        return False

    def _open(self, name: str, flags: int) -> int:
        if self._store_fd is None:
            raise FileNotFoundError(name)
        return os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=self._store_fd)


def _is_during(edges: list[float], moment: float) -> bool:
    return bisect.bisect(edges, moment) % 2 == 1


def _hash(path: str) -> int:
    """The same in every agent. A collision only makes a file the caller's."""
    return zlib.crc32(os.fsencode(path))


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
