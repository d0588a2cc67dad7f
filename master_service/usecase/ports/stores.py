"""What the master keeps in its database."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

from master_service.domain.activity import Interval
from master_service.domain.artifacts import Artifact
from master_service.domain.chats import Chat, Erasure
from master_service.domain.identity import Key, StoredSession
from master_service.domain.quotas import Quotas
from master_service.domain.sandbox import KeptFiles, Sandbox, Spare
from master_service.domain.tickets import AuditEntry, Cursor, Ticket

T = TypeVar("T")


class Replicas(Protocol):
    """The masters that share the database."""

    # Empty for a master that allows no other.
    own_id: str

    async def is_alive(self, master_id: str) -> bool: ...

    def holding(self, tenant: str, chat_id: str) -> AbstractAsyncContextManager[object]:
        """Keeps the others from changing the chat, until the body ends or this master dies."""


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

    async def add_session(self, session: StoredSession, most: int) -> None:
        """Its key keeps only the newest `most`."""

    async def session(self, token_hash: str) -> StoredSession | None: ...

    async def end_session(self, token_hash: str) -> StoredSession | None:
        """Gives it to one caller only."""


class ActivityStore(Protocol):
    async def intervals(self, tenant: str, since: float, length: float) -> list[Interval]: ...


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
        self, tenant: str, chat_id: str, *, after: int, size: int, kind: str = "", newest_first: bool = False
    ) -> tuple[list[AuditEntry], int]: ...
