"""The one table of backends, and which of them this host offers.

A backend's code is imported only when it is built: the config reads this table on macOS too, and `sandward
run` pays for each import.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from master_service.adapter.runtime.setup import DockerSettings, HostSetup
from master_service.usecase.ports.runtime import Runtime


class LocalBackend(NamedTuple):
    """One whose sandboxes are on the master's host."""

    # Is given the arguments of `build_runtimes`.
    build: Callable[[Path, str, HostSetup, int | None], Runtime]
    # Whether it is offered when the config lists no `backends`.
    is_found: Callable[[Path, HostSetup], bool] = lambda home, setup: False


def _process(home: Path, installation: str, setup: HostSetup, tether: int | None) -> Runtime:
    from master_service.adapter.runtime.process.runtime import ProcessRuntime

    return ProcessRuntime(home, installation, setup, tether)


def _docker(home: Path, installation: str, setup: HostSetup, tether: int | None) -> Runtime:
    from master_service.adapter.runtime.docker.runtime import DockerRuntime

    return DockerRuntime(home, installation, setup)


def _has_engine(home: Path, setup: HostSetup) -> bool:
    return bool(
        setup.docker
        or os.environ.get("DOCKER_HOST")
        or os.access(DockerSettings().socket or "", os.W_OK)
        # An engine that is down now may still hold sandboxes from before.
        or (home / "docker").exists()
    )


LOCAL_BACKENDS = {
    "process": LocalBackend(_process, lambda home, setup: True),
    "docker": LocalBackend(_docker, _has_engine),
}
# One on other machines needs a `Volumes` of its own too, so the service builds it.
BACKENDS = (*LOCAL_BACKENDS, "kubernetes")


def local_among(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name in LOCAL_BACKENDS)


def build_runtimes(
    home: Path, installation: str, setup: HostSetup, tether: int | None = None
) -> list[Runtime]:
    """The local ones. `tether` is a descriptor that a one-shot sandbox holds open while it lives."""
    return [
        backend.build(home, installation, setup, tether)
        for name, backend in LOCAL_BACKENDS.items()
        if (name in setup.backends if setup.backends else backend.is_found(home, setup))
    ]
