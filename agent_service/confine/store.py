"""Opens the folder of the chat's checkpoints, and leaves the workload no path to it."""

import os

from agent_service.confine import libc
from sandward.wire.boot import CHECKPOINTS, POD_CHECKPOINTS, Boot

_CLONE_NEWNS = 0x20000


def open_store(boot: Boot) -> int | None:
    """Call before giving up privileges. None if there is none, or if it would not be safe."""
    path = POD_CHECKPOINTS if boot.in_pod else CHECKPOINTS
    # gVisor lets a workload follow the agent's descriptors, in /proc/1/fd.
    if boot.guest or not os.path.isdir(path):
        return None
    fd = os.open(path, os.O_PATH)
    if boot.in_container:  # Only root may enter its parent.
        return fd
    try:
        _cover(path)
    except PermissionError:  # For an ordinary user, bubblewrap's mounts belong to an outer user namespace.
        libc.call("unshare", _CLONE_NEWNS)
        os.close(fd)
        fd = os.open(path, os.O_PATH)
        _cover(path)
    return fd


def _cover(path: str) -> None:
    libc.call("mount", b"tmpfs", path.encode(), b"tmpfs", libc.MS_RDONLY, b"mode=0555,size=4k")
