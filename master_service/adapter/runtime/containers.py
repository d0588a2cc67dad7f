"""What is the same for an agent in any container, on Docker or in a pod."""

import asyncio

from master_service.domain.paths import BUNDLE
from master_service.domain.policy import CheckpointMode, Isolation, Policy
from sandward.wire.boot import NO_CHECKPOINTS, PYTHON_FLAGS, Boot, bundled

BUNDLED_PYTHON = [*bundled(BUNDLE, "python"), *PYTHON_FLAGS]
AGENT_COMMAND = [*BUNDLED_PYTHON, f"{BUNDLE}/start.py"]
# A guest's kernel is charged to its container, and the host would answer a shortage by ending all of it.
_GUEST_HEADROOM_BYTES = 192 * 2**20
_DIAL_SECONDS = 1


def agent_capabilities(boot: Boot) -> list[str]:
    """The agent's alone. See agent_service/confine/privileges.py."""
    return [
        "SETUID",
        "SETGID",
        "SETPCAP",
        *["SYS_RESOURCE", "SYS_PTRACE"] * boot.guest,
        *["CHOWN"] * boot.in_pod,
    ]


def container_memory(policy: Policy) -> int | None:
    return policy.memory and policy.memory + _GUEST_HEADROOM_BYTES * (
        policy.isolation == Isolation.VIRTUALIZED
    )


def guest_objections(policy: Policy) -> dict[str, str]:
    automatic = policy.isolation == Isolation.VIRTUALIZED and policy.checkpoints == CheckpointMode.AUTO
    return {"checkpoints": NO_CHECKPOINTS} if automatic else {}


async def answers(address: str) -> bool:
    """By a plain connection, as gRPC would back off after its first failure."""
    host, _, port = address.rpartition(":")
    try:
        async with asyncio.timeout(_DIAL_SECONDS):
            if address.startswith("unix://"):
                _, writer = await asyncio.open_unix_connection(address.removeprefix("unix://"))
            else:
                _, writer = await asyncio.open_connection(host.strip("[]"), int(port))
    except OSError:
        return False
    writer.close()
    return True
