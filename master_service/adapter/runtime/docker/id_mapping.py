"""Shows root's files as the workload's own, so that it can work in root's folder without being root."""

import contextlib
import ctypes
import functools
import os
import selectors
import stat
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

from master_service.adapter.host import kernel
from sandward.wire.boot import ROOT_STAND_IN

# The same on every architecture.
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH, _MOUNT_ATTR_IDMAP = 1, 4, 0x100000
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_MNT_DETACH, _UMOUNT_NOFOLLOW, _MS_PRIVATE = 2, 8, 1 << 18
_HOLDER_SECONDS = 5


@contextlib.contextmanager
def as_stand_in(source_fd: int, target: Path) -> Iterator[bool]:
    """Mounts it at `target` for a while. Gives False where the kernel or the file system can't."""
    if stat.S_ISDIR(os.fstat(source_fd).st_mode):
        target.mkdir()
    else:
        target.touch()
    try:
        yield _mount(source_fd, target)
    finally:
        release(target)


def release(target: Path) -> None:
    """Never recursive: if it were still mounted, the files in it would be a caller's."""
    kernel.libc.umount2(bytes(target), _MNT_DETACH | _UMOUNT_NOFOLLOW)
    (target.rmdir if target.is_dir() else target.unlink)()


def _mount(source_fd: int, target: Path) -> bool:
    whole = _AT_EMPTY_PATH | _AT_RECURSIVE
    tree = kernel.libc.syscall(_OPEN_TREE, source_fd, b"", whole | _OPEN_TREE_CLONE | os.O_CLOEXEC)
    if tree < 0:
        return False
    try:
        # Private, or taking it down would also unmount what is mounted inside the caller's folder.
        change = struct.pack("4Q", _MOUNT_ATTR_IDMAP, 0, _MS_PRIVATE, _swapping_namespace())
        return not (
            kernel.libc.syscall(_MOUNT_SETATTR, tree, b"", whole, change, ctypes.c_size_t(len(change)))
            or kernel.libc.syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, bytes(target), _MOVE_MOUNT_F_EMPTY_PATH)
        )
    except OSError:
        return False
    finally:
        os.close(tree)


@functools.cache
def _swapping_namespace() -> int:
    """A user namespace in which root and its stand-in change places."""
    after = ROOT_STAND_IN + 1
    table = f"0 {ROOT_STAND_IN} 1\n1 1 {ROOT_STAND_IN - 1}\n{ROOT_STAND_IN} 0 1\n{after} {after} {2**31}\n"
    with subprocess.Popen(
        ["unshare", "--user", "cat"], bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdin and holder.stdout
        holder.stdin.write(b"\n")
        # Once it answers, it is in the namespace.
        with selectors.DefaultSelector() as answer:
            answer.register(holder.stdout, selectors.EVENT_READ)
            if not answer.select(_HOLDER_SECONDS):
                holder.kill()
                raise TimeoutError("no user namespace was made")
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{name}").write_text(table)
        return os.open(f"/proc/{holder.pid}/ns/user", os.O_RDONLY)
