"""The agent waits for each child's exec, and the workload can stop that child first."""

import collections
import contextlib
import os
import signal
from collections.abc import Iterable

from agent_service.confine.process_table import status_fields

_MAX_STOPS = 10


class Reviver:
    """For one start. A child that is stopped again and again may never get to run, so it is killed."""

    def __init__(self) -> None:
        self._stops: collections.Counter[int] = collections.Counter()

    def revive(self, pids: Iterable[int]) -> None:
        for pid in pids:
            with contextlib.suppress(OSError):  # It has ended.
                self._stops[pid] += status_fields(pid)[:1] == [b"T"]
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL if self._stops[pid] > _MAX_STOPS else signal.SIGCONT)
