"""ApprovalService's methods."""

import collections
import contextlib
import time
from collections.abc import AsyncGenerator

from sandward.client import outages
from sandward.client.connection import Connection
from sandward.client.errors import InvalidArgumentError
from sandward.master.v1 import approval_pb2 as pb
from sandward.wire.fields import page_token


class ApprovalMethods:
    _master: Connection

    async def get_ticket(self, ticket_id: str) -> pb.Ticket:
        request = pb.GetTicketRequest(ticket_id=ticket_id)
        return await self._master.call("GetTicket", request, pb.Ticket)

    async def list_tickets(self, *, show_closed: bool = False, chat_id: str = "") -> list[pb.Ticket]:
        request = pb.ListTicketsRequest(show_closed=show_closed, chat_id=chat_id)
        pages = self._master.pages("ListTickets", request, pb.ListTicketsResponse)
        return [ticket async for page in pages for ticket in page.tickets]

    def watch_tickets(self, cursor: str = "") -> AsyncGenerator[pb.TicketEvent, None]:
        """The pending tickets, or those changed since a cursor; then each change, across restarts too."""
        position, began, pending = cursor, 0, set[str]()

        async def rest() -> AsyncGenerator[pb.TicketEvent, None]:
            nonlocal position, began
            request = pb.WatchTicketsRequest(cursor=position)
            # A watch with no cursor leaves out what was closed before it. Going on from one would not.
            closed_before = 0 if cursor else began
            position, began = position or "0", began or time.time_ns()
            async with contextlib.aclosing(
                self._master.stream("WatchTickets", request, pb.TicketEvent)
            ) as events:
                async for event in events:
                    position, ticket = event.cursor, event.ticket
                    if ticket.state == pb.Ticket.STATE_PENDING:
                        pending.add(ticket.ticket_id)
                    elif ticket.ticket_id in pending:
                        pending.remove(ticket.ticket_id)
                    elif ticket.close_time.ToNanoseconds() < closed_before:
                        continue
                    yield event

        return outages.with_master(self._master).stream(rest)

    async def wait_for_ticket(self, ticket_id: str) -> pb.Ticket:
        """Until it is closed and, if it approves staged changes, they have been acted on."""

        async def states() -> AsyncGenerator[pb.Ticket, None]:
            # Each try begins with the ticket as it is, and raises if a restored database lacks it.
            yield await self.get_ticket(ticket_id)
            watch = self._master.stream("WatchTickets", pb.WatchTicketsRequest(cursor="0"), pb.TicketEvent)
            async with contextlib.aclosing(watch) as events:
                async for event in events:
                    if event.ticket.ticket_id == ticket_id:
                        yield event.ticket

        async with contextlib.aclosing(outages.with_master(self._master).stream(states)) as tickets:
            while not _is_settled(ticket := await anext(tickets)):
                pass
        return ticket

    async def approve(
        self, ticket_id: str, *, comment: str = "", remember: bool = False, on_behalf_of: str = ""
    ) -> pb.Ticket:
        """With `remember`, the ticket's rule no longer asks in that sandbox."""
        request = pb.DecideTicketRequest(
            ticket_id=ticket_id,
            decision=pb.Ticket.STATE_APPROVED,
            comment=comment,
            remember=remember,
            on_behalf_of=on_behalf_of,
        )
        return await self._decide(request)

    async def reject(self, ticket_id: str, *, comment: str = "", on_behalf_of: str = "") -> pb.Ticket:
        request = pb.DecideTicketRequest(
            ticket_id=ticket_id,
            decision=pb.Ticket.STATE_REJECTED,
            comment=comment,
            on_behalf_of=on_behalf_of,
        )
        return await self._decide(request)

    async def annotate_ticket(self, ticket_id: str, text: str, *, model: str) -> pb.Ticket:
        """For a reviewer's key. People are shown it as that model's."""
        request = pb.AnnotateTicketRequest(
            ticket_id=ticket_id, explanation=pb.Explanation(model=model, text=text)
        )
        return await outages.with_master(self._master).finish(
            lambda: self._master.call("AnnotateTicket", request, pb.Ticket)
        )

    async def audit_records(
        self, *, chat_id: str = "", limit: int | None = None
    ) -> AsyncGenerator[pb.AuditRecord, None]:
        """Oldest first. With `limit`, only so many of the newest."""
        if limit is None:
            async with contextlib.aclosing(self._records_after(0, chat_id)) as records:
                async for record in records:
                    yield record
            return
        if limit < 1:
            raise InvalidArgumentError("limit: must be at least 1", "INVALID_FIELD", {"field": "limit"})
        last, span = await self._last_sequence(), limit
        while True:
            # One chat's records lie among the others', so it looks further back until it has enough.
            newest = collections.deque[pb.AuditRecord](maxlen=min(limit, last))
            async for record in self._records_after(max(0, last - span), chat_id):
                newest.append(record)
            if len(newest) == limit or span >= last:
                break
            span *= 8
        for record in newest:
            yield record

    async def _decide(self, request: pb.DecideTicketRequest) -> pb.Ticket:
        return await outages.with_master(self._master).finish(
            lambda: self._master.call("DecideTicket", request, pb.Ticket)
        )

    async def _last_sequence(self) -> int:
        """Records count from 1 with no gap, so a search finds the end in a few dozen small calls."""

        async def exists(sequence: int) -> bool:
            request = pb.ListAuditRecordsRequest(page_size=1, page_token=page_token(sequence - 1))
            return bool(
                (await self._master.call("ListAuditRecords", request, pb.ListAuditRecordsResponse)).records
            )

        present, absent = 0, 1
        while await exists(absent):
            present, absent = absent, 16 * absent
        while absent - present > 1:
            middle = (present + absent) // 2
            present, absent = (middle, absent) if await exists(middle) else (present, middle)
        return present

    async def _records_after(self, sequence: int, chat_id: str) -> AsyncGenerator[pb.AuditRecord, None]:
        # The SDK and the master agree that this method's page token holds a record's sequence.
        request = pb.ListAuditRecordsRequest(
            chat_id=chat_id, page_token=page_token(sequence) if sequence else ""
        )
        listing = self._master.pages("ListAuditRecords", request, pb.ListAuditRecordsResponse)
        async with contextlib.aclosing(listing) as pages:
            async for page in pages:
                for record in page.records:
                    yield record


def _is_settled(ticket: pb.Ticket) -> bool:
    if ticket.state == pb.Ticket.STATE_APPROVED and ticket.HasField("changes"):
        return bool(ticket.changes.applied or ticket.changes.problem)
    return ticket.state != pb.Ticket.STATE_PENDING
