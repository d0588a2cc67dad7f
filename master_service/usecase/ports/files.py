"""A chat's files: their stage, their checkpoints, their artifacts, and the room that they take."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol

from master_service.domain.artifacts import Artifact
from master_service.domain.changes import Change, Page, Proposal, Reversal, Selection, Stage
from master_service.domain.sandbox import Placement
from master_service.usecase.ports.runtime import Mounts, Runtime

if TYPE_CHECKING:  # `sandward run` would wait for it.
    from sandward.wire.checkpoints.records import Record


class Stages(Protocol):
    """The changes that chats have made in staged workspaces. No paths means all of them."""

    async def has_changes(self, stage: Stage) -> bool: ...

    async def page(
        self, stage: Stage, selection: Selection, *, after: str, size: int, diffs: bool, hashed: bool = False
    ) -> Page:
        """Those past a path. Only `hashed` ones have true fingerprints."""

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

    async def left_by(self, storage_id: str, ticket_id: str) -> list[str] | None:
        """What `apply` gave, even if the stage has gone since. None unless it has ended."""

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
        self, site: CheckpointSite, to: str, request_id: str, key_name: str, lease_id: str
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


class HostPaths(Protocol):
    def resolve(self, path: str) -> str: ...

    def problem(self, resolved: str, *, folder: bool) -> str | None:
        """Why the path can't be mounted. Without `folder`, a regular file will do too."""
