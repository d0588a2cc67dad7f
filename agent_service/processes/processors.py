"""Lets programs see a limit on CPU time. They size their pools by the processors that they may run on."""

import contextlib
import math
import os
from collections.abc import Iterator

from agent_service.confine import libc


@contextlib.contextmanager
def as_many_processors_as(cpus: float) -> Iterator[None]:
    """For what this thread starts meanwhile. The cgroup enforces the limit, whatever a process chooses."""
    allowed = sorted(os.sched_getaffinity(0))
    # From the one that the kernel chose for the agent, so that sandboxes don't all crowd on the first.
    current = libc.call("sched_getcpu")
    os.sched_setaffinity(0, sorted(allowed, key=lambda each: each < current)[: math.ceil(cpus)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
