"""A project quota on a chat's folders, for a master that is root, on ext4 or XFS that enforces them."""

import ctypes
import os
import struct
import zlib
from pathlib import Path

from master_service.adapter.host import kernel
from master_service.adapter.host.trees import run_tool
from master_service.adapter.volumes.folders import ChatStorage

# The same on every architecture, since Linux 5.14.
_QUOTACTL_FD = 443
_SET_PROJECT_QUOTA = 0x800008 << 8 | 2
_BLOCK_LIMITS, _QUOTA_BLOCK_BYTES = 1, 1024
# People and other programs number their projects from 1.
_FIRST_PROJECT = 2**30


def set_quota(storage: ChatStorage, limit: int | None) -> None:
    """None lifts it. Where the kernel has no such quota this does nothing, and measuring must do."""
    if not (limit or storage.quota_mark.exists()):
        return
    project = _FIRST_PROJECT + zlib.crc32(storage.folder.name.encode()) % _FIRST_PROJECT
    if _set_limit(storage.folder, project, limit or 0) and not storage.quota_mark.exists():
        # It complains of links and pipes, which take no room worth counting, and goes on.
        run_tool("chattr", "-R", "-p", str(project), "+P", storage.home, storage.workspace)
        storage.quota_mark.touch()


def _set_limit(folder: Path, project: int, limit: int) -> bool:
    blocks = struct.pack("8QI4x", limit // _QUOTA_BLOCK_BYTES, *[0] * 7, _BLOCK_LIMITS)
    fd = os.open(folder, os.O_RDONLY)
    try:
        return not kernel.libc.syscall(_QUOTACTL_FD, fd, ctypes.c_uint(_SET_PROJECT_QUOTA), project, blocks)
    finally:
        os.close(fd)
