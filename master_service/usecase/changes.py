"""Staged changes: who may stage a folder, and listing, applying and discarding what they changed."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from master_service.domain.changes import Change, Proposal, Stage
from master_service.domain.identity import Key
from master_service.domain.paths import overlap
from master_service.domain.sandbox import KeptFiles, Plan, Sandbox
from master_service.domain.tickets import AuditEntry, ChangesSubject, Ticket, TicketState
from master_service.usecase.background import log_setback
from master_service.usecase.ports import ChatStore, Clock, Ledger, LedgerPage, Stages
from master_service.usecase.supervision.supervisor import Supervisor, Supervisors
from sandward.wire.errors import Reason, Refusal, field_refusal

_MAX_PROBLEM_CHARACTERS = 2000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Changes:
    chats: ChatStore
    stages: Stages
    ledger: Ledger
    supervisors: Supervisors
    clock: Clock
    ticket_ttl: float
    # The folders that are being claimed. Only a backend that one master owns can stage, so memory will do.
    _claims: dict[str, asyncio.Event] = field(default_factory=dict)

    @contextlib.asynccontextmanager
    async def claim(self, tenant: str, kept: KeptFiles | None, plan: Plan) -> AsyncIterator[None]:
        """Under the chat's lock, around the recording of its new sandbox."""
        wanted = plan.workspace if plan.policy.staged else None
        if kept and kept.staged_folder != wanted:
            if kept.stage and await self.stages.has_changes(kept.stage):
                problem = (
                    f"chat {kept.chat_id!r} has unapplied changes to {kept.staged_folder or 'its workspace'}"
                )
                raise Refusal(
                    Reason.CHANGES_PENDING, f"{problem}; stage that again, or apply or discard them"
                )
            await self.stages.discard(kept.stage or Stage(kept.storage_id, ""), ())
        async with self._alone_with(wanted) if wanted else contextlib.nullcontext():
            for other in await self.chats.staging(wanted) if wanted else ():
                if other.stage and other.storage_id != (kept and kept.storage_id):
                    if other.idle_since is None or await self.stages.has_changes(other.stage):
                        who = f"chat {other.chat_id!r}" if other.tenant == tenant else "another chat"
                        problem = f"{who} has it staged, until its sandbox ends with no changes left"
                        raise field_refusal("volume_host_path", problem, Reason.FOLDER_STAGED)
                    await self.chats.unstage(other)
            yield

    async def page(
        self, caller: Key, chat_id: str, paths: Sequence[str], *, after: str, size: int, diffs: bool
    ) -> tuple[list[Change], bool]:
        async def page(_: Sandbox | None) -> tuple[list[Change], bool]:
            stage = await self._stage(caller.tenant, chat_id)
            return (
                await self.stages.page(stage, paths, after=after, size=size, diffs=diffs)
                if stage
                else ([], False)
            )

        return await self.supervisors.of(caller.tenant, chat_id).change(page)

    async def propose(
        self,
        caller: Key,
        chat_id: str,
        paths: Sequence[str],
        describe: Callable[[Stage, Proposal], Mapping[str, Any]],
    ) -> Ticket:
        """`describe` gives what the operator is shown."""

        async def propose(_: Sandbox | None) -> Ticket:
            stage = await self._required_stage(caller.tenant, chat_id)
            proposal, now = await self.stages.propose(stage, paths), self.clock()
            subject = ChangesSubject(describe(stage, proposal), tuple(paths))
            origin = (os.urandom(6).hex(), caller.tenant, chat_id, "", "", "")
            ticket = Ticket(*origin, proposal.digest, "", subject, now, now + self.ticket_ttl, 0)

            def write(page: LedgerPage) -> Ticket:
                for pending in _pending(page, caller.tenant, chat_id):
                    if pending.digest == ticket.digest:
                        return pending
                    page.save_ticket(
                        pending, pending.close(TicketState.CANCELLED, now, comment="a newer one replaced it")
                    )
                page.save_ticket(
                    ticket, self._entry(chat_id, "proposed", paths, key=caller.name, ticket=ticket.id)
                )
                return ticket

            return await self.ledger.write(caller.tenant, write)

        return await self.supervisors.of(caller.tenant, chat_id).change(propose)

    async def carry_out(self, approved: Ticket) -> Ticket:
        """Until it has recorded the outcome, the ticket stays undelivered, and so comes here again."""

        supervisor = self.supervisors.of(approved.tenant, approved.chat_id)

        async def carry_out(latest: Sandbox | None) -> Ticket:
            ticket = await self.ledger.ticket(approved.id) or approved
            if not (ticket.undelivered and isinstance(subject := ticket.subject, ChangesSubject)):
                return ticket
            if latest and latest.is_up:
                await self._amend(ticket, subject := replace(subject, restart=latest.id))
            await _stop(supervisor, latest)
            try:
                stage = await self._required_stage(ticket.tenant, ticket.chat_id)
                left = await self.stages.apply(stage, subject.paths, ticket.digest, ticket.id)
                problem = f"{len(left)} were left in the stage: {'; '.join(left[:5])}" if left else ""
            except Refusal as refusal:
                if refusal.reason.code == "UNAVAILABLE" or refusal.reason == Reason.NO_SPACE:
                    raise
                problem = str(refusal)
            if latest and latest.live and subject.restart == latest.id:
                await _start_again(supervisor, latest)
            problem = problem.encode(errors="backslashreplace").decode()[:_MAX_PROBLEM_CHARACTERS]
            shown = {**subject.shown, "applied": not problem, "problem": problem}
            outcome = "failed" if problem else "applied"
            entry = self._entry(ticket.chat_id, outcome, subject.paths, ticket=ticket.id, message=problem)
            return await self._amend(ticket, replace(subject, shown=shown), entry)

        return await supervisor.change(carry_out)

    async def discard(self, caller: Key, chat_id: str, paths: Sequence[str]) -> None:
        supervisor = self.supervisors.of(caller.tenant, chat_id)

        async def discard(latest: Sandbox | None) -> None:
            if (stage := await self._stage(caller.tenant, chat_id)) is None:
                return
            was_running = latest is not None and latest.is_up
            await _stop(supervisor, latest)
            try:
                await self.stages.discard(stage, paths)
            finally:
                if latest and latest.live and was_running:
                    await _start_again(supervisor, latest)
            await self.ledger.write(caller.tenant, write)

        def write(page: LedgerPage) -> None:
            for pending in _pending(page, caller.tenant, chat_id):
                closing = pending.close(TicketState.CANCELLED, self.clock(), comment="changes were discarded")
                page.save_ticket(pending, closing)
            page.append(self._entry(chat_id, "discarded", paths, key=caller.name))

        await supervisor.change(discard)

    @contextlib.asynccontextmanager
    async def _alone_with(self, folder: str) -> AsyncIterator[None]:
        """Waits only for claims on an overlapping folder, as a claim may take long to read its files."""
        while rival := next((done for other, done in self._claims.items() if overlap(other, folder)), None):
            await rival.wait()
        self._claims[folder] = asyncio.Event()
        try:
            yield
        finally:
            self._claims.pop(folder).set()

    async def _amend(
        self, ticket: Ticket, subject: ChangesSubject, outcome: AuditEntry | None = None
    ) -> Ticket:
        def amend(latest: Ticket) -> AuditEntry | None:
            latest.subject, latest.undelivered = subject, outcome is None
            return outcome

        return await self.ledger.change_ticket(ticket.id, amend)

    async def _stage(self, tenant: str, chat_id: str) -> Stage | None:
        if (kept := await self.chats.get(tenant, chat_id)) is None:
            raise Refusal(Reason.WORKSPACE_NOT_FOUND, f"no files are kept for chat {chat_id!r}")
        return kept.stage

    async def _required_stage(self, tenant: str, chat_id: str) -> Stage:
        if stage := await self._stage(tenant, chat_id):
            return stage
        raise Refusal(Reason.CHANGES_NOT_FOUND, f"chat {chat_id!r} has no staged changes")

    def _entry(self, chat_id: str, outcome: str, paths: Sequence[str], **facts: str) -> AuditEntry:
        details = {"outcome": outcome, "paths": "\n".join(paths)[:_MAX_PROBLEM_CHARACTERS], **facts}
        return AuditEntry(
            self.clock(), "changes", chat_id, "", details={k: v for k, v in details.items() if v}
        )


async def _stop(supervisor: Supervisor, sandbox: Sandbox | None) -> None:
    """An overlay's layers must not change while it is mounted."""
    if sandbox and sandbox.live:
        await supervisor.settle(sandbox)
    if sandbox and sandbox.live:
        await supervisor.stop(sandbox)


async def _start_again(supervisor: Supervisor, sandbox: Sandbox) -> None:
    try:
        await supervisor.start(sandbox)
    except Refusal as refusal:  # The sandbox shows the reason.
        log_setback(logger, f"sandbox {sandbox.id} stays stopped", refusal)


def _pending(page: LedgerPage, tenant: str, chat_id: str) -> list[Ticket]:
    wanted = (tenant, chat_id, TicketState.PENDING)
    return [each for each in page.open_tickets("") if (each.tenant, each.chat_id, each.state) == wanted]
