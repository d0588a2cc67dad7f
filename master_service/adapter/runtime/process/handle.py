"""Finds an agent's process again, from any later master, and never mistakes another for it."""

import os
from pathlib import Path


def record(path: Path, pid: int) -> None:
    draft = path.with_suffix(".new")
    draft.write_text(_identity(pid))
    draft.replace(path)


def open_pidfd(path: Path) -> int | None:
    """A pidfd of the recorded process, which is readable once that has ended; None if it is gone."""
    try:
        recorded = path.read_text()
        pid = int(recorded.partition(" ")[0])
        pidfd = os.pidfd_open(pid)
    except (FileNotFoundError, ProcessLookupError, ValueError):
        return None
    try:
        if _identity(pid) == recorded:
            return os.dup(pidfd)
    except (FileNotFoundError, ProcessLookupError):
        pass
    finally:
        os.close(pidfd)
    return None


def _identity(pid: int) -> str:
    """Process ids are reused, but not with the same start time in the same boot."""
    start_time = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
    return f"{pid} {start_time} {Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"
