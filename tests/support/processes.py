import contextlib
import os
import select
import signal
import time
from pathlib import Path

from master_service.adapter.host import handle, kernel
from master_service.adapter.runtime.process import cgroups


def eventually(condition, seconds=30):
    """The condition's first true value. A file or a thread may go between its listing and its reading."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := condition():
                return value
            assert time.monotonic() < deadline, "the condition never held"
        except (FileNotFoundError, ProcessLookupError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.02)


def is_alive(pid):
    """/proc shows a zombie once the first thread has ended, while the others may still hold its files."""
    try:
        return not kernel.has_ended(kernel.pidfd_open(int(pid)))
    except ProcessLookupError:
        return False


def status_number(pid, name):
    line = next(
        line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(name)
    )
    return int(line.split()[1])


def end_agents(home):
    """End the agents and the proxies that a test's master recorded."""
    for record in (*home.glob("run/*/*/process"), *home.glob("egress/*/process")):
        if (pidfd := handle.open_pidfd(record)) is not None:
            with contextlib.suppress(ProcessLookupError):
                kernel.pidfd_send_signal(pidfd, signal.SIGKILL)
            select.select([pidfd], [], [], 30)
            os.close(pidfd)
        cgroups.remove(record.with_name("cgroups"))


def next_tick():
    """Within one tick of the kernel's clock, a file of the host's can't be told from an action's."""
    now = time.time()
    eventually(lambda: time.clock_gettime(5) > now)
