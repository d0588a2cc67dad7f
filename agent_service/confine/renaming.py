"""Renames a folder of an overlay's lower layer for a workload, which an unprivileged overlay refuses to do.

It makes the new folder and moves each entry across, so it is not atomic, and a process that is inside the old
folder stays there. Any other rename is left to the kernel. The agent has the workload's user and mounts, and
follows no link of /proc, so it can do nothing here that the caller couldn't.
"""

import contextlib
import ctypes
import errno
import os
import re
import stat
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_service.confine import libc
from agent_service.confine.syscalls import SYSCALLS

_AT_FDCWD, _NO_REPLACE, _NO_MAGICLINKS = -100, 1, 0x02
_MAX_PATH_BYTES, _MAX_DEPTH = 4096, 200
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True)
class Renamer:
    # What the filter lets through.
    key: int

    def serve(self, thread: int, syscall: int, arguments: Sequence[int], check: Callable[[], object]) -> bool:
        """False if the kernel should make the call as it is. `check` raises if its caller has gone."""
        if syscall == SYSCALLS.get("rename"):
            arguments = (_AT_FDCWD, arguments[0], _AT_FDCWD, arguments[1])
        flags = arguments[4] & 0xFFFFFFFF if syscall == SYSCALLS["renameat2"] else 0
        with contextlib.ExitStack() as stack:
            try:
                stack.callback(os.close, memory := os.open(f"/proc/{thread}/mem", os.O_RDONLY))
                source, name = stack.enter_context(self._parent(thread, memory, *arguments[:2]))
                if flags & ~_NO_REPLACE or not stat.S_ISDIR(os.lstat(name, dir_fd=source).st_mode):
                    return False
                target, new_name = stack.enter_context(self._parent(thread, memory, *arguments[2:4]))
                check()
                if mount_of(source) != mount_of(target) or (flags and new_name in _names(target)):
                    return False
            except (OSError, OverflowError):
                return False
            self._move(source, name, target, new_name, 0)
            return True

    @contextlib.contextmanager
    def _parent(self, thread: int, memory: int, folder: int, path_at: int) -> Iterator[tuple[int, bytes]]:
        parent, name = os.path.split(
            os.pread(memory, _MAX_PATH_BYTES, path_at).partition(b"\0")[0].rstrip(b"/")
        )
        folder = ctypes.c_int(folder).value
        link = "cwd" if folder == _AT_FDCWD or parent.startswith(b"/") else f"fd/{folder}"
        how = struct.pack("3Q", os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC, 0, _NO_MAGICLINKS)
        with _opened(os.open(f"/proc/{thread}/{link}", os.O_PATH)) as base:
            opened = libc.call("syscall", SYSCALLS["openat2"], base, parent or b".", how, len(how), self.key)
        with _opened(opened):
            yield opened, name

    def _move(self, source: int, name: bytes, target: int, new_name: bytes, depth: int) -> None:
        try:
            self._rename(source, name, target, new_name)
            return
        except OSError as error:
            # A folder inside that can't be written can't be given another parent either.
            locked = error.errno == errno.EACCES and depth
            if not (error.errno == errno.EXDEV or locked) or depth > _MAX_DEPTH:
                raise
        # The kernel has checked all else, but for whether a folder that is to be replaced is empty.
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(new_name, dir_fd=target)
        with _opened(os.open(name, _FOLDER, dir_fd=source)) as old:
            status = os.fstat(old)
            os.mkdir(new_name, 0o700, dir_fd=target)
            with _opened(os.open(new_name, _FOLDER, dir_fd=target)) as new:
                try:
                    os.fchmod(old, status.st_mode & 0o1777 | 0o700)
                    self._move_all(old, new, depth)
                    os.rmdir(name, dir_fd=source)
                except OSError:
                    with contextlib.suppress(OSError):
                        self._move_all(new, old, depth)
                        os.rmdir(new_name, dir_fd=target)
                        os.fchmod(old, status.st_mode & 0o1777)
                    raise
                os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
                os.fchmod(new, status.st_mode & 0o1777)

    def _move_all(self, source: int, target: int, depth: int) -> None:
        for name in _names(source):
            self._move(source, name, target, name, depth + 1)

    def _rename(self, source: int, name: bytes, target: int, new_name: bytes) -> None:
        libc.call("syscall", SYSCALLS["renameat"], source, name, target, new_name, self.key)


@contextlib.contextmanager
def _opened(fd: int) -> Iterator[int]:
    try:
        yield fd
    finally:
        os.close(fd)


def _names(folder: int) -> list[bytes]:
    return os.listdir(b"/proc/self/fd/%d" % folder)


def mount_of(fd: int) -> bytes:
    return bytes(re.findall(rb"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{fd}").read_bytes())[0])
