"""A sandbox's fixed places, and the line of JSON that a backend gives its agent at launch.

An image's agent may be older than its master. So the line leaves out each key that is at its default, and
an agent refuses to start on a key that it doesn't know, as that may be a restriction. What an agent may
safely ignore goes in `hints`. The first release's agent knows no `hints`, and fails on that key too.
"""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from sandward.wire.errors import Reason, Refusal

PROTOCOL_VERSION = 1
# What an agent can do that the first release's can't. See ListAbilities in control.proto.
DISK_USAGE, ENVIRONMENT, CHECKPOINTING, PAUSE, USERS_HOME, COMMAND_ENV, NARROW_LEASES = ABILITIES = (
    "disk_usage",
    "environment",
    "checkpoints",
    "pause",
    "home",
    "env",
    "narrow_leases",
)
READY_LINE = b"ready\n"
SOCKET_NAME = "agent.sock"
# A forked agent gets the descriptors that its boot line names from this number up.
PASSED_FD = 40
# A container's agent gets the line in this variable; any other, on stdin.
BOOT_VARIABLE = "SANDWARD_BOOT"
# In a container. Its parent is open only to root, which the agent stops being.
SOCKET_FOLDER = "/run/sandward/socket"
# Where the agent finds the chat's checkpoints as it starts. The workload can reach neither place.
CHECKPOINTS, POD_CHECKPOINTS = "/run/sandward/checkpoints", "/opt/sandward/private/checkpoints"
# The agent's own code.
AGENT_CODE = "/run/sandward"
# On a stored image: what the agent opens as it starts, and then covers. See agent_service/confine/hidden.py.
HIDDEN = f"{AGENT_CODE}/hidden"
HIDDEN_IMAGE, HIDDEN_LAYER, HIDDEN_PROC = HIDDEN_PLACES = (
    f"{HIDDEN}/image",
    f"{HIDDEN}/layer",
    f"{HIDDEN}/proc",
)
# With the extra `interpreter`: the folder, beside the agent's own package, that holds ipykernel.
BROUGHT_KERNEL = "interpreter-packages"
IMAGES_FILES = "files"
SUDO, SUDO_SOCKET = f"{AGENT_CODE}/bin/sudo", f"{HIDDEN}/sudo.sock"
WRITABLE_ROOTS_USER = "user"
PYTHON_FLAGS = ("-I", "-S", "-B", "-X", "utf8")
# Files among the checkpoints: while an undo is unfinished; and once a new pod's files have been filled in.
RESTORING, FILLED = "restoring", "filled"
NO_CHECKPOINTS = "with virtualized isolation, checkpoints can't be kept from the workload"
AGENT_PORT = 7410
# With it, the agent's key and certificate, which only root can read.
TLS_FILE = "/run/sandward/tls.pem"
# With an allow-list: the proxy's socket, and the loopback port that the agent leads to it.
EGRESS_FOLDER = "/run/egress"
EGRESS_SOCKET_NAME = "proxy.sock"
EGRESS_PORT = 3128
# Beside that socket, if anything is listed or may be asked for: the places, one a line. An agent needs them
# before it drops its capabilities, and one that is too old to use them would refuse them in its boot line.
EGRESS_LIST_NAME = "allow"
# Where the proxy may ask, a connection to it begins with this and a line of JSON that names the action.
ASKER_MARK = b"\0"
RESOLVER_ADDRESS = "127.0.0.53"
# A container's user and group, where they would otherwise be root's.
ROOT_STAND_IN = 65532
WORKSPACE = "/workspace"
HOME = "/chat"
# With `filesystem.home: user`.
USER_HOME, CODE_FOLDER = "/home/user", "/code"
TOOLS = "/opt/tools"
# With a limit: the sandbox's own cgroups, read-only.
CGROUPS = "/sys/fs/cgroup"
# The gate's rule for code that it can't read. Approving that for good would approve anything.
UNREADABLE_RULE = "unreadable"
# The proxy's rules. The destination follows the first.
UNLISTED_RULE, UPSTREAM_RULE = "network.unlisted", "upstream.ask"
# The message of each action that a stop cut short.
STOPPED = "cancelled: the sandbox was stopped"
TOOL_NAME_PATTERN = "[A-Za-z0-9_-]{1,64}"
# Linux takes at most 128 KiB in one argument.
MAX_COMMAND_BYTES, MAX_ARGV_BYTES = 120 * 1024, 3 * 2**19
AGENT_ENVIRONMENT = {
    "GRPC_ENABLE_FORK_SUPPORT": "0",
    "LANG": "C.UTF-8",
    "MALLOC_ARENA_MAX": "1",
    # Else each chunk of output is fresh memory, and faulting it in costs more than sending it.
    "MALLOC_MMAP_THRESHOLD_": str(2**20),
    "MALLOC_TRIM_THRESHOLD_": str(2 * 2**20),
}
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
    sandbox_output_bytes: int = 12 * 2**20
    live_actions: int = 64
    report_bytes: int = 32 * 1024
    report_lines: int = 50
    audit_buffer_bytes: int = 4 * 2**20


@dataclass(frozen=True)
class Boot:
    control_token_hash: str
    # Set when the agent starts as root, and must become this user and group.
    owner: tuple[int, int] | None = None
    settings: AgentSettings = field(default_factory=AgentSettings)
    memory: int | None = None
    processes: int | None = None
    # With `workspace_path: host`: the other path of /workspace, which is the working directory.
    workspace: str = WORKSPACE

    # Under bubblewrap.
    socket_folder_fd: int | None = None
    # If set, the sandbox ends when the agent's stdin closes, and holds this descriptor until then.
    tether_fd: int | None = None
    # With a memory limit: a writable /proc, and the cgroup's file that counts kills.
    proc_fd: int | None = None
    memory_events_fd: int | None = None
    # With a network of its own: a writable /proc/sys.
    sysctl_fd: int | None = None

    # On an image.
    image_environment: dict[str, str] = field(default_factory=dict)
    # On a stored image: who commands are shown as, as an Account; and with a writable root, when it was
    # written.
    user: tuple[str, int, int, str] | None = None
    writable_root_time: float = 0

    # In a container.
    tcp: bool = False
    # Nobody could prepare its folders, or read its image's variables, beforehand.
    in_pod: bool = False
    # It has a kernel of its own, which may be gVisor: see agent_service/confine/privileges.py.
    guest: bool = False

    hints: dict[str, Any] = field(default_factory=dict)

    @property
    def in_container(self) -> bool:
        return self.socket_folder_fd is None

    def to_line(self) -> bytes:
        # The first release's agent needs these two keys.
        needed = {"control_token_hash": self.control_token_hash}
        settings = {"settings": _changed(self.settings, AgentSettings())}
        return json.dumps(_changed(self, Boot("")) | needed | settings).encode() + b"\n"

    @classmethod
    def from_line(cls, line: str | bytes) -> "Boot":
        """Raises AGENT_OUTDATED, naming each key that this version doesn't know."""
        values = json.loads(line)
        settings = values["settings"]
        unknown = [*_unknown(values, cls), *(f"settings.{key}" for key in _unknown(settings, AgentSettings))]
        if unknown:
            problem = (
                f"the image's sandbox agent is too old to enforce {', '.join(unknown)}; rebuild the image"
            )
            raise Refusal(Reason.AGENT_OUTDATED, problem)
        return cls(**{**values, "settings": AgentSettings(**settings)})


def home_of(user: str) -> str:
    """With `filesystem.home: user`."""
    return "/root" if user == "root" else f"/home/{user}" if user else USER_HOME


def bundled(bundle: str, program: str) -> list[str]:
    """Runs one of the bundle's programs, with its own loader and libraries."""
    return [f"{bundle}/lib/ld.so", "--library-path", f"{bundle}/lib", f"{bundle}/bin/{program}"]


def _changed(given: Boot | AgentSettings, default: Boot | AgentSettings) -> dict[str, Any]:
    return {key: value for key, value in asdict(given).items() if value != getattr(default, key)}


def _unknown(values: dict[str, Any], kind: type[Boot | AgentSettings]) -> list[str]:
    return sorted(values.keys() - {each.name for each in fields(kind)})
