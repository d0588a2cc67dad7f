"""The C library, for system calls that Python doesn't wrap, or that conda's and uv's builds leave out."""

import ctypes
import errno
import os
import select

# The same on every architecture.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_MFD_CLOEXEC = 1
libc = ctypes.CDLL(None, use_errno=True)


def memory_file(name: bytes) -> int:
    return checked(libc.memfd_create(name, _MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    pidfd = libc.syscall(_PIDFD_OPEN, pid, 0)
    # By its version, Linux gives one of these for an id that is now only a thread's, or a group's.
    if pidfd < 0 and ctypes.get_errno() in (errno.EINVAL, errno.ENOENT):
        ctypes.set_errno(errno.ESRCH)
    return checked(pidfd)


def has_ended(pidfd: int) -> bool:
    """With all of its threads. Closes the descriptor."""
    ended = select.poll()
    ended.register(pidfd, select.POLLIN)
    try:
        return bool(ended.poll(0))
    finally:
        os.close(pidfd)


def pidfd_send_signal(pidfd: int, number: int) -> None:
    checked(libc.syscall(_PIDFD_SEND_SIGNAL, pidfd, number, None, 0))


def checked(result: int, path: str | None = None) -> int:
    """Of a call through ctypes."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
    return result
