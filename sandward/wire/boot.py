"""A sandbox's fixed places, and what a backend tells its agent at launch: a line of JSON on stdin."""

import json
from dataclasses import asdict, dataclass, field

PROTOCOL_VERSION = 1
READY_LINE = b"ready\n"
SOCKET_NAME = "agent.sock"
WORKSPACE = "/workspace"
HOME = "/chat"
TOOLS = "/opt/tools"
# The gate's rule for code that it can't read. Approving that for good would approve anything.
UNREADABLE_RULE = "unreadable"
TOOL_NAME_PATTERN = "[A-Za-z0-9_-]{1,64}"
# Linux takes at most 128 KiB in one argument.
MAX_COMMAND_BYTES = 120 * 1024
BASE_ENVIRONMENT = {
    "PATH": f"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:{HOME}/.local/bin",
    "HOME": HOME,
    "LANG": "C.UTF-8",
    "USER": "sandbox",
    "SHELL": "/bin/bash",
}


@dataclass(frozen=True)
class AgentSettings:
    action_output_bytes: int = 8 * 2**20
    sandbox_output_bytes: int = 16 * 2**20
    live_actions: int = 64
    report_bytes: int = 32 * 1024
    report_lines: int = 50
    audit_buffer_bytes: int = 4 * 2**20


@dataclass(frozen=True)
class Boot:
    control_token_hash: str
    socket_folder_fd: int
    # Set when the agent starts as root, and must become this user and group.
    owner: tuple[int, int] | None = None
    # If set, the sandbox ends when the agent's stdin closes, and holds this descriptor until then.
    tether_fd: int | None = None
    settings: AgentSettings = field(default_factory=AgentSettings)

    def to_line(self) -> bytes:
        return json.dumps(asdict(self)).encode() + b"\n"

    @classmethod
    def from_line(cls, line: bytes) -> "Boot":
        values = json.loads(line)
        return cls(**{**values, "settings": AgentSettings(**values["settings"])})
