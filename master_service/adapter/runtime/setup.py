"""What the operator has set for every sandbox on this host."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from sandward.wire.boot import AgentSettings

_DEFAULT_ENGINE = "unix:///var/run/docker.sock"


@dataclass(frozen=True)
class DockerSettings:
    host: str = field(default_factory=lambda: os.environ.get("DOCKER_HOST") or _DEFAULT_ENGINE)
    image: str = "sandward-agent"
    network: str | None = None
    virtualized_runtime: str | None = None
    in_container: bool = False
    timeout: float = 30

    @property
    def socket(self) -> str | None:
        return (
            os.path.realpath(self.host.removeprefix("unix://")) if self.host.startswith("unix://") else None
        )


@dataclass(frozen=True)
class HostSetup:
    # Sandward's own state and secrets, the state folder first.
    state_paths: tuple[str, ...]
    # Read-only in every sandbox: the place inside, and the folder on the host.
    shared_folders: dict[str, str] = field(default_factory=dict)
    agent: AgentSettings = field(default_factory=AgentSettings)
    # For what can be made again. It must be one of the state paths, as sandboxes mount what it holds.
    cache: Path | None = None
    tmp_bytes: int = 2**30
    fork_agents: bool = True
    # None leaves it to what this host has.
    backends: tuple[str, ...] | None = None
    docker: DockerSettings | None = None
    # A URL, which may hold a password.
    parent_proxy: str | None = field(default=None, repr=False)

    @property
    def home(self) -> Path:
        return Path(self.state_paths[0])

    @property
    def private_paths(self) -> tuple[str, ...]:
        """What no sandbox sees. Whoever can reach an engine's socket is root."""
        engines = (self.docker, DockerSettings(), DockerSettings(_DEFAULT_ENGINE))
        return (*self.state_paths, *{each.socket for each in engines if each and each.socket})
