"""Measures a workload's files while it may be changing them. No link is followed. Each function blocks."""

import contextlib
import errno
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from master_service.adapter.host.trees import run_tool
from sandward.wire.boot import HOME

_BLOCK_BYTES = 512


def size_of(paths: Sequence[str | Path], seconds: float) -> int:
    """A file with several names counts once."""
    if not (paths := list(filter(os.path.lexists, paths))):
        return 0
    total = _survey("du", "-scxB1", "--", *paths, seconds=seconds).splitlines()[-1]
    return int(total.partition(b"\t")[0])


def changed_since(paths: Sequence[str | Path], time: float, device: int, least: int, seconds: float) -> int:
    """The size of what has changed on that device. Each file counts for at least `least`."""
    if not (paths := list(filter(os.path.lexists, paths))):
        return 0
    found = _survey(
        "find", *paths, "-xdev", "-newerct", f"@{time:.3f}", "-printf", r"%D %b\n", seconds=seconds
    )
    entries = (map(int, line.split()) for line in found.splitlines())
    return sum(max(blocks * _BLOCK_BYTES, least) for on, blocks in entries if on == device)


def deleted_but_open(home: Path, places: Sequence[str]) -> int:
    """The size of the files without a name that a sandbox holds, below those places inside it."""
    sizes, below = {}, tuple(f"{each}/" for each in places)
    for process in _processes_with(home):
        with contextlib.suppress(OSError), os.scandir(f"{process}/fd") as descriptors:
            for each in descriptors:
                with contextlib.suppress(OSError):  # It was closed this moment.
                    if os.readlink(each).startswith(below) and not (status := each.stat()).st_nlink:
                        sizes[status.st_dev, status.st_ino] = status.st_blocks * _BLOCK_BYTES
    return sum(sizes.values())


def _processes_with(home: Path) -> Iterator[str]:
    """Those of a sandbox have its chat's folder as their /chat, on any backend that shares this kernel."""
    own = home.stat()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.lstat(f"/proc/{pid}/root{HOME}"), own):
                yield f"/proc/{pid}"


def _survey(*argv: str | Path, seconds: float) -> bytes:
    """Other errors are let pass, since files come and go meanwhile."""
    done = run_tool(*argv, seconds=seconds)
    if os.geteuid() and b"Permission denied" in done.stderr:
        # A workload can lock a folder. In a namespace of its own, a user may read all that is theirs.
        done = run_tool("unshare", "--map-root-user", *argv, seconds=seconds)
        if done.stderr.startswith(b"unshare:"):
            raise PermissionError(errno.EACCES, "a folder is locked")
    if done.returncode < 0:
        raise InterruptedError(errno.EINTR, f"{argv[0]} was ended by a signal")
    return done.stdout
