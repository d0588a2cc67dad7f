"""Deciding tickets, and getting the decisions to their agents."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import assert_never

from master_service.domain.identity import Key, Tenant
from master_service.domain.policy import CommandMode
from master_service.domain.roles import Permission
from master_service.domain.tickets import (
    ActionSubject,
    ChangesSubject,
    Explanation,
    RequestSubject,
    Ticket,
    TicketState,
)
from master_service.usecase.background import wait_at_most
from master_service.usecase.changes import Changes
from master_service.usecase.ports import Clock
from master_service.usecase.ports.agents import AgentLink, Egress
from master_service.usecase.ports.stores import Ledger, SandboxStore
from master_service.usecase.supervision.supervisor import Supervisors
from sandward.wire import fields
from sandward.wire.boot import UNREADABLE_RULE, UPSTREAM_RULE
from sandward.wire.errors import Reason, Refusal, field_refusal

_POLL_SECONDS = 0.5
_ARRIVAL_PAUSES = (0, 0.01, 0.04, 0.15, 0.3, 0.5)


@dataclass(frozen=True)
class Approvals:
    ledger: Ledger
    sandboxes: SandboxStore
    agents: AgentLink
    proxies: Egress
    changes: Changes
    supervisors: Supervisors
    clock: Clock
    tenants: Mapping[str, Tenant]

    async def get(self, caller: Key, ticket_id: str) -> Ticket:
        """An agent tells its caller of a ticket a moment before the master has stored it."""
        for pause in _ARRIVAL_PAUSES:
            await asyncio.sleep(pause)
            if (ticket := await self.ledger.ticket(ticket_id)) and ticket.tenant == caller.tenant:
                return ticket
        raise Refusal(Reason.TICKET_NOT_FOUND, f"there is no ticket {ticket_id!r}")

    async def decide(
        self,
        caller: Key,
        ticket_id: str,
        state: TicketState,
        comment: str,
        *,
        remember: bool,
        on_behalf_of: str,
    ) -> Ticket:
        if state not in (TicketState.APPROVED, TicketState.REJECTED):
            raise field_refusal("decision", "must be approved or rejected")
        if remember and state != TicketState.APPROVED:
            raise field_refusal("remember", "goes only with an approval")
        ticket = await self.get(caller, ticket_id)
        if not caller.may(Permission.DECIDE):
            await self._check_a_reviewer_may(ticket, state == TicketState.APPROVED and not remember)
        if remember and ticket.rule == UPSTREAM_RULE:
            raise field_refusal("remember", "each request to an upstream needs an approval of its own")
        if remember and isinstance(ticket.subject, ChangesSubject):
            raise field_refusal("remember", "each set of changes needs an approval of its own")
        if remember and ticket.rule == UNREADABLE_RULE:
            raise field_refusal(
                "remember", "the gate can't read this command, so that would approve any other"
            )
        if ticket.state == TicketState.PENDING and ticket.expire_time <= self.clock():
            ticket = await self._expire(ticket)
        decided = (ticket.state, ticket.decider, ticket.on_behalf_of, ticket.remembered)
        if decided != (state, caller.name, on_behalf_of, remember):
            # A reviewer is a model, and so is never the one who asked.
            is_a_persons_approval = state == TicketState.APPROVED and caller.may(Permission.DECIDE)
            if is_a_persons_approval and self.tenants[caller.tenant].forbid_self_approval:
                ticket.require_second_person(caller.name, on_behalf_of)
            ticket = await self.ledger.change_ticket(
                ticket_id,
                lambda latest: latest.close(
                    state, self.clock(), caller.name, comment, remember=remember, on_behalf_of=on_behalf_of
                ),
            )
        return await self._deliver(ticket)

    async def explain(self, caller: Key, ticket_id: str, explanation: Explanation) -> Ticket:
        await self.get(caller, ticket_id)
        return await self.ledger.change_ticket(
            ticket_id, lambda latest: latest.explain(explanation, caller.name, self.clock())
        )

    async def watch(self, caller: Key, after: int | None) -> AsyncIterator[list[Ticket]]:
        """With no revision to go on from, begins with those that are pending."""
        head, revision = await self.ledger.head(caller.tenant), after or 0
        fields.check_cursor(revision, head)
        start = head if after is None else 0
        while True:
            changed = self.ledger.next_change()
            if tickets := await self.ledger.changed_tickets(caller.tenant, revision, closed_after=start):
                revision = tickets[-1].revision
                yield tickets
            else:
                await wait_at_most(_POLL_SECONDS, changed())  # Another replica's show only by looking.

    async def sweep(self) -> None:
        """Have what nobody answered rejected, and what could not be delivered before delivered now."""

        async def settle(ticket: Ticket) -> None:
            with contextlib.suppress(Refusal):  # Decided meanwhile, or still out of reach.
                await self._deliver(
                    await self._expire(ticket) if ticket.state == TicketState.PENDING else ticket
                )

        for ticket in await self.ledger.due_tickets(self.clock()):
            supervisor = self.supervisors.of(ticket.tenant, ticket.chat_id)
            supervisor.errand(f"ticket {ticket.id}", functools.partial(settle, ticket))

    async def _check_a_reviewer_may(self, ticket: Ticket, is_plain_approval: bool) -> None:
        """A model may add caution, and never remove any."""
        sandbox = await self.sandboxes.get(ticket.sandbox_id)
        is_strict = sandbox is not None and sandbox.plan.policy.commands == CommandMode.STRICT
        if not (is_plain_approval and is_strict and ticket.is_held_by_strict_alone):
            problem = "a reviewer may only approve, once, a P2 action that strict mode alone holds"
            raise Refusal(Reason.ROLE_MISSING, f"this needs the operator role: {problem}")

    async def _expire(self, ticket: Ticket) -> Ticket:
        return await self.ledger.change_ticket(
            ticket.id,
            lambda latest: latest.close(
                TicketState.REJECTED, self.clock(), comment="nobody answered in time"
            ),
        )

    async def _deliver(self, ticket: Ticket) -> Ticket:
        if not ticket.undelivered:
            return ticket
        match ticket.subject:
            case ChangesSubject():
                if ticket.state == TicketState.APPROVED:
                    return await self.changes.carry_out(ticket)
            case ActionSubject():
                sandbox = await self.sandboxes.get(ticket.sandbox_id)
                if sandbox and sandbox.is_up:
                    await self.agents.decide(ticket, sandbox.address)
            case RequestSubject():
                self.proxies.decide(ticket)
            case unknown:
                assert_never(unknown)
        await self.ledger.change_ticket(ticket.id, lambda latest: setattr(latest, "undelivered", False))
        return ticket
