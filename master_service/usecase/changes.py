"""Staged changes: who may stage a folder, and listing, applying and discarding what they changed."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from master_service.domain.changes import Change, Proposal, Stage
from master_service.domain.identity import Key
from master_service.domain.sandbox import KeptFiles, Plan, Sandbox, State
from master_service.domain.tickets import AuditEntry, Ticket, TicketState
from master_service.usecase.lifecycle import Lifecycle, log_unfinished
from master_service.usecase.ports import ChatStore, Clock, Ledger, LedgerPage, Stages
from sandward.wire.errors import Reason, Refusal, field_refusal

_MAX_PROBLEM_CHARACTERS = 2000


@dataclass(frozen=True)
class Changes:
    chats: ChatStore
    stages: Stages
    ledger: Ledger
    lifecycle: Lifecycle
    clock: Clock
    ticket_ttl: float
    # Only a backend that one master owns can stage, so a lock in memory will do.
    _claiming: asyncio.Lock = field(default_factory=asyncio.Lock)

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
        async with self._claiming if wanted else contextlib.nullcontext():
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

        return await self.lifecycle.change(caller.tenant, chat_id, page)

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
            subject = {"changes": describe(stage, proposal), "paths": list(paths)}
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

        return await self.lifecycle.change(caller.tenant, chat_id, propose)

    async def carry_out(self, approved: Ticket) -> Ticket:
        """Until it has recorded the outcome, the ticket stays undelivered, and so comes here again."""

        async def carry_out(latest: Sandbox | None) -> Ticket:
            ticket = await self.ledger.ticket(approved.id) or approved
            if not ticket.undelivered:
                return ticket
            if latest and latest.state == State.RUNNING:
                ticket = await self._amend(ticket, {"restart": latest.id})
            await self._pause(latest)
            try:
                stage = await self._required_stage(ticket.tenant, ticket.chat_id)
                left = await self.stages.apply(stage, ticket.subject["paths"], ticket.digest, ticket.id)
                problem = f"{len(left)} were left in the stage: {'; '.join(left[:5])}" if left else ""
            except Refusal as refusal:
                if refusal.reason.code == "UNAVAILABLE" or refusal.reason == Reason.NO_SPACE:
                    raise
                problem = str(refusal)
            if latest and latest.live and ticket.subject.get("restart") == latest.id:
                await self._resume(latest)
            problem = problem.encode(errors="backslashreplace").decode()[:_MAX_PROBLEM_CHARACTERS]
            shown = {**ticket.subject["changes"], "applied": not problem, "problem": problem}
            outcome = "failed" if problem else "applied"
            entry = self._entry(
                ticket.chat_id, outcome, ticket.subject["paths"], ticket=ticket.id, message=problem
            )
            return await self._amend(ticket, {"changes": shown}, entry)

        return await self.lifecycle.change(approved.tenant, approved.chat_id, carry_out)

    async def discard(self, caller: Key, chat_id: str, paths: Sequence[str]) -> None:
        async def discard(latest: Sandbox | None) -> None:
            if (stage := await self._stage(caller.tenant, chat_id)) is None:
                return
            was_running = latest is not None and latest.state == State.RUNNING
            await self._pause(latest)
            try:
                await self.stages.discard(stage, paths)
            finally:
                if latest and latest.live and was_running:
                    await self._resume(latest)
            await self.ledger.write(caller.tenant, write)

        def write(page: LedgerPage) -> None:
            for pending in _pending(page, caller.tenant, chat_id):
                closing = pending.close(TicketState.CANCELLED, self.clock(), comment="changes were discarded")
                page.save_ticket(pending, closing)
            page.append(self._entry(chat_id, "discarded", paths, key=caller.name))

        await self.lifecycle.change(caller.tenant, chat_id, discard)

    async def _pause(self, sandbox: Sandbox | None) -> None:
        """An overlay's layers must not change while it is mounted."""
        if sandbox and sandbox.live:
            await self.lifecycle.settle(sandbox)
        if sandbox and sandbox.live:
            await self.lifecycle.stop(sandbox)

    async def _resume(self, sandbox: Sandbox) -> None:
        try:
            await self.lifecycle.start(sandbox)
        except Refusal as refusal:  # The sandbox shows the reason.
            log_unfinished(sandbox, refusal)

    async def _amend(
        self, ticket: Ticket, facts: Mapping[str, Any], outcome: AuditEntry | None = None
    ) -> Ticket:
        def amend(latest: Ticket) -> AuditEntry | None:
            latest.subject, latest.undelivered = {**latest.subject, **facts}, outcome is None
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


def _pending(page: LedgerPage, tenant: str, chat_id: str) -> list[Ticket]:
    wanted = (tenant, chat_id, TicketState.PENDING)
    return [each for each in page.open_tickets("") if (each.tenant, each.chat_id, each.state) == wanted]
