"""Tells the time as files get it, which lags the real one by a scheduler tick or more."""

import contextlib
import os
import time

from sandward.wire.boot import HOME

_CLOCK_REALTIME_COARSE = 5
_ROUNDING = 1e-6


class FileClock:
    def earliest(self) -> float:
        """Before the time of any file that is written from now on."""
        return time.clock_gettime(_CLOCK_REALTIME_COARSE) - _ROUNDING

    def latest(self) -> float:
        """After the time of any file that has been written."""
        return time.time()


class HostsFileClock(FileClock):
    """Under gVisor the host gives files their times, and none of the guest's clocks lags as that one does.

    So it touches a nameless file, and reads the time from that.
    """

    def __init__(self) -> None:
        self._fd: int | None = None
        # A full disk must not stop a start. By the guest's clock, more files count as the caller's.
        with contextlib.suppress(OSError):
            path = f"{HOME}/.sandward-{os.urandom(8).hex()}"
            self._fd = os.open(path, os.O_CREAT | os.O_EXCL, 0o600)
            os.unlink(path)

    def earliest(self) -> float:
        return self._now() - _ROUNDING

    def latest(self) -> float:
        return max(self._now() + _ROUNDING, super().latest())

    def _now(self) -> float:
        if self._fd is not None:
            with contextlib.suppress(OSError):
                os.utime(self._fd)
                return os.fstat(self._fd).st_ctime
        return time.time()
