"""Opens the folders that only the agent may have, and leaves the workload no path to them."""

import os
import socket
from typing import NamedTuple

from agent_service.confine import libc
from sandward.wire.boot import (
    CHECKPOINTS,
    HIDDEN,
    HIDDEN_IMAGE,
    HIDDEN_LAYER,
    HIDDEN_PROC,
    POD_CHECKPOINTS,
    SUDO_SOCKET,
    Boot,
)

_CLONE_NEWNS = 0x20000
_SEALED = libc.MS_NOSUID | libc.MS_NODEV | libc.MS_NOEXEC
_COVER = b"mode=0555,size=4k"


class Hidden(NamedTuple):
    """Descriptors, each None where the sandbox has no such thing."""

    # The chat's checkpoints.
    store: int | None = None
    # With checkpoints of a writable root: the image's folder, and the upper layer.
    image: int | None = None
    layer: int | None = None
    # To show other users: a /proc that can be written, with only the sandbox's processes.
    proc: int | None = None
    sudo: int | None = None


def open_for_image(boot: Boot) -> Hidden:
    """Call with the right to mount in the sandbox's own namespace."""
    if not boot.user or not (boot.writable_root_time or 0 in boot.user[1:3]):
        return Hidden()
    libc.call("mount", b"proc", HIDDEN_PROC.encode(), b"proc", _SEALED, b"subset=pid")
    proc = os.open(HIDDEN_PROC, os.O_PATH)
    image, layer = (
        os.open(each, os.O_PATH) if os.listdir(HIDDEN_IMAGE) else None
        for each in (HIDDEN_IMAGE, HIDDEN_LAYER)
    )
    libc.call("mount", b"tmpfs", HIDDEN.encode(), b"tmpfs", _SEALED, b"mode=0311,size=4k")
    sudo = None
    if boot.writable_root_time:
        (listener := socket.socket(socket.AF_UNIX)).bind(SUDO_SOCKET)
        listener.listen()
        os.chmod(SUDO_SOCKET, 0o666)
        sudo = listener.detach()
    libc.call("mount", None, HIDDEN.encode(), None, libc.MS_REMOUNT | libc.MS_RDONLY | _SEALED, None)
    return Hidden(None, image, layer, proc, sudo)


def open_store(boot: Boot) -> int | None:
    """Call before giving up privileges. None if there is none, or if it would not be safe."""
    path = POD_CHECKPOINTS if boot.in_pod else CHECKPOINTS
    # gVisor lets a workload follow the agent's descriptors, in /proc/1/fd. A bundle has the bare mount point.
    if boot.guest or not os.path.isdir(path) or os.statvfs(path).f_flag & os.ST_RDONLY:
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
    libc.call("mount", b"tmpfs", path.encode(), b"tmpfs", libc.MS_RDONLY, _COVER)
