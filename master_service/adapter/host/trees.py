"""Blocking work on whole trees of a workload's files. Unlike shutil, these tools take any depth and mode."""

import contextlib
import errno
import os
import shutil
import subprocess
from pathlib import Path

_TREE_SECONDS = 3600
BUBBLEWRAP_ATTEMPTS = 10


def remove_tree(*folders: Path) -> None:
    """For folders that no process is changing."""
    if os.geteuid():
        with contextlib.suppress(OSError):  # Docker's overlay marks deletions with entries of root's.
            _require("chmod", "-R", "u+rwX", "--", *folders)
    _require("rm", "-rf", "--", *folders)


def copy_tree(source: Path, target: Path) -> None:
    """By reflinks, where the file system has them."""
    copy: list[str | Path] = ["cp", "-a", "--reflink=auto", "-T", "--", source, target]
    try:
        _require(*copy)
    except OSError:
        if not (os.geteuid() and (bubblewrap := shutil.which("bwrap"))):
            raise
        # A workload can lock a file. In a namespace of its own, a user may read all that is theirs.
        remove_tree(target)
        as_owner = ("--unshare-user", "--cap-add", "CAP_DAC_READ_SEARCH", "--bind", "/", "/")
        _check(run_bubblewrap(bubblewrap, *as_owner, *copy))


def flush_file_system(folder: Path) -> None:
    """Before files that were just written are relied on: a power cut could leave them empty."""
    _require("sync", "-f", "--", folder)


def give_tree(folder: Path, uid: int, gid: int) -> None:
    _require("chown", "-R", "-h", f"+{uid}:+{gid}", "--", folder)


def run_tool(*argv: str | Path, seconds: float = _TREE_SECONDS) -> "subprocess.CompletedProcess[bytes]":
    """Raises TimeoutError, which is an OSError."""
    try:
        return subprocess.run(
            argv,
            cwd="/",
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,  # Out of reach of a Ctrl-C that is meant for the master.
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(errno.ETIMEDOUT, f"{argv[0]} did not end in {seconds:g} s") from None


def run_bubblewrap(*argv: str | Path, seconds: float = _TREE_SECONDS) -> "subprocess.CompletedProcess[bytes]":
    for _ in range(BUBBLEWRAP_ATTEMPTS):
        done = run_tool(*argv, seconds=seconds)
        if not may_have_lost_a_mount(done.stderr):
            break
    return done


def may_have_lost_a_mount(stderr: bytes) -> bool:
    """bubblewrap fails if a mount goes from below a folder while it binds that, as when a container ends.

    See https://github.com/containers/bubblewrap/issues/650. It has run nothing by then.
    """
    return b"\nbwrap: Can't bind mount" in b"\n" + stderr


def _require(*argv: str | Path) -> None:
    _check(run_tool(*argv))


def _check(done: "subprocess.CompletedProcess[bytes]") -> None:
    if done.returncode:
        problem = done.stderr.decode(errors="replace").partition("\n")[0]
        for number in (errno.ENOSPC, errno.EDQUOT):  # Callers tell a full disk from other failures.
            if problem.endswith(os.strerror(number)):
                raise OSError(number, problem)
        raise OSError(problem)
