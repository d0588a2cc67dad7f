"""A sandbox's memory, CPU and process limits, by cgroups of either version."""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from master_service.adapter.runtime.layout import Bind, Layout
from master_service.adapter.runtime.limits import CPU_PERIOD_MICROSECONDS, cpu_quota
from master_service.adapter.runtime.process.cgroup_parents import NoCgroupError, Parent, find_parent
from master_service.domain.paths import overlap
from master_service.domain.policy import Policy, policy_refusal
from sandward.wire.boot import CGROUPS
from sandward.wire.errors import Reason

CONTROLLERS = {"memory": "memory", "cpus": "cpu", "processes": "pids"}
# In v1, Java heeds no limit unless it finds a group of each of these.
_JAVAS_CONTROLLERS = ("memory", "cpu", "cpuacct", "cpuset")
# A host that doesn't count swap has none of these.
_SWAP_FILES = ("memory.swap.max", "memory.memsw.limit_in_bytes")


def objections(policy: Policy) -> dict[str, str]:
    problems = {}
    for limit, controller in CONTROLLERS.items():
        try:
            if getattr(policy, limit):
                find_parent(controller)
        except NoCgroupError as error:
            problems[limit] = f"the master may make no {controller} cgroup, as {error}"
    return problems


def available(controllers: Iterable[str] = (*CONTROLLERS.values(), *_JAVAS_CONTROLLERS)) -> set[Parent]:
    parents = set()
    for controller in controllers:
        with contextlib.suppress(NoCgroupError):
            parents.add(find_parent(controller))
    return parents


def make(name: str, policy: Policy, record: Path, layout: Layout) -> Path | None:
    """Adds the groups to `layout`, read-only. Gives the file that counts kills, if memory is limited."""
    limited = {limit: _parent_for(limit) for limit in CONTROLLERS if getattr(policy, limit)}
    if not (parents := set(limited.values())):
        return None
    if any(not parent.unified for limit, parent in limited.items() if limit != "processes"):
        parents |= {each for each in available(_JAVAS_CONTROLLERS) if not each.unified}
    # Recorded first, so that a crash leaves none that nobody knows of.
    record.write_text("".join(f"{parent.folder / name}\n" for parent in parents))
    for parent in parents:
        (group := parent.folder / name).mkdir(exist_ok=True)
        group.chmod(0o755)  # The workload may be another user, whatever the master's umask.
        if "cpuset" in parent.tree.split(","):
            for file in ("cpuset.cpus", "cpuset.mems"):  # It takes no process while these are empty.
                (group / file).write_text((parent.folder / file).read_text())
    for limit, parent in limited.items():
        for file, value in _settings(limit, policy, parent.unified).items():
            path = parent.folder / name / file
            if file not in _SWAP_FILES or path.exists():
                path.write_text(str(value))
    _show(name, parents, layout)
    if memory := limited.get("memory"):
        return memory.folder / name / ("memory.events" if memory.unified else "memory.oom_control")
    return None


def _parent_for(limit: str) -> Parent:
    try:
        return find_parent(CONTROLLERS[limit])
    except NoCgroupError as error:
        raise policy_refusal(limit, str(error), Reason.POLICY_UNENFORCEABLE) from None


def _show(name: str, parents: set[Parent], layout: Layout) -> None:
    """Where a host has the roots of its trees, unless the policy has granted or denied that place."""
    if any(overlap(CGROUPS, each) for each in (*layout.binds, *layout.links, *layout.withheld)):
        return
    for parent in parents:
        only_v2 = parent.unified and len(parents) == 1
        inside = CGROUPS if only_v2 else f"{CGROUPS}/{parent.tree or 'unified'}"
        layout.binds[inside] = Bind(str(parent.folder / name))
        if "," in parent.tree:
            layout.links |= {f"{CGROUPS}/{each}": parent.tree for each in parent.tree.split(",")}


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
