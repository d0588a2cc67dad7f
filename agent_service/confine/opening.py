"""openat2, made by the agent for a workload's process.

Its mode lies in the caller's memory, which a filter can't read and another thread can change. So the agent
copies the arguments, and makes the call with its copy. It has the workload's user and no capability in
effect, so the two differ only in what a path means by "self": /proc, its links, and the terminal. For those
the answer is ENOSYS, at which programs use openat.
"""

import contextlib
import ctypes
import errno
import os
import re
import stat
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agent_service.confine import libc
from agent_service.confine.seccomp import CREATING_FLAGS
from agent_service.confine.syscalls import SYSCALLS

_HOW = struct.Struct("3Q")
_MAX_BYTES = 4096  # Of a path, and of the structure.
_AT_FDCWD = -100
_NO_MAGICLINKS, _NO_SYMLINKS, _IN_ROOT = 0x02, 0x04, 0x10
_PROC_MAGIC = 0x9FA0
_NULL_AND_ITS_KIND = 1  # A device's major number.
_EXCLUSIVE = os.O_CREAT | os.O_EXCL


@dataclass(frozen=True)
class Caller:
    """A copy of what one call depends on."""

    folder: int
    path: bytes
    flags: int
    mode: int
    resolve: int
    # What later kernels may add to the structure.
    rest: bytes
    umask: int

    @classmethod
    @contextlib.contextmanager
    def of(cls, thread: int, folder: int, path_at: int, how_at: int, size: int) -> Iterator["Caller"]:
        if not _HOW.size <= size <= _MAX_BYTES:
            raise _error(errno.EINVAL if size < _HOW.size else errno.E2BIG)
        with contextlib.ExitStack() as stack:
            try:
                stack.callback(os.close, memory := os.open(f"/proc/{thread}/mem", os.O_RDONLY))
                base = -1  # The kernel then says whether the call needed one.
                with contextlib.suppress(FileNotFoundError):
                    link = "cwd" if folder == _AT_FDCWD else f"fd/{folder}"
                    stack.callback(os.close, base := os.open(f"/proc/{thread}/{link}", os.O_PATH))
            except OSError:  # It is not dumpable, or Yama forbids all tracing.
                raise _error(errno.ENOSYS) from None
            how, text = _read(memory, how_at, size), _read(memory, path_at, _MAX_BYTES)
            if len(how) < size or (b"\0" not in text and len(text) < _MAX_BYTES):
                raise _error(errno.EFAULT)
            flags, mode, resolve = _HOW.unpack_from(how)
            umask = _umask(str(thread)) if flags & CREATING_FLAGS else 0
            yield cls(base, text.partition(b"\0")[0], flags, mode, resolve, how[_HOW.size :], umask)


@dataclass(frozen=True)
class Opener:
    # What the filter lets through, and the bits of a mode that it refuses.
    key: int
    set_id: int

    def open(self, caller: Caller) -> int:
        creates = caller.flags & CREATING_FLAGS
        if creates and caller.mode & self.set_id:
            raise _error(errno.EPERM)
        existed = caller.flags & _EXCLUSIVE != _EXCLUSIVE and self._look_first(caller)
        # Where it can, it leaves the mask to the kernel, which knows when a default ACL takes its place.
        other_umask = creates and caller.umask != _umask("self")
        mode = caller.mode & ~caller.umask if other_umask else caller.mode
        # A pipe or a terminal may have been put there since the look.
        careful = 0 if caller.flags & os.O_PATH else os.O_NONBLOCK | os.O_NOCTTY
        try:
            opened = self._call(caller, caller.flags | careful, mode)
        except FileNotFoundError:
            _decline_if_in_proc(caller)
            raise
        try:
            _decline_if_special(opened)
            if caller.flags & os.O_PATH:
                return _reopened(opened)
            if other_umask and not (existed and caller.flags & os.O_CREAT):
                with contextlib.suppress(OSError):  # Some file systems keep no modes.
                    os.fchmod(opened, mode)
            os.set_blocking(opened, not caller.flags & os.O_NONBLOCK)
            return os.dup(opened)
        finally:
            os.close(opened)

    def _look_first(self, caller: Caller) -> bool:
        """Whether it exists. Even to open a pipe and close it would wake whoever waits at its other end."""
        try:
            found = self._call(caller, os.O_PATH | caller.flags & os.O_NOFOLLOW, 0)
        except OSError as error:
            if error.errno == errno.ELOOP and not caller.resolve & (_NO_MAGICLINKS | _NO_SYMLINKS):
                raise _error(errno.ENOSYS) from None
            return error.errno != errno.ENOENT
        try:
            _decline_if_special(found)
        finally:
            os.close(found)
        return True

    def _call(self, caller: Caller, flags: int, mode: int) -> int:
        how = _HOW.pack(flags | os.O_CLOEXEC, mode, caller.resolve | _NO_MAGICLINKS) + caller.rest
        return libc.call("syscall", SYSCALLS["openat2"], caller.folder, caller.path, how, len(how), self.key)


def _decline_if_special(fd: int) -> None:
    status, file_system = os.fstat(fd), (ctypes.c_long * 32)()
    libc.call("fstatfs", fd, file_system)
    kind = stat.S_IFMT(status.st_mode)
    plain_device = kind == stat.S_IFCHR and os.major(status.st_rdev) == _NULL_AND_ITS_KIND
    if file_system[0] == _PROC_MAGIC or not (
        plain_device or kind in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
    ):
        raise _error(errno.ENOSYS)


def _decline_if_in_proc(caller: Caller) -> None:
    """The caller may have a /dev/fd/63, though the agent has none."""
    path = caller.path.lstrip(b"/") if caller.resolve & _IN_ROOT else caller.path
    if os.path.realpath(os.path.join(b"/proc/self/fd/%d" % caller.folder, path)).startswith(b"/proc/"):
        raise _error(errno.ENOSYS)


def _reopened(path_fd: int) -> int:
    """The kernel passes no O_PATH descriptor to a caller. One for reading serves wherever that would."""
    try:
        return os.open(f"/proc/self/fd/{path_fd}", os.O_RDONLY)
    except OSError:  # It is a link, or may not be read.
        raise _error(errno.ENOSYS) from None


def _read(memory: int, address: int, size: int) -> bytes:
    """As much of it as is mapped."""
    with contextlib.suppress(OSError, OverflowError):
        return os.pread(memory, size, address)
    return b""


def _umask(thread: str) -> int:
    return int(
        re.findall(rb"^Umask:\t(\d+)", Path(f"/proc/{thread}/status").read_bytes(), re.MULTILINE)[0], 8
    )


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
