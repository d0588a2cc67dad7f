"""The C library, for system calls that Python doesn't wrap, or that conda's and uv's builds leave out."""

import ctypes
import os

# The same on every architecture.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_MFD_CLOEXEC = 1
libc = ctypes.CDLL(None, use_errno=True)


def memory_file(name: bytes) -> int:
    return checked(libc.memfd_create(name, _MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    return checked(libc.syscall(_PIDFD_OPEN, pid, 0))


def pidfd_send_signal(pidfd: int, number: int) -> None:
    checked(libc.syscall(_PIDFD_SEND_SIGNAL, pidfd, number, None, 0))


def checked(result: int, path: str | None = None) -> int:
    """Of a call through ctypes."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
    return result
