"""The sandbox's processes, as /proc shows them."""

import os
from pathlib import Path


def process_ids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def status_fields(pid: int) -> list[bytes]:
    """Those of proc_pid_stat(5), from the state on."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
