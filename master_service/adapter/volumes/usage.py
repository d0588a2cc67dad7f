"""Measures a workload's files while it may be changing them. No link is followed. Each function blocks."""

import collections
import contextlib
import errno
import os
import re
import shutil
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from master_service.adapter.host.trees import run_bubblewrap, run_tool
from sandward.wire.boot import HOME

_BLOCK_BYTES = 512
_ON_ROOT = re.compile("/(?!tmp/|dev/|memfd:[^/]*$)")
_AS_OWNER = ("--unshare-user", "--cap-add", "CAP_DAC_READ_SEARCH", "--ro-bind", "/", "/")
# One scan of /proc serves all who ask while it is fresh, or a look at many sandboxes would take minutes.
_FRESH_FOR_EACH_SECOND = 4
_scanning = threading.Lock()
_scan: dict[str, Any] = {"until": 0.0, "homes": {}}


def size_of(paths: Sequence[str | Path], seconds: float, *, foreign: bool = False) -> int:
    """A file with several names counts once.

    A `foreign` folder is a caller's, where what is mounted, or closed to this user, is not the workload's.
    """
    if not (paths := list(filter(os.path.lexists, paths))):
        return 0
    argv = ["du", "-scB1", *["-x"] * foreign, "--", *map(str, paths)]
    return int(_survey(argv, seconds, foreign).splitlines()[-1].partition(b"\t")[0])


def changed_since(
    paths: Sequence[str | Path], since: float, least: int, seconds: float, *, foreign: bool = False
) -> tuple[int, int]:
    """The size of the changed files that are new or small, each at `least`; and of the other ones."""
    if not (paths := list(filter(os.path.lexists, paths))):
        return 0, 0
    # Only `stat` tells when a file was born. It gives 0 if the file system doesn't know.
    large = ["-type", "f", "-size", "+1M", "-exec", "stat", "-c", "%b %.3W", "{}", "+"]
    argv = ["find", *map(str, paths), *["-xdev"] * foreign, "-newerct", f"@{since:.3f}"]
    sizes = [0, 0]
    for line in _survey([*argv, "(", *large, "-o", "-printf", r"%b 0\n", ")"], seconds, foreign).splitlines():
        blocks, born = line.split()
        sizes[0 < float(born) < since] += max(int(blocks) * _BLOCK_BYTES, least)
    return sizes[0], sizes[1]


def deleted_but_open(home: Path, places: Sequence[str], *, in_root: bool) -> int:
    """The size of the files without a name that a sandbox holds, below those places, or in its root."""
    sizes, below = {}, tuple(f"{each}/" for each in places)
    for process in _processes_with(home):
        with contextlib.suppress(OSError), os.scandir(f"{process}/fd") as descriptors:
            for each in descriptors:
                with contextlib.suppress(OSError):  # It was closed this moment.
                    path = os.readlink(each)
                    counts = path.startswith(below) or (in_root and _ON_ROOT.match(path))
                    if counts and not (status := each.stat()).st_nlink:
                        sizes[status.st_dev, status.st_ino] = status.st_blocks * _BLOCK_BYTES
    return sum(sizes.values())


def _processes_with(home: Path) -> list[str]:
    """Those of a sandbox have its chat's folder as their /chat, on any backend that shares this kernel."""
    own = home.stat()
    with _scanning:
        if time.monotonic() > _scan["until"]:
            began = time.monotonic()
            _scan["homes"] = _homes_of_processes()
            _scan["until"] = time.monotonic() + _FRESH_FOR_EACH_SECOND * (time.monotonic() - began)
        return list(_scan["homes"].get((own.st_dev, own.st_ino), ()))


def _homes_of_processes() -> dict[tuple[int, int], list[str]]:
    homes = collections.defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            home = os.lstat(f"/proc/{pid}/root{HOME}")
            homes[home.st_dev, home.st_ino].append(f"/proc/{pid}")
    return homes


def _survey(argv: list[str], seconds: float, foreign: bool) -> bytes:
    """Other errors are let pass, since files come and go meanwhile."""
    done = run_tool(*argv, seconds=seconds)
    if os.geteuid() and b"Permission denied" in done.stderr:
        # A workload can lock a folder. In a namespace of its own, a user may read all that is theirs.
        bubblewrap = shutil.which("bwrap")
        unlocked = bubblewrap and run_bubblewrap(bubblewrap, *_AS_OWNER, *argv, seconds=seconds)
        if unlocked and not unlocked.stderr.startswith(b"bwrap:"):
            done = unlocked
        elif not foreign:
            raise PermissionError(errno.EACCES, "a folder is locked")
    if not 0 <= done.returncode <= 1:
        raise InterruptedError(errno.EINTR, f"{argv[0]} was ended by a signal")
    return done.stdout
