"""What a policy's limits come to on any backend. The agent's own use counts against them."""

from master_service.domain.policy import Policy

CGROUP_LIMITS = ("memory", "cpus", "processes")
_FLOORS = {
    "memory": (64 * 2**20, "64MiB"),
    "processes": (32, "32"),
    "cpus": (0.01, "0.01"),
    "disk": (2**20, "1MiB"),
}
# The most that the kernel takes.
_MAX_PROCESSES, _MAX_CPUS = 2**22, 2**16
_AGENT_BYTES = 48 * 2**20
CPU_PERIOD_MICROSECONDS = 100_000


def limits_out_of_range(policy: Policy) -> dict[str, str]:
    problems = {
        name: f"a sandbox needs at least {words}"
        for name, (floor, words) in _FLOORS.items()
        if (getattr(policy, name) or floor) < floor
    }
    for name, most in (("processes", _MAX_PROCESSES), ("cpus", _MAX_CPUS)):
        if (getattr(policy, name) or 0) > most:
            problems[name] = f"the most is {most}"
    return problems


def cpu_quota(policy: Policy) -> int | None:
    return round(policy.cpus * CPU_PERIOD_MICROSECONDS) if policy.cpus else None


def scratch_sizes(policy: Policy, tmp_bytes: int) -> dict[str, int]:
    """Files in memory can't be killed, so they must leave the agent its share."""
    room = policy.memory - _AGENT_BYTES if policy.memory else 4 * tmp_bytes
    return {"/tmp": min(tmp_bytes, room * 3 // 4), "/dev/shm": min(tmp_bytes, room // 4)}
