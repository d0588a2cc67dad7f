"""Staged changes: who may stage a folder, and listing, applying and discarding what they changed."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from master_service.domain.changes import NO_NEW_COMMIT, Page, Proposal, Reversal, Selection, Stage
from master_service.domain.identity import Key
from master_service.domain.paths import overlap
from master_service.domain.policy import CommandMode
from master_service.domain.sandbox import KeptFiles, Plan, Sandbox, Scope, State
from master_service.domain.tickets import AuditEntry, ChangesSubject, Ticket, TicketState
from master_service.usecase.background import log_setback
from master_service.usecase.leases import Leases
from master_service.usecase.ports import Clock
from master_service.usecase.ports.files import Stages
from master_service.usecase.ports.stores import ChatStore, Ledger, LedgerTransaction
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
    leases: Leases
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
        self,
        caller: Key,
        chat_id: str,
        selection: Selection,
        *,
        after: str,
        size: int,
        diffs: bool,
        hashed: bool,
    ) -> Page:
        async def page(_: Sandbox | None) -> Page:
            if stage := (await self._kept(caller.tenant, chat_id)).stage:
                return await self.stages.page(
                    stage, selection, after=after, size=size, diffs=diffs, hashed=hashed
                )
            return Page([], False)

        return await self.supervisors.of(caller.tenant, chat_id).change(page)

    async def patch(self, caller: Key, chat_id: str, selection: Selection) -> AsyncGenerator[bytes, None]:
        stage = _required_stage(await self._kept(caller.tenant, chat_id))
        async with contextlib.aclosing(self.stages.patch(stage, selection)) as parts:
            # It is made whole before its first part, so a slow reader holds up nothing.
            yield await self.supervisors.of(caller.tenant, chat_id).change(lambda _: anext(parts))
            async for part in parts:
                yield part

    async def propose(
        self,
        caller: Key,
        chat_id: str,
        selection: Selection,
        describe: Callable[[Stage, Proposal], Mapping[str, Any]],
        requester: str = "",
        shown: Collection[str] = (),
    ) -> Ticket:
        """`describe` gives what the operator is shown. `shown` are the fingerprints that the caller saw."""
        of_branch = (
            await self._commits(caller, chat_id, selection.branch, requester) if selection.branch else None
        )

        async def propose(latest: Sandbox | None) -> Ticket:
            stage = _required_stage(await self._kept(caller.tenant, chat_id))
            proposal, now = of_branch or await self.stages.propose(stage, selection), self.clock()
            if shown:
                proposal.require_shown(shown)
            subject = ChangesSubject(describe(stage, proposal), selection, in_place=proposal.in_place)
            origin = (os.urandom(6).hex(), caller.tenant, chat_id, "", "", "")
            ticket = Ticket(*origin, proposal.digest, "", subject, now, now + self.ticket_ttl, 0)
            ticket.requesters = [requester] if requester else latest.requesters if latest else []

            def write(transaction: LedgerTransaction) -> Ticket:
                for pending in _pending(transaction, caller.tenant, chat_id):
                    if pending.digest == ticket.digest and (pending.requesters or not ticket.requesters):
                        return pending
                    transaction.save_ticket(
                        pending, pending.close(TicketState.CANCELLED, now, comment="a newer one replaced it")
                    )
                transaction.save_ticket(
                    ticket,
                    self._entry(
                        chat_id,
                        "proposed",
                        selection,
                        key=caller.name,
                        ticket=ticket.id,
                        requester=ticket.requester,
                    ),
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
            mounted = subject.in_place and latest is not None and latest.is_up
            if not mounted:
                if latest and latest.is_up:
                    await self._amend(ticket, subject := replace(subject, restart=latest.id))
                await _stop(supervisor, latest)
            try:
                left = await self._apply(ticket, subject.selection, mounted=mounted)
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
            entry = self._entry(ticket.chat_id, outcome, subject.selection, ticket=ticket.id, message=problem)
            return await self._amend(ticket, replace(subject, shown=shown), entry)

        return await supervisor.change(carry_out)

    async def discard(self, caller: Key, chat_id: str, selection: Selection, *, keep_running: bool) -> None:
        supervisor = self.supervisors.of(caller.tenant, chat_id)
        reversal = await self._revert_inside(caller, chat_id, selection)

        async def discard(latest: Sandbox | None) -> None:
            if (stage := (await self._kept(caller.tenant, chat_id)).stage) is None:
                return
            paths = await self.stages.to_discard(stage, selection)
            was_running = latest is not None and latest.is_up
            if paths is not None and not (reversal and await self.stages.confirm(stage, paths, reversal)):
                if was_running and keep_running:
                    raise Refusal(Reason.RESTART_NEEDED, "discarding these changes restarts the sandbox")
                await _stop(supervisor, latest)
                try:
                    await self.stages.discard(stage, paths)
                finally:
                    if latest and latest.live and was_running:
                        await _start_again(supervisor, latest)
            await self.ledger.write(caller.tenant, write)

        def write(transaction: LedgerTransaction) -> None:
            for pending in _pending(transaction, caller.tenant, chat_id):
                closing = pending.close(TicketState.CANCELLED, self.clock(), comment="changes were discarded")
                transaction.save_ticket(pending, closing)
            transaction.append(self._entry(chat_id, "discarded", selection, key=caller.name))

        await supervisor.change(discard)

    async def _apply(self, ticket: Ticket, selection: Selection, *, mounted: bool) -> list[str]:
        kept = await self._kept(ticket.tenant, ticket.chat_id)
        if (left := await self.stages.left_by(kept.storage_id, ticket.id)) is not None:
            return left
        return await self.stages.apply(
            _required_stage(kept), selection, ticket.digest, ticket.id, mounted=mounted
        )

    async def _revert_inside(self, caller: Key, chat_id: str, selection: Selection) -> Reversal | None:
        """Have a running sandbox discard them itself. None if that can't be done."""

        async def plan(latest: Sandbox | None) -> Reversal | None:
            stage = (await self._kept(caller.tenant, chat_id)).stage
            if not (stage and latest and latest.state == State.RUNNING and not latest.reason):
                return None
            paths = await self.stages.to_discard(stage, selection)
            reversal = None if paths is None else await self.stages.reversal(stage, paths)
            would_ask = reversal and reversal.argv and latest.plan.policy.commands == CommandMode.STRICT
            return None if would_ask else reversal

        with contextlib.suppress(Refusal):
            reversal = await self.supervisors.of(caller.tenant, chat_id).change(plan)
            if reversal and reversal.argv:
                async with self._running(
                    caller, chat_id, reversal.argv, reversal.stdin, may_wait=False
                ) as output:
                    async for _ in output:
                        pass
            return reversal
        return None

    async def _commits(self, caller: Key, chat_id: str, branch: str, requester: str) -> Proposal:
        stage = _required_stage(await self._kept(caller.tenant, chat_id))
        argv = await self.stages.bundle_command(stage, branch)
        self.supervisors.parts.volumes.room.require()
        try:
            async with self._running(
                caller, chat_id, argv, b"", may_wait=True, requester=requester
            ) as bundle:
                return await self.stages.propose_branch(stage, branch, bundle)
        except Refusal as refusal:
            if "empty bundle" in str(refusal):
                raise Refusal(Reason.CHANGES_NOT_FOUND, NO_NEW_COMMIT) from None
            raise

    @contextlib.asynccontextmanager
    async def _running(
        self, caller: Key, chat_id: str, argv: list[str], stdin: bytes, *, may_wait: bool, requester: str = ""
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        async with self.leases.borrowed(caller, chat_id, Scope.EXECUTE, requester) as grant:
            if (state := grant.sandbox.state) != State.RUNNING:
                raise Refusal(Reason.WRONG_STATE, f"the sandbox is {state.name.lower()}; start it first")
            output = self.supervisors.parts.agents.run(
                grant.sandbox, grant.token, argv, stdin, may_wait=may_wait
            )
            async with contextlib.aclosing(output):
                yield output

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

    async def _kept(self, tenant: str, chat_id: str) -> KeptFiles:
        if (kept := await self.chats.get(tenant, chat_id)) is None:
            raise Refusal(Reason.WORKSPACE_NOT_FOUND, f"no files are kept for chat {chat_id!r}")
        return kept

    def _entry(self, chat_id: str, outcome: str, selection: Selection, **facts: str) -> AuditEntry:
        lists = {"paths": selection.paths, "exclude": selection.exclude}
        details = {name: "\n".join(each)[:_MAX_PROBLEM_CHARACTERS] for name, each in lists.items()}
        details |= {"outcome": outcome, "branch": selection.branch, **facts}
        return AuditEntry(
            self.clock(), "changes", chat_id, "", details={k: v for k, v in details.items() if v}
        )


def _required_stage(kept: KeptFiles) -> Stage:
    if kept.stage:
        return kept.stage
    raise Refusal(Reason.CHANGES_NOT_FOUND, f"chat {kept.chat_id!r} has no staged changes")


async def _stop(supervisor: Supervisor, sandbox: Sandbox | None) -> None:
    """An overlay's layers must not change while it is mounted."""
    if sandbox and sandbox.live:
        await supervisor.reconcile(sandbox)
    if sandbox and sandbox.live:
        await supervisor.stop(sandbox)


async def _start_again(supervisor: Supervisor, sandbox: Sandbox) -> None:
    try:
        await supervisor.start(sandbox)
    except Refusal as refusal:  # The sandbox shows the reason.
        log_setback(logger, f"sandbox {sandbox.id} stays stopped", refusal)


def _pending(transaction: LedgerTransaction, tenant: str, chat_id: str) -> list[Ticket]:
    wanted = (tenant, chat_id, TicketState.PENDING)
    return [
        each for each in transaction.open_tickets("") if (each.tenant, each.chat_id, each.state) == wanted
    ]
