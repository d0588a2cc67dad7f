"""What a backend implements, and all that it is told of a sandbox."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from master_service.domain.policy import Isolation, Policy
from master_service.domain.sandbox import Plan
from sandward.wire.accounts import Account


class RootMount(NamedTuple):
    """A stored image, as a sandbox's root."""

    # It holds `files`, and what an agent needs for checkpoints.
    folder: str
    files: str
    # If set, writes go here.
    upper: str
    environment: Mapping[str, str]
    # Who the agent is shown as, and who commands are. They differ only if the image's USER has an id of
    # root's.
    agents_user: Account
    user: Account
    # When `files` was written.
    time: float


class HostMounts(NamedTuple):
    """A chat's files, as folders on the master's host with their links resolved."""

    workspace: str
    home: str
    # If set, the workspace is the lower layer of an overlay, and writes go here.
    upper: str
    # These hold all of them that Sandward keeps. Any other is the caller's.
    kept: tuple[str, ...]
    # Whose the caller's folder is, and so who the workload must be on the host.
    owner: tuple[int, int]
    # For each `copy_on_write` folder, where its writes go.
    layers: Mapping[str, str]
    # For the agent alone.
    checkpoints: str
    root: RootMount | None = None


class ClaimMount(NamedTuple):
    """A chat's files, as a volume claim that holds /workspace, /chat and its checkpoints."""

    # None for a volume that ends with its pod, which then has this size.
    name: str | None
    size: int = 0


Mounts: TypeAlias = HostMounts | ClaimMount


class SandboxSpec(NamedTuple):
    """All that a backend learns of a sandbox. It never learns the chat."""

    id: str
    plan: Plan
    mounts: Mounts
    # With an allow-list: the folder that holds the proxy's socket.
    proxy_folder: str | None
    control_token_hash: str
    # For an agent on TCP: gives a new key and its certificate, in PEM.
    issue_certificate: Callable[[], bytes]


@dataclass(frozen=True)
class Running:
    address: str


@dataclass(frozen=True)
class NotRunning:
    reason: str


class Description(NamedTuple):
    # What stands between the workload and the host.
    boundary: str
    on_stop: str


class Runtime(Protocol):
    """A backend. Every method may be repeated, and stop and deprovision accept a missing sandbox."""

    name: str
    isolations: tuple[Isolation, ...]
    # Its sandboxes are on the master's host: they can have its folders, and no other master can have them.
    local: bool
    # It has no images of its own, and is handed a stored one as a mount.
    mounts_images: bool
    # The user and group that a workload has in place of root's.
    root_stand_in: int
    # The attributes of a policy that it can enforce. A policy that demands any other is refused.
    enforces: frozenset[str]

    def objections(self, policy: Policy) -> dict[str, str]:
        """The attributes whose values it can't enforce here, each with the reason."""

    def describe(self, isolation: Isolation) -> Description: ...

    async def problem(self) -> str | None:
        """Why it can start no sandbox now."""

    async def provision(self, sandbox_id: str) -> None:
        """From now on `list_ids` has it, so nothing that is made for it can be lost."""

    async def start(self, spec: SandboxSpec) -> str:
        """The agent's address, once it is ready."""

    async def stop(self, sandbox_id: str) -> None:
        """Returns when none of the sandbox's processes is left."""

    async def deprovision(self, sandbox_id: str) -> None:
        """Stops the sandbox, and removes all that the backend has of it."""

    async def inspect(self, sandbox_id: str) -> Running | NotRunning:
        """Raises if it can't tell."""

    async def wait(self, sandbox_id: str) -> None:
        """Returns once the sandbox is not running."""

    async def list_ids(self) -> set[str]:
        """The sandboxes that bear this installation's label."""
