"""What a sandbox is using now. Blocks."""

import contextlib
import os

from agent_service.confine.process_table import process_ids, status_fields
from agent_service.files.usage import used_bytes
from sandward.agent.v1.agent_pb2 import Usage
from sandward.policy.v1.policy_pb2 import Limits
from sandward.wire.boot import HOME, WORKSPACE


def usage_now(limits: Limits) -> Usage:
    ticks = pages = 0
    for pid in process_ids():
        with contextlib.suppress(OSError, IndexError):  # It has ended.
            fields = status_fields(pid)
            ticks, pages = ticks + sum(map(int, fields[11:15])), pages + int(fields[21])
    disk, page_bytes = os.statvfs(HOME), os.sysconf("SC_PAGE_SIZE")
    usage = Usage(
        cpus=limits.cpus or len(os.sched_getaffinity(0)),
        memory_bytes=pages * page_bytes,
        memory_limit_bytes=limits.memory or os.sysconf("SC_PHYS_PAGES") * page_bytes,
        disk_bytes=used_bytes((os.path.realpath(WORKSPACE), HOME)),
        disk_limit_bytes=limits.disk or disk.f_blocks * disk.f_frsize,
    )
    usage.cpu_time.FromMicroseconds(ticks * 10**6 // os.sysconf("SC_CLK_TCK"))
    return usage
