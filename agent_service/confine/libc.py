"""Calls into the C library, for the system calls that Python doesn't wrap."""

import ctypes
import os
import struct
from collections.abc import Iterable

MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_REMOUNT, MS_BIND = 1, 2, 4, 8, 32, 4096

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> int:
    # Variadic functions read whole registers, so a plain C int would leave garbage in the top half.
    widened = [ctypes.c_ulong(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, function)(*widened)
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


def prctl(option: int, *arguments: object) -> int:
    return call("prctl", option, *arguments, *[0] * (4 - len(arguments)))


def signal_set(numbers: Iterable[int]) -> bytes:
    return struct.pack("Q120x", sum(1 << (number - 1) for number in numbers))
