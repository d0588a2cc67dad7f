"""What the host shows of an installation: its processes, and all that it may leave behind."""

import collections
import contextlib
import os
import re
from pathlib import Path

from master_service.adapter.runtime.process import cgroups
from tests.support.engine import containers_of
from tests.support.processes import is_alive

# A resource limit that nothing else has. All that descends from a campaign's master inherits it.
MARK = 10**15 + os.getpid()


def sandboxed(disk, *, started=True):
    """For each process that has a chat's storage as its /chat: that storage, and its mount namespace.

    One that is still `runc init` has not started: it has run nothing of the sandbox's.
    """
    device = disk.stat().st_dev
    pattern = rf" {os.major(device)}:{os.minor(device)} /home/chats/(\w+)/chat /chat "
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            match = re.search(pattern, (process / "mountinfo").read_text())
            if match and started != ((process / "cmdline").read_bytes() == b"runc\0init\0"):
                found[int(process.name)] = (match[1], os.readlink(process / "ns/mnt"))
    return found


def agents(disk):
    """PID 1 of each sandbox, even of one that is still starting."""
    return [pid for pid in sandboxed(disk) if re.search(r"NSpid:.*\t1\n", status(pid))]


def doubled(disk):
    """Storage that is in two sandboxes at once. A look takes time, so a suspect must be there at two."""

    def among(processes):
        namespaces = collections.defaultdict(set)
        for _, (storage, namespace) in processes:
            namespaces[storage].add(namespace)
        return [storage for storage, each in namespaces.items() if len(each) > 1]

    first = sandboxed(disk).items()
    return among(first) and among(first & sandboxed(disk).items())


def marked():
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f" {MARK} " in (process / "limits").read_text() and is_alive(process.name):
                found.add(int(process.name))
    return found


def status(pid):
    """Empty for a process that has gone."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/status").read_text()
    return ""


def children(pid):
    with contextlib.suppress(OSError):
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return []


def describe(pid):
    """The two ends of its command line, which tell the master's helpers apart."""
    with contextlib.suppress(OSError, IndexError):
        words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
        return f"{Path(words[0]).name} ... {words[-1][-60:]} ({pid})"
    return f"process {pid}"


def leftovers(disk, home, sandbox_ids):
    """With every sandbox deleted and the services stopped, there should be none."""
    mounts = Path("/proc/self/mountinfo").read_text().splitlines()
    parents = cgroups.available()
    groups = (each for parent in parents for each in parent.folder.glob("sandward-*"))
    return [
        *map(describe, marked() | sandboxed(disk).keys()),
        *(f"container {each.id}" for each in containers_of(home)),
        *(f"mount {line.split()[4]}" for line in mounts if str(home) in line),
        *(f"folder {each}" for kind in ("run/*/*", "docker/*/*", "egress/*") for each in home.glob(kind)),
        *(f"cgroup {each}" for each in groups if each.name.removeprefix("sandward-") in sandbox_ids),
    ]
