"""How a master tells whether a process that it recorded is still there."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest

from master_service.adapter.host import handle, kernel
from tests.support.processes import eventually, is_alive

OUTLIVES_ITS_FIRST_THREAD = """
import ctypes, sys, threading
threading.Thread(target=sys.stdin.read).start()
ctypes.CDLL(None).pthread_exit(None)
"""


def test_a_process_runs_until_its_last_thread_has_ended(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", OUTLIVES_ITS_FIRST_THREAD], stdin=subprocess.PIPE
    ) as process:
        handle.record(record := tmp_path / "process", process.pid)
        eventually(lambda: "\nState:\tZ" in Path(f"/proc/{process.pid}/status").read_text())
        assert handle.is_running(record) and is_alive(process.pid)
        process.kill()
        eventually(lambda: not is_alive(process.pid))
        assert not handle.is_running(record)


def test_an_id_that_is_no_longer_a_process_counts_as_ended(tmp_path):
    """After a reboot, a recorded id may be a thread's. Older kernels refuse that as all refuse 0."""
    thread = threading.Thread(target=(done := threading.Event()).wait)
    thread.start()
    try:
        for pid in (thread.native_id, 0):
            (record := tmp_path / "process").write_text(f"{pid} 1 an-earlier-boot")
            assert not handle.is_running(record)
            with pytest.raises(ProcessLookupError):
                kernel.pidfd_open(pid)
    finally:
        done.set()
        thread.join()
