"""Takes tickets and audit records from each running agent and its proxy, and stores each exactly once."""

import asyncio
import contextlib
import dataclasses
import logging

from master_service.domain.sandbox import Sandbox
from master_service.domain.tickets import (
    RETURN_SECONDS,
    ActionSubject,
    AgentEvent,
    AuditEntry,
    Cursor,
    Ticket,
    TicketState,
)
from master_service.usecase.ports import Clock, Telemetry
from master_service.usecase.ports.agents import AgentLink, Egress
from master_service.usecase.ports.stores import Ledger, LedgerTransaction
from sandward.wire.boot import STOPPED
from sandward.wire.errors import Refusal

_RETRY_SECONDS, _ASKING_SECONDS = 1, 0.25
_STOPPED = "its sandbox stopped"
# An agent's buffer is a few batches; one that claims more is not believed.
_MAX_BATCHES_AT_ONCE = 64

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class EventCollector:
    _ledger: Ledger
    _agents: AgentLink
    _proxies: Egress
    _clock: Clock
    _ticket_ttl: float
    _telemetry: Telemetry

    async def resend_remembered(self, sandbox: Sandbox, address: str) -> None:
        """Give a restarted agent the rules that were approved for the sandbox's life."""
        remembered = await self._ledger.remembered_tickets(sandbox.id)
        if tickets := [each for each in remembered if isinstance(each.subject, ActionSubject)]:
            boot_id = (await self._agents.pull(sandbox.id, address, Cursor())).boot_id
            for ticket in tickets:
                await self._agents.decide(dataclasses.replace(ticket, boot_id=boot_id), address)

    async def catch_up(self, sandbox: Sandbox, address: str, *, seal: bool = False) -> bool:
        """Store all that the agent has now. Whether that worked. With `seal`, its actions end."""
        cursor = Cursor()
        try:
            for _ in range(_MAX_BATCHES_AT_ONCE):
                cursor, more = await self._take(sandbox, address, cursor, seal=seal)
                if not more:
                    return True
        except Refusal as refusal:
            logger.warning("sandbox %s: its last records could not be had: %s", sandbox.id, refusal)
        return False

    async def record_end(self, sandbox: Sandbox, reason: str, *, complete: bool) -> None:
        """Unless the agent's records are `complete`, the log says that some may be lost."""
        await self._take_from_proxy(sandbox)
        now = self._clock()

        def write(transaction: LedgerTransaction) -> None:
            for ticket in transaction.open_tickets(sandbox.id):
                closing = _cancel(ticket, now, _STOPPED)
                ticket.undelivered = False
                transaction.save_ticket(ticket, closing)
            transaction.append(
                AuditEntry(
                    now,
                    "stop" if complete else "gap",
                    sandbox.chat_id,
                    sandbox.id,
                    details={"reason": reason},
                )
            )

        await self._ledger.write(sandbox.tenant, write)

    async def follow_proxy(self, sandbox: Sandbox) -> None:
        """Until cancelled."""
        while True:
            await asyncio.sleep(_ASKING_SECONDS if sandbox.plan.policy.proxy_asks else _RETRY_SECONDS)
            with contextlib.suppress(Refusal, OSError):
                await self._take_from_proxy(sandbox)

    async def _take_from_proxy(self, sandbox: Sandbox) -> None:
        def write(transaction: LedgerTransaction) -> None:
            stored = transaction.cursor(source).sequence
            for each in events:
                if each.sequence > stored:
                    # A proxy's decisions are for its sandbox, as they must serve the next proxy too.
                    self._store(transaction, sandbox, sandbox.id, each)
            transaction.set_cursor(source, Cursor("", max(stored, events[-1].sequence)))

        source = f"{sandbox.id}/proxy"
        if events := self._proxies.events(sandbox.id):
            await self._ledger.write(sandbox.tenant, write)
            self._proxies.forget(sandbox.id, events)

    async def follow_agent(self, sandbox: Sandbox, address: str) -> None:
        """Until cancelled."""
        cursor = Cursor()
        while True:
            try:
                cursor, _ = await self._take(sandbox, address, cursor, wait=True)
            except Exception as error:
                if not isinstance(error, Refusal):
                    logger.exception("sandbox %s: its records could not be stored", sandbox.id)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _take(
        self, sandbox: Sandbox, address: str, cursor: Cursor, *, wait: bool = False, seal: bool = False
    ) -> tuple[Cursor, bool]:
        """Asking from a cursor tells the agent that all before it is stored."""
        batch = await self._agents.pull(sandbox.id, address, cursor, wait=wait, seal=seal)

        def write(transaction: LedgerTransaction) -> Cursor:
            stored = transaction.cursor(sandbox.id)
            sequence = stored.sequence if stored.boot_id == batch.boot_id else 0
            for event in batch.events:
                if event.sequence > sequence:
                    self._store(transaction, sandbox, batch.boot_id, event)
                    self._telemetry.agent_event(event, sandbox)
                    sequence = event.sequence
            transaction.set_cursor(sandbox.id, reached := Cursor(batch.boot_id, sequence))
            return reached

        return (await self._ledger.write(sandbox.tenant, write) if batch.events else cursor), batch.more

    def _store(
        self, transaction: LedgerTransaction, sandbox: Sandbox, boot_id: str, event: AgentEvent
    ) -> None:
        now = self._clock()
        requesters = _requesters(transaction, sandbox.id, event)
        details = {**event.details, "requester": requesters[0]} if len(requesters) == 1 else event.details
        entry = AuditEntry(event.time, event.kind, sandbox.chat_id, sandbox.id, event.action_id, details)
        ticket = transaction.ticket(event.ticket_id) if event.ticket_id else None
        if event.held and event.ticket_id and ticket is None:
            held, expiry = event.held, now + self._ticket_ttl
            origin = (sandbox.tenant, sandbox.chat_id, sandbox.id, boot_id, event.action_id)
            ticket = Ticket(
                event.ticket_id,
                *origin,
                held.digest,
                held.rule,
                held.subject,
                now,
                expiry,
                # A workload can have its proxy open one at will, with no lease.
                expiry + RETURN_SECONDS if isinstance(held.subject, ActionSubject) else 0,
                requesters=requesters,
            )
            transaction.save_ticket(ticket, entry)
            return
        # An agent can speak only of its own tickets.
        is_own = ticket and (ticket.sandbox_id, ticket.boot_id) == (sandbox.id, boot_id)
        if ticket and is_own and event.kind == "outcome":
            why = _STOPPED if event.details.get("message") == STOPPED else "its caller withdrew it"
            closing = _cancel(ticket, now, why)
            ticket.keeps_until, ticket.undelivered = min(ticket.keeps_until, now + RETURN_SECONDS), False
            transaction.save_ticket(ticket, closing)
        transaction.append(entry)


def _requesters(transaction: LedgerTransaction, sandbox_id: str, event: AgentEvent) -> list[str]:
    if event.kind == "egress":  # A proxy can't tell whose process it serves.
        return transaction.sandbox_requesters(sandbox_id)
    lease_id = event.details.get("lease") if event.kind == "verdict" else None
    return [named] if lease_id and (named := transaction.lease_requester(sandbox_id, lease_id)) else []


def _cancel(ticket: Ticket, now: float, why: str) -> AuditEntry | None:
    pending = ticket.state == TicketState.PENDING
    return ticket.close(TicketState.CANCELLED, now, comment=why) if pending else None
