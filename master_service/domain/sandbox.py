"""A sandbox with its leases, and the one table of its states."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from master_service.domain.changes import Stage
from master_service.domain.policy import Home, OnExpiry, Policy, WorkspacePath
from sandward.wire.boot import USER_HOME, WORKSPACE
from sandward.wire.errors import Reason, Refusal

MAX_ACTIVE_LEASES = 1000
# Ended leases are kept for a while, so that their holders can be told what became of them.
_REMEMBERED_LEASES, _REMEMBERED_REQUESTERS = 16, 256


class State(IntEnum):
    PROVISIONING = 1
    PROVISIONED = 2
    STARTING = 3
    RUNNING = 4
    STOPPING = 5
    STOPPED = 6
    DELETING = 7
    DELETED = 8
    FAILED = 9
    PAUSED = 10


TRANSITIONS: dict[State, set[State]] = {
    State.PROVISIONING: {State.PROVISIONED, State.DELETING, State.FAILED},
    State.PROVISIONED: {State.STARTING, State.DELETING, State.FAILED},
    State.STARTING: {State.RUNNING, State.STOPPING, State.STOPPED, State.DELETING, State.FAILED},
    State.RUNNING: {State.PAUSED, State.STOPPING, State.DELETING, State.FAILED},
    State.PAUSED: {State.RUNNING, State.STOPPING, State.DELETING, State.FAILED},
    State.STOPPING: {State.STOPPED, State.DELETING, State.FAILED},
    State.STOPPED: {State.STARTING, State.DELETING, State.FAILED},
    State.DELETING: {State.DELETED},
    State.FAILED: {State.DELETED},
    State.DELETED: set(),
}


class Scope(IntEnum):
    READ = 1
    WRITE = 2
    EXECUTE = 3
    PORTS = 4


USUAL_SCOPES = frozenset((Scope.READ, Scope.WRITE, Scope.EXECUTE))


@dataclass(frozen=True)
class Lifetimes:
    """In seconds."""

    default_ttl: float = 15 * 60
    max_ttl: float = 24 * 3600
    max_lifetime: float = 7 * 24 * 3600

    def granted(self, ttl: float | None) -> float:
        return min(ttl or self.default_ttl, self.max_ttl)

    def cut_to(self, ttl: float | None) -> float | None:
        return self.max_ttl if ttl and ttl > self.max_ttl else None


@dataclass
class Lease:
    id: str
    key_id: str
    token_hash: str
    scopes: frozenset[Scope]
    ttl: float
    create_time: float
    expire_time: float
    request_id: str = ""
    revoked: bool = False
    # If set, the one file that it is for.
    path: str = ""
    requester: str = ""

    def is_active(self, now: float) -> bool:
        return not self.revoked and now < self.expire_time


@dataclass(frozen=True)
class Plan:
    """What a request for a sandbox comes to, once it has been admitted."""

    # The effective policy, in which the backend is always set.
    policy: Policy
    # The caller's folder with links resolved, or "" for one that is kept for the chat.
    workspace: str = ""
    # Each host path of the policy, and what it resolved to when it was checked.
    host_paths: Mapping[str, str] = field(default_factory=dict)
    # For a fork: what its files are made from, and the path at which its parent had them inside.
    seed: str | None = None
    parents_path: str | None = None
    # On a backend that runs stored images: the one that the policy's name stood for.
    image_key: str | None = None
    # The caller's, for each command.
    env: Mapping[str, str] | None = field(default=None, repr=False)

    @property
    def working_directory(self) -> str:
        """Where the workspace is inside. /workspace leads there too."""
        at_host_path = self.policy.workspace_path == WorkspacePath.HOST
        is_home = self.policy.home == Home.USER and not self.policy.writable_root
        return (at_host_path and (self.workspace or self.parents_path)) or (
            USER_HOME if is_home else WORKSPACE
        )

    @property
    def copied_host_paths(self) -> list[str]:
        return [self.host_paths[each] for each in self.policy.copy_on_write or ()]

    @property
    def writable_host_paths(self) -> list[str]:
        """The caller's own, which the workload writes directly."""
        workspace = [self.workspace] if self.workspace and not self.policy.staged else []
        return [*workspace, *(self.host_paths[each] for each in self.policy.read_write or ())]


class Placement(NamedTuple):
    """What a sandbox is made from. It doesn't name the chat, which a spare doesn't yet have."""

    id: str
    storage_id: str
    plan: Plan
    # The chat has had no files before, so no remote store has to be asked for them.
    is_new: bool = False

    @property
    def backend(self) -> str:
        return self.plan.policy.backend or ""


@dataclass(frozen=True)
class KeptFiles:
    """What a chat has between its sandboxes."""

    tenant: str
    chat_id: str
    storage_id: str
    # None while it has a live sandbox.
    idle_since: float | None
    # The workspace of its latest sandbox, if that was staged.
    staged_folder: str | None = None

    @property
    def stage(self) -> Stage | None:
        return None if self.staged_folder is None else Stage(self.storage_id, self.staged_folder)


@dataclass(frozen=True)
class Spare:
    """A sandbox that was started before its chat was known. Nothing has run in it."""

    id: str
    storage_id: str
    backend: str
    address: str = ""


@dataclass
class Sandbox:
    id: str
    tenant: str
    chat_id: str
    agent_id: str
    storage_id: str
    plan: Plan
    state: State
    create_time: float
    max_expire_time: float
    end_time: float | None = None
    # Why it ended or was stopped; or, while it runs, that its agent doesn't answer.
    reason: str = ""
    address: str = ""
    leases: list[Lease] = field(default_factory=list)
    # Its tickets keep it alive until then, lease or no lease.
    kept_until: float = 0
    # The replica that follows its agent.
    master_id: str = ""
    # The fingerprint of the signing key from which its tokens come.
    signer: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    # When its timeout passes; and if a lease's holder may wake it, the timeout that it then gets.
    deadline: float | None = None
    wake_seconds: float | None = None
    # All whom its leases have named. Past the limit, an empty name stands for the rest.
    requesters: list[str] = field(default_factory=list)
    # Counts changes to what the agent must know.
    grant_version: int = 0
    # Counts saves. A save from a stale copy is refused.
    version: int = 0

    @property
    def placement(self) -> Placement:
        return Placement(self.id, self.storage_id, self.plan)

    @property
    def live(self) -> bool:
        return self.state not in (State.DELETED, State.FAILED)

    @property
    def is_up(self) -> bool:
        """Whether its agent is."""
        return self.state in (State.RUNNING, State.PAUSED)

    @property
    def needs_no_lease(self) -> bool:
        at_rest = self.state in (State.PROVISIONED, State.STOPPED)
        return self.state == State.PAUSED or (
            at_rest and self.plan.policy.on_expiry in (OnExpiry.STOP, OnExpiry.PAUSE)
        )

    @property
    def due_time(self) -> float:
        """When it lapses, unless it is renewed or a ticket keeps it."""
        return (
            self.max_expire_time if self.needs_no_lease else min(self.expire_time, self.deadline or math.inf)
        )

    def is_dormant(self, now: float) -> bool:
        """Whether `on_expiry: stop` has left it for the chat's next call to start."""
        return self.needs_no_lease and not self.is_up and not self.is_leased(now)

    def is_leased(self, now: float) -> bool:
        return any(lease.is_active(now) for lease in self.leases)

    @property
    def expire_time(self) -> float:
        return max(
            (lease.expire_time for lease in self.leases if not lease.revoked), default=self.create_time
        )

    def move_to(self, state: State, now: float, reason: str = "") -> None:
        if state not in TRANSITIONS[self.state]:
            problem = f"the sandbox is {self.state.name.lower()}, and can't become {state.name.lower()}"
            raise Refusal(Reason.WRONG_STATE, f"{problem}: {self.reason}" if self.reason else problem)
        self.state = state
        # The reason for an end, or for a stop, is given when that begins.
        self.reason = reason or (self.reason if state in (State.STOPPED, State.DELETED) else "")
        if state in (State.PAUSED, State.STOPPED) and self.needs_no_lease:
            self.deadline = None
        if not self.is_up:
            self.address = ""
        if not self.live:
            self.end_time = self.end_time or now

    def lease(self, lease_id: str) -> Lease:
        for lease in self.leases:
            if lease.id == lease_id:
                return lease
        raise Refusal(Reason.LEASE_NOT_FOUND, f"the sandbox has no lease {lease_id!r}")

    def add_lease(self, lease: Lease) -> None:
        ended = [each for each in self.leases if not each.is_active(lease.create_time)]
        if len(self.leases) - len(ended) >= MAX_ACTIVE_LEASES:
            problem = f"the sandbox has {MAX_ACTIVE_LEASES} active leases, which is the limit"
            raise Refusal(Reason.TOO_MANY_LEASES, problem)
        forgotten = {each.id for each in ended[:-_REMEMBERED_LEASES]}
        lease.expire_time = min(lease.expire_time, self.max_expire_time)
        self.leases = [*(each for each in self.leases if each.id not in forgotten), lease]
        if lease.requester and lease.requester not in self.requesters:
            is_full = len(self.requesters) >= _REMEMBERED_REQUESTERS
            self.requesters = [*self.requesters[:_REMEMBERED_REQUESTERS], "" if is_full else lease.requester]
        self.grant_version += 1

    def renew(self, lease: Lease, ttl: float, now: float) -> None:
        if not lease.is_active(now):
            raise Refusal(
                Reason.LEASE_ENDED, f"the lease {'was revoked' if lease.revoked else 'has expired'}"
            )
        self.extend(lease, now + ttl)

    def extend(self, lease: Lease, until: float) -> None:
        lease.expire_time = max(lease.expire_time, min(until, self.max_expire_time))
        self.grant_version += 1

    def revoke(self, lease: Lease, now: float) -> None:
        lease.revoked = True
        lease.expire_time = min(lease.expire_time, now)  # So that lapse() can tell which lease ended last.
        self.grant_version += 1

    def lapse(self, now: float) -> str | None:
        """Why the sandbox should no longer live, if it shouldn't."""
        if now >= self.max_expire_time:
            return "it reached its maximum lifetime"
        if now < self.kept_until or self.needs_no_lease:
            return None
        if self.deadline and now >= self.deadline:
            return "its timeout passed"
        if self.is_leased(now):
            return None
        last = max(self.leases, key=lambda lease: lease.expire_time)
        return "its last lease was revoked" if last.revoked else "its last lease expired"
