"""Taking, reading, deleting and restoring a chat's checkpoints.

While a chat has an agent, that does the work, outside the chat's lock: it may take long, and a lease must
still be renewed meanwhile.
"""

from contextlib import nullcontext
from dataclasses import dataclass

from master_service.domain.changes import Change
from master_service.domain.identity import Key
from master_service.domain.roles import Permission
from master_service.domain.sandbox import Sandbox, Scope
from master_service.domain.tickets import AuditEntry
from master_service.usecase.leases import Leases, require_live
from master_service.usecase.ports.files import Checkpoint, CheckpointSite, History
from master_service.usecase.ports.stores import ChatStore, Ledger
from master_service.usecase.supervision.supervisor import Supervisors
from sandward.wire.errors import Reason, Refusal


@dataclass(frozen=True)
class Checkpoints:
    chats: ChatStore
    ledger: Ledger
    supervisors: Supervisors
    leases: Leases

    @property
    def history(self) -> History:
        return self.supervisors.parts.volumes.history

    async def create(self, caller: Key, chat_id: str, name: str, request_id: str) -> Checkpoint:
        sandbox = await self.awake(caller, chat_id)
        record = await self.history.take(self.supervisors.parts.backends.site(sandbox), name, request_id)
        await self.audit(caller, chat_id, "checkpoint", outcome="taken", checkpoint=record.id, name=name)
        return Checkpoint(record)

    async def undo(
        self, caller: Key, chat_id: str, to: str, request_id: str, requester: str
    ) -> tuple[Checkpoint, Checkpoint]:
        """The sandbox agent does it as an action, which passes the gate and leaves the audit records."""
        site = self.supervisors.parts.backends.site(await self.awake(caller, chat_id))
        # An action's requester is its lease's.
        named = self.leases.borrowed(caller, chat_id, Scope.WRITE, requester) if requester else nullcontext()
        async with named as grant:
            lease_id = grant.lease.id if grant else ""
            before, after = await self.history.undo(site, to, request_id, caller.name, lease_id)
        return Checkpoint(before), Checkpoint(after)

    async def all_of(self, caller: Key, chat_id: str) -> list[Checkpoint]:
        return await self.history.all_of(await self.site(caller.tenant, chat_id))

    async def diff(
        self, caller: Key, chat_id: str, checkpoint: str, base: str, *, skip: int, size: int, diffs: bool
    ) -> tuple[list[Change], bool]:
        site = await self.site(caller.tenant, chat_id)
        return await self.history.diff(site, checkpoint, base, skip=skip, size=size, diffs=diffs)

    async def delete(self, caller: Key, chat_id: str, checkpoint: str) -> None:
        supervisor = self.supervisors.of(caller.tenant, chat_id)

        async def delete(latest: Sandbox | None) -> None:
            if latest:
                await supervisor.reconcile(latest)  # So that a store has one writer.
            site = await self.site(caller.tenant, chat_id)
            await self.history.delete(site, checkpoint, even_if_held=caller.may(Permission.DECIDE))
            await self.audit(caller, chat_id, "checkpoint", outcome="deleted", checkpoint=checkpoint)

        await supervisor.change(delete)

    async def awake(self, caller: Key, chat_id: str) -> Sandbox:
        """The chat's live sandbox, started if it was stopped. A paused one stays paused."""
        supervisor = self.supervisors.of(caller.tenant, chat_id)

        async def awake(latest: Sandbox | None) -> Sandbox:
            await supervisor.reconcile(sandbox := require_live(latest, chat_id))
            if not require_live(sandbox, chat_id).is_up:
                await self.leases.wake(supervisor, sandbox, caller)
            return sandbox

        latest = await self.supervisors.parts.store.latest(caller.tenant, chat_id)
        return latest if latest and latest.is_up else await supervisor.change(awake)

    async def site(self, tenant: str, chat_id: str) -> CheckpointSite:
        parts = self.supervisors.parts
        if (kept := await self.chats.get(tenant, chat_id)) is None:
            raise Refusal(Reason.WORKSPACE_NOT_FOUND, f"no files are kept for chat {chat_id!r}")
        latest = await parts.store.latest(tenant, chat_id)
        return parts.backends.site(latest) if latest else CheckpointSite(kept.storage_id)

    async def audit(self, caller: Key, chat_id: str, kind: str, **facts: str) -> None:
        details = {"key": caller.name} | {name: value for name, value in facts.items() if value}
        entry = AuditEntry(self.supervisors.parts.clock(), kind, chat_id, "", details=details)
        await self.ledger.write(caller.tenant, lambda transaction: transaction.append(entry))
