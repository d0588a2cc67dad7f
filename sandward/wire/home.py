"""Where a master keeps its state, and where clients on its machine find it."""

import os
from pathlib import Path

ADDRESS_FILE = "address"
ESCALATION_ADDRESS_FILE = "escalation_address"
GATEWAY_URL_FILE = "gateway_url"
TOKEN_FILE = "api_token"
CONFIG_FILE = "config.yaml"


def sandward_home() -> Path:
    if chosen := os.environ.get("SANDWARD_HOME"):
        return Path(chosen).expanduser().resolve()
    return (Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "sandward").resolve()


def config_file(chosen: Path | None = None) -> Path | None:
    """The file given, else SANDWARD_CONFIG, else the one in the home folder if it is there."""
    if named := chosen or os.environ.get("SANDWARD_CONFIG"):
        return Path(named).resolve()
    default = sandward_home() / CONFIG_FILE
    return default if default.exists() else None
