"""A sandbox's memory, CPU and process limits, by cgroups of either version."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from master_service.adapter.runtime.limits import CPU_PERIOD_MICROSECONDS, cpu_quota
from master_service.domain.paths import within
from master_service.domain.policy import Policy

CONTROLLERS = {"memory": "memory", "cpus": "cpu", "processes": "pids"}
# A host that doesn't count swap has none of these.
_SWAP_FILES = ("memory.swap.max", "memory.memsw.limit_in_bytes")


@dataclass(frozen=True)
class Parent:
    """Where this process may make cgroups that have a certain controller."""

    folder: Path
    unified: bool


def find_parent(controller: str, proc: Path = Path("/proc/self")) -> Parent | None:
    memberships = [line.split(":", 2) for line in (proc / "cgroup").read_text().splitlines()]
    own = {name: path for _, names, path in memberships for name in names.split(",")}
    unified = controller not in own
    path = own.get("" if unified else controller, "")
    for line in (proc / "mountinfo").read_text(errors="replace").splitlines():
        _, _, _, root, target, *_, kind, _, options = line.split(" ")
        fits = kind == "cgroup2" if unified else kind == "cgroup" and controller in options.split(",")
        if fits and within(path, root):
            folder = Path(target, os.path.relpath(path, root))
            # In v2, only the root may both hold processes and hand controllers down.
            folder = folder.parent if unified and folder != Path(target) else folder
            if os.access(folder / "cgroup.procs", os.W_OK) and (not unified or _enable(folder, controller)):
                return Parent(folder, unified)
    return None


def _enable(folder: Path, controller: str) -> bool:
    control = folder / "cgroup.subtree_control"
    with contextlib.suppress(OSError):
        if controller not in control.read_text().split():
            control.write_text(f"+{controller}")
    return controller in control.read_text().split()


def make(name: str, policy: Policy, parents: Mapping[str, Parent], record: Path) -> Path | None:
    """`parents` is by the policy's limit. Gives the file that counts kills, if memory is limited."""
    # Recorded first, so that a crash leaves none that nobody knows of.
    record.write_text("".join({f"{parent.folder / name}\n" for parent in parents.values()}))
    for limit, parent in parents.items():
        (parent.folder / name).mkdir(exist_ok=True)
        for file, value in _settings(limit, policy, parent.unified).items():
            path = parent.folder / name / file
            if file not in _SWAP_FILES or path.exists():
                path.write_text(str(value))
    if memory := parents.get("memory"):
        return memory.folder / name / ("memory.events" if memory.unified else "memory.oom_control")
    return None


def attach(record: Path, pid: int) -> None:
    for folder in _recorded(record):
        (folder / "cgroup.procs").write_text(str(pid))


def remove(record: Path) -> None:
    for folder in _recorded(record):
        with contextlib.suppress(FileNotFoundError):
            folder.rmdir()
    record.unlink(missing_ok=True)


def _recorded(record: Path) -> list[Path]:
    return list(map(Path, record.read_text().splitlines())) if record.exists() else []


def _settings(limit: str, policy: Policy, unified: bool) -> Mapping[str, object]:
    if limit == "processes":
        return {"pids.max": policy.processes}
    if limit == "cpus" and unified:
        return {"cpu.max": f"{cpu_quota(policy)} {CPU_PERIOD_MICROSECONDS}"}
    if limit == "cpus":
        return {"cpu.cfs_period_us": CPU_PERIOD_MICROSECONDS, "cpu.cfs_quota_us": cpu_quota(policy)}
    if unified:
        return {"memory.max": policy.memory, "memory.swap.max": 0}
    return {
        "memory.limit_in_bytes": policy.memory,
        "memory.memsw.limit_in_bytes": policy.memory,
        "memory.swappiness": 0,
    }
