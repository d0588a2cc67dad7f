"""What the engine is asked to create for one sandbox."""

from collections.abc import Mapping
from typing import Any

from master_service.adapter.runtime.containers import (
    AGENT_COMMAND,
    BUNDLED_PYTHON,
    agent_capabilities,
    container_memory,
)
from master_service.adapter.runtime.layout import HOSTNAME
from master_service.adapter.runtime.limits import CPU_PERIOD_MICROSECONDS, cpu_quota, scratch_sizes
from master_service.adapter.runtime.setup import DockerSettings
from master_service.domain.policy import Policy
from sandward.wire.boot import AGENT_CODE, AGENT_ENVIRONMENT, BOOT_VARIABLE, Boot


def container_config(
    policy: Policy,
    settings: DockerSettings,
    boot: Boot,
    mounts: list[dict[str, Any]],
    labels: Mapping[str, str],
    tmp_bytes: int,
) -> dict[str, Any]:
    memory = container_memory(policy)
    sizes = scratch_sizes(policy, tmp_bytes)
    # See agent_service/network/redirection.py. The network is then the container's own, and has no uplink.
    redirects = bool(policy.allow) and not (boot.tcp or boot.guest)
    environment = {
        # An image's variables are for the workload, which gets them from the agent.
        **dict.fromkeys(boot.image_environment, ""),
        BOOT_VARIABLE: boot.to_line().decode().strip(),
        **AGENT_ENVIRONMENT,
    }
    host = {
        "Runtime": settings.virtualized_runtime if boot.guest else None,
        "NetworkMode": settings.network if boot.tcp else "none",
        "IpcMode": "private",
        "CgroupnsMode": "private",
        "ReadonlyRootfs": True,
        "Init": False,
        "SecurityOpt": ["no-new-privileges"],
        "CapDrop": ["ALL"],
        "CapAdd": [*agent_capabilities(boot), *["NET_ADMIN"] * redirects],
        "Memory": memory,
        "MemorySwap": memory,
        "CpuPeriod": CPU_PERIOD_MICROSECONDS if policy.cpus else None,
        "CpuQuota": cpu_quota(policy),
        # A guest's processes are not the host's, so its agent sets the limit.
        "PidsLimit": None if boot.guest else policy.processes,
        "Tmpfs": {
            **{folder: f"exec,mode=1777,size={size}" for folder, size in sizes.items()},
            AGENT_CODE: "mode=700,size=4096",
        },
        "Mounts": mounts,
        "LogConfig": {"Type": "json-file", "Config": {"max-size": "1m"}},
    }
    return {
        "Image": policy.image or settings.image,
        "Entrypoint": AGENT_COMMAND,
        "Cmd": [],
        "User": "0:0",
        "WorkingDir": "/",
        "Hostname": HOSTNAME,
        "Env": [f"{name}={value}" for name, value in environment.items()],
        # gVisor takes ownership of its standard streams, and stdin would otherwise be the host's /dev/null.
        "OpenStdin": True,
        # The agent takes no signal, and the engine would wait ten seconds for it at its own shutdown.
        "StopSignal": "SIGKILL",
        "Labels": labels,
        "Healthcheck": {"Test": ["NONE"]},
        "HostConfig": host,
    }


def cleaner_config(image: str, mounts: list[dict[str, Any]], labels: Mapping[str, str]) -> dict[str, Any]:
    """Empties an overlay's work folder, which is the first mount."""
    emptying = (
        f"import pathlib, shutil; [*map(shutil.rmtree, pathlib.Path('{mounts[0]['Target']}').iterdir())]"
    )
    return {
        "Image": image,
        "Entrypoint": [*BUNDLED_PYTHON, "-c", emptying],
        "Cmd": [],
        "User": "0:0",
        "Labels": labels,
        "HostConfig": {
            "NetworkMode": "none",
            "CapDrop": ["ALL"],
            "CapAdd": ["DAC_OVERRIDE"],
            "Mounts": mounts,
        },
    }
