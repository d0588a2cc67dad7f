"""System calls that Pythons from conda, and older ones from uv, were built without."""

import ctypes
import os

# The same on every architecture.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_MFD_CLOEXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


def memory_file(name: bytes) -> int:
    return checked(_libc.memfd_create(name, _MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    return checked(_libc.syscall(_PIDFD_OPEN, pid, 0))


def pidfd_send_signal(pidfd: int, number: int) -> None:
    checked(_libc.syscall(_PIDFD_SEND_SIGNAL, pidfd, number, None, 0))


def checked(result: int, path: str | None = None) -> int:
    """Of a call through ctypes."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
    return result
