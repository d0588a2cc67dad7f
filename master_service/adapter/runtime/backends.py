"""Which backends this host offers."""

import os
from pathlib import Path

from master_service.adapter.runtime.process.runtime import ProcessRuntime
from master_service.adapter.runtime.setup import DockerSettings, HostSetup
from master_service.usecase.ports.runtime import Runtime


def build_runtimes(
    home: Path, installation: str, setup: HostSetup, tether: int | None = None
) -> list[Runtime]:
    docker = setup.docker or DockerSettings()
    # An engine that is down now may still hold sandboxes from before.
    has_engine = (
        setup.docker
        or os.environ.get("DOCKER_HOST")
        or os.access(docker.socket or "", os.W_OK)
        or (home / "docker").exists()
    )
    names = setup.backends or (ProcessRuntime.name, *(["docker"] if has_engine else []))
    runtimes: list[Runtime] = []
    if ProcessRuntime.name in names:
        runtimes.append(ProcessRuntime(home, installation, setup, tether))
    if "docker" in names:
        from master_service.adapter.runtime.docker.runtime import DockerRuntime

        runtimes.append(DockerRuntime(home, installation, setup))
    return runtimes
