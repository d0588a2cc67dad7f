"""What the sandbox use cases need from the world. Each reports its failures as a Refusal."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from master_service.domain.artifacts import Artifact
from master_service.domain.changes import Change, Page, Proposal, Reversal, Selection, Stage
from master_service.domain.chats import Chat, Erasure
from master_service.domain.identity import Key
from master_service.domain.policy import Isolation, Policy
from master_service.domain.quotas import Quotas
from master_service.domain.sandbox import KeptFiles, Placement, Plan, Sandbox, Spare
from master_service.domain.tickets import AgentEvent, AuditEntry, Cursor, EventBatch, Ticket
from sandward.wire.accounts import Account

if TYPE_CHECKING:  # `sandward run` would wait for it.
    from sandward.wire.checkpoints.records import Record

T = TypeVar("T")

# Seconds since the epoch.
Clock: TypeAlias = Callable[[], float]
SandboxEvent: TypeAlias = Literal["created", "reused", "conflicting", "deleted", "expired", "failed"]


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


class Replicas(Protocol):
    """The masters that share the database."""

    # Empty for a master that allows no other.
    own_id: str

    async def is_alive(self, master_id: str) -> bool: ...

    def holding(self, tenant: str, chat_id: str) -> AbstractAsyncContextManager[object]:
        """Keeps the others from changing the chat, until the body ends or this master dies."""


class AgentLink(Protocol):
    def issue_certificate(self, sandbox_id: str) -> bytes: ...

    async def sync(self, sandbox: Sandbox, address: str) -> None:
        """Returns when the agent has the sandbox's leases. Raises AGENT_UNREACHABLE if a retry may work."""

    async def ping(self, sandbox_id: str, address: str) -> None:
        """Raises AGENT_UNREACHABLE unless the agent answers."""

    async def require(self, sandbox: Sandbox, ability: str) -> None:
        """AGENT_OUTDATED unless its agent can do that."""

    def run(
        self, sandbox: Sandbox, lease_token: str, argv: list[str], stdin: bytes, *, may_wait: bool
    ) -> AsyncGenerator[bytes, None]:
        """A command's stdout. Refuses if it fails, or if it is held and may not wait."""

    def read_file(self, sandbox: Sandbox, lease_token: str, path: str) -> AsyncGenerator[bytes, None]: ...

    async def disk_usage(self, sandbox_id: str, address: str) -> int: ...

    async def await_entrypoint(self, sandbox: Sandbox, address: str) -> None:
        """Returns when the entrypoint's port answers, or at once if the policy names none."""

    async def pull(
        self, sandbox_id: str, address: str, cursor: Cursor, *, wait: bool = False, seal: bool = False
    ) -> EventBatch: ...

    async def decide(self, ticket: Ticket, address: str) -> None:
        """Returns when the agent has the ticket's signed decision."""

    async def disconnect(self, sandbox_id: str) -> None: ...


class Egress(Protocol):
    """Each sandbox's proxy, and what it has refused or asked, which is kept until it has been stored."""

    async def start(self, sandbox_id: str, policy: Policy) -> str | None:
        """The folder that holds its socket, or None for a policy that needs no proxy."""

    def revive(self, sandbox_id: str) -> None:
        """For a sandbox that runs: if its proxy has died, start another."""

    async def stop(self, sandbox_id: str) -> None: ...

    async def remove(self, sandbox_id: str) -> None: ...

    def events(self, sandbox_id: str) -> list[AgentEvent]:
        """What it has refused, and the tickets that it has opened. Oldest first."""

    def forget(self, sandbox_id: str, events: list[AgentEvent]) -> None: ...

    def decide(self, ticket: Ticket) -> None:
        """For a ticket that the proxy opened."""


class Stages(Protocol):
    """The changes that chats have made in staged workspaces. No paths means all of them."""

    async def has_changes(self, stage: Stage) -> bool: ...

    async def page(self, stage: Stage, selection: Selection, *, after: str, size: int, diffs: bool) -> Page:
        """Those past a path."""

    def patch(self, stage: Stage, selection: Selection) -> AsyncGenerator[bytes, None]: ...

    async def propose(self, stage: Stage, selection: Selection) -> Proposal:
        """CHANGE_CONFLICT if the host has changed one of them too."""

    async def bundle_command(self, stage: Stage, branch: str) -> list[str]:
        """What has the sandbox print a bundle of its commits. Refuses a branch that can't be made."""

    async def propose_branch(self, stage: Stage, branch: str, bundle: AsyncIterator[bytes]) -> Proposal: ...

    async def apply(
        self, stage: Stage, selection: Selection, digest: str, ticket_id: str, *, mounted: bool
    ) -> list[str]:
        """`mounted` only for a proposal that is `in_place`. Gives the paths that it had to leave.

        A repeat finishes the first.
        """

    async def to_discard(self, stage: Stage, selection: Selection) -> list[str] | None:
        """The paths to give the methods below. None if there is nothing to discard."""

    async def reversal(self, stage: Stage, paths: Sequence[str]) -> Reversal | None:
        """None if a running sandbox can't discard them."""

    async def confirm(self, stage: Stage, paths: Sequence[str], reversal: Reversal) -> bool:
        """Whether the sandbox has indeed discarded them."""

    async def discard(self, stage: Stage, paths: Sequence[str]) -> None:
        """With no sandbox running."""


class CheckpointSite(NamedTuple):
    """Where a chat's checkpoints are to be reached."""

    storage_id: str
    in_pod: bool = False
    # While it has an agent: that sandbox's id and address.
    agent: tuple[str, str] | None = None


class Checkpoint(NamedTuple):
    record: "Record"
    held: bool = False


class History(Protocol):
    """Chats' checkpoints. A checkpoint is given by its id or its name."""

    async def take(
        self, site: CheckpointSite, name: str = "", request_id: str = "", *, if_changed: bool = False
    ) -> "Record":
        """Through its agent. With a remote store, a pod's is there when this returns."""

    async def undo(
        self, site: CheckpointSite, to: str, request_id: str, requester: str
    ) -> tuple["Record", "Record"]:
        """Through its agent. Gives the checkpoints from before and after."""

    async def all_of(self, site: CheckpointSite) -> list[Checkpoint]: ...

    async def diff(
        self, site: CheckpointSite, checkpoint: str, base: str, *, skip: int, size: int, diffs: bool
    ) -> tuple[list[Change], bool]:
        """And whether there are more."""

    async def delete(self, site: CheckpointSite, checkpoint: str, *, even_if_held: bool) -> None: ...

    def seed(
        self, site: CheckpointSite, checkpoint: str, owner: int | None
    ) -> AbstractAsyncContextManager[str]:
        """What a fork's plan names, kept while the body runs. `owner` stands in for root; a pod has none."""

    async def save(self, site: CheckpointSite, *, last: bool) -> None:
        """With a remote store, as its agent ends: take the checkpoint that can stand for its files."""

    async def upload(self, site: CheckpointSite) -> None:
        """Bring the remote store's copy up to date."""

    async def not_uploaded(self) -> list[str]:
        """The chats on this disk whose remote copy may be out of date."""

    async def offloadable(self) -> set[str]:
        """The chats on this disk whose files are all in their newest checkpoint."""

    async def offload(self, storage_id: str) -> None:
        """With no agent running: free its room on this disk, once the remote store has all."""


class ArtifactBytes(Protocol):
    async def write(
        self, artifact_id: str, parts: AsyncGenerator[bytes, None], *, shared: bool
    ) -> tuple[int, str]:
        """Its size and digest. If `shared` among replicas, a remote store must have it first."""

    def read(self, artifact: Artifact) -> AsyncGenerator[bytes, None]: ...

    async def remove(self, artifact_id: str) -> None: ...

    async def upload(self) -> None:
        """Move to the remote store those that were written while it was away."""


class ArtifactStore(Protocol):
    """One with no digest is still being written, and only `unfinished` gives it."""

    async def add(self, artifact: Artifact) -> None: ...

    async def finish(self, artifact: Artifact) -> None: ...

    async def remove(self, artifact_id: str) -> None: ...

    async def get(self, artifact_id: str) -> Artifact | None: ...

    async def by_request(self, tenant: str, request_id: str) -> Artifact | None: ...

    async def page(
        self, tenant: str, chat_id: str, *, after: int, size: int
    ) -> tuple[list[Artifact], int]: ...

    async def unfinished(self, before: float) -> list[str]: ...


class Telemetry(Protocol):
    def sandbox_event(self, event: SandboxEvent, sandbox: Sandbox) -> None: ...

    def agent_event(self, event: AgentEvent, sandbox: Sandbox) -> None: ...


class Shortage(NamedTuple):
    """How many bytes of the master's disk have gone since a time."""

    lost: int
    since: float


class Writes(NamedTuple):
    """The room that a sandbox's files take on the master's disk, by what it has lately done to them."""

    made: int
    # A large file that is older counts whole, though it may only have been touched.
    touched: int


class Room(Protocol):
    """The free space on the master's disk, and the reserve that the master keeps there."""

    def require(self) -> None:
        """NO_SPACE if there is too little for another sandbox."""

    def make_way(self) -> None:
        """On a full disk, free enough of the reserve to record the end of something."""

    def share_reserve(self, share: float) -> None:
        """Spend the reserve, but for its last part, until that share of its size is free."""

    def next_growth(self) -> Callable[[int], Awaitable[object]]:
        """What waits until that many bytes have been taken since this call, by anyone."""

    async def shortage(self) -> Shortage:
        """Returns when the disk is about to be full, and every few seconds while it is."""


class Volumes(Protocol):
    """The one home of a chat's files."""

    @property
    def stages(self) -> Stages: ...

    @property
    def room(self) -> Room: ...

    @property
    def history(self) -> History: ...

    @property
    def artifacts(self) -> ArtifactBytes: ...

    async def provision(self, placement: Placement) -> None: ...

    async def mounts(self, placement: Placement, runtime: Runtime) -> Mounts:
        """Readies them for a start, while the chat has no running sandbox."""

    async def fill(self, placement: Placement, mounts: Mounts, address: str) -> None:
        """Hands a new agent the files that the master could not put in place itself."""

    async def size(self, storage_id: str) -> int | None:
        """Of what Sandward keeps, if it can tell."""

    async def usage(self, placement: Placement) -> int | None:
        """What counts against `limits.disk`, or None where only its agent can see the files."""

    async def footprint(self, placement: Placement) -> int:
        """All that it can write on the master's disk."""

    async def writes_since(self, placement: Placement, time: float) -> Writes: ...

    async def discard(self, storage_id: str) -> None:
        """At once, and whole. The space comes back with `purge`."""

    async def purge(self, storage_id: str = "") -> None:
        """What was discarded of one chat, or of all."""

    async def purge_remote(self) -> None:
        """What was discarded, from the remote store. If that is away, a later call does it."""


class ChatStore(Protocol):
    async def get(self, tenant: str, chat_id: str) -> KeptFiles | None: ...

    async def page(self, tenant: str, *, after: str, size: int) -> list[KeptFiles]:
        """In the order of their storage ids."""

    async def idle_since(self, time: float) -> list[KeptFiles]: ...

    async def staging(self, folder: str) -> list[KeptFiles]:
        """The chats that last staged that folder, or one above or below it."""

    async def unstage(self, kept: KeptFiles) -> None:
        """Unless it has had a sandbox since it was read."""

    async def remove(self, storage_id: str) -> None: ...


class ChatDirectory(Protocol):
    """An unknown chat gives None. A change raises CHAT_BEING_ERASED during an erasure."""

    async def get(self, tenant: str, chat_id: str) -> Chat | None: ...

    async def page(
        self, tenant: str, labels: Mapping[str, str], *, after: str, size: int
    ) -> tuple[list[Chat], str]:
        """Chats past an id that have those labels, and the id to go on from: empty at the end."""

    async def describe(
        self, tenant: str, chat_id: str, title: str | None, labels: Mapping[str, str] | None
    ) -> Chat | None:
        """What is None stays."""

    async def reset(self, tenant: str, chat_id: str, now: float) -> Chat | None: ...


class ErasureStore(Protocol):
    async def begin(self, erasure: Erasure) -> Erasure:
        """Stores it, or gives the one of that chat that is under way."""

    async def get(self, erasure_id: str) -> Erasure: ...

    async def unfinished(self) -> list[Erasure]: ...

    async def recorded(self, tenant: str, *, after: int, size: int) -> list[Erasure]:
        """Those that the audit log has past a sequence number."""

    async def has_audit_records(self, tenant: str, chat_id: str) -> bool:
        """Any that an erasure would empty."""

    async def artifact_ids(self, erasure: Erasure) -> list[str]:
        """Unfinished ones too."""

    async def remove_rows(self, erasure: Erasure) -> None:
        """The chat's sandboxes, leases and settings, and the words of its earlier audit records."""

    async def finish(self, erasure: Erasure) -> None:
        """First clears the database's files of what was deleted, where it can."""


class HostPaths(Protocol):
    def resolve(self, path: str) -> str: ...

    def problem(self, resolved: str, *, folder: bool) -> str | None:
        """Why the path can't be mounted. Without `folder`, a regular file will do too."""


class SandboxStore(Protocol):
    async def check(self, sandbox: Sandbox, quotas: Quotas) -> None:
        """QUOTA_EXCEEDED if adding it now would pass one."""

    async def add(self, sandbox: Sandbox, quotas: Quotas) -> None:
        """Within the quotas, and with the chat's storage. CONCURRENT_CHANGE if the chat has a live one."""

    async def save(self, sandbox: Sandbox) -> None:
        """CONCURRENT_CHANGE if it was saved since this copy was read."""

    async def get(self, sandbox_id: str) -> Sandbox | None: ...

    async def latest(self, tenant: str, chat_id: str) -> Sandbox | None: ...

    async def page(
        self, tenant: str, labels: Mapping[str, str], *, ended: bool, after: int, size: int
    ) -> tuple[list[Sandbox], int]:
        """Sandboxes past a position that have those labels, and the position to go on from: 0 at the end."""

    async def versions(self, tenant: str, after: int | None) -> tuple[dict[str, int], int]:
        """By id: of the live sandboxes, and of those past a position. And the newest one's position."""

    async def requested_as(self, request_id: str, sandbox_id: str, now: float) -> list[tuple[str, str, str]]:
        """The sandbox, id and key of each active lease with that request_id; in one sandbox, if given."""

    async def live(self) -> list[Sandbox]: ...

    async def live_ids(self) -> set[str]: ...

    async def leased_by(self, key_id: str) -> list[Sandbox]:
        """The live sandboxes that have a lease of that key's, ended or not."""

    async def due(self, now: float) -> list[Sandbox]:
        """The live sandboxes that nothing keeps alive, or that have a lease whose key was revoked."""


class SpareStore(Protocol):
    """Adding a sandbox removes the spare that has its id, in the same transaction."""

    async def add(self, spare: Spare) -> None: ...

    async def remove(self, spare_id: str) -> None: ...

    async def ids(self) -> set[str]: ...

    async def abandoned(self) -> list[Spare]:
        """Those of masters that are gone."""


class KeyStore(Protocol):
    async def add(self, key: Key) -> None:
        """KEY_EXISTS if the tenant has an active key of that name."""

    async def install(self, key: Key) -> None:
        """Make this token the tenant's key of that name, and revoke the one that was."""

    async def revoke(self, key_id: str, now: float) -> None: ...

    async def get(self, key_id: str) -> Key | None: ...

    async def by_token_hash(self, token_hash: str) -> Key | None: ...

    async def revoked_among(self, key_ids: set[str]) -> set[str]: ...

    async def page(self, tenant: str, *, revoked: bool, after: int, size: int) -> tuple[list[Key], int]: ...


class LedgerTransaction(Protocol):
    """One transaction on a tenant's tickets and audit log."""

    def append(self, entry: AuditEntry) -> None: ...

    def ticket(self, ticket_id: str) -> Ticket | None: ...

    def open_tickets(self, sandbox_id: str) -> list[Ticket]:
        """Those that are pending, or whose decision is undelivered."""

    def save_ticket(self, ticket: Ticket, entry: AuditEntry | None) -> None:
        """A change that watchers should see comes with its audit entry."""

    def lease_requester(self, sandbox_id: str, lease_id: str) -> str: ...

    def sandbox_requesters(self, sandbox_id: str) -> list[str]: ...

    def record_erasure(self, erasure: Erasure, now: float, most_ids: int) -> None:
        """Empties the chat's tickets, appends the erasure's record, and notes both in the erasure."""

    def cursor(self, sandbox_id: str) -> Cursor: ...

    def set_cursor(self, sandbox_id: str, cursor: Cursor) -> None: ...


class Ledger(Protocol):
    async def write(self, tenant: str, change: Callable[[LedgerTransaction], T]) -> T: ...

    async def change_ticket(
        self, ticket_id: str, change: Callable[[Ticket], AuditEntry | None]
    ) -> Ticket: ...

    def next_change(self) -> Callable[[], Awaitable[object]]:
        """What waits for a ticket to change after this call."""

    async def head(self, tenant: str) -> int:
        """The sequence number of the latest audit record."""

    async def ticket(self, ticket_id: str) -> Ticket | None: ...

    async def changed_tickets(self, tenant: str, after: int, *, closed_after: int) -> list[Ticket]:
        """The next few by revision. Closed ones are left out up to `closed_after`."""

    async def due_tickets(self, now: float) -> list[Ticket]:
        """Those past their expiry, and those whose decision is undelivered."""

    async def remembered_tickets(self, sandbox_id: str) -> list[Ticket]: ...

    async def ticket_page(
        self, tenant: str, chat_id: str, *, closed: bool, after: int, size: int
    ) -> tuple[list[Ticket], int]: ...

    async def audit_page(
        self, tenant: str, chat_id: str, *, after: int, size: int
    ) -> tuple[list[AuditEntry], int]: ...
