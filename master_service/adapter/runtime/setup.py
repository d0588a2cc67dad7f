"""What the operator has set for every sandbox on this host."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from master_service.domain.paths import DEPS
from sandward.wire.boot import TOOLS, AgentSettings

if TYPE_CHECKING:
    from master_service.adapter.config import Config


@dataclass(frozen=True)
class HostSetup:
    # Sandward's own state and secrets, which no sandbox sees.
    private_paths: tuple[str, ...]
    # Read-only in every sandbox: the place inside, and the folder on the host.
    shared_folders: dict[str, str] = field(default_factory=dict)
    agent: AgentSettings = field(default_factory=AgentSettings)


def host_setup(home: Path, config_path: Path | None, config: "Config") -> HostSetup:
    shared = {DEPS: config.deps_dir, TOOLS: config.tools_dir}
    return HostSetup(
        private_paths=tuple(str(path) for path in (home, config_path, config.tls and config.tls.key) if path),
        shared_folders={inside: str(folder) for inside, folder in shared.items() if folder},
        agent=AgentSettings(**config.agent.model_dump()),
    )
