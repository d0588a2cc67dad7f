"""ApprovalService's methods."""

import contextlib
from collections.abc import AsyncGenerator

from sandward.client.connection import Connection
from sandward.master.v1 import approval_pb2 as pb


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
        """The pending tickets, or those changed since a cursor; and then each change."""
        request = pb.WatchTicketsRequest(cursor=cursor)
        return self._master.stream("WatchTickets", request, pb.TicketEvent)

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
        return await self._master.call("DecideTicket", request, pb.Ticket)

    async def reject(self, ticket_id: str, *, comment: str = "", on_behalf_of: str = "") -> pb.Ticket:
        request = pb.DecideTicketRequest(
            ticket_id=ticket_id,
            decision=pb.Ticket.STATE_REJECTED,
            comment=comment,
            on_behalf_of=on_behalf_of,
        )
        return await self._master.call("DecideTicket", request, pb.Ticket)

    async def audit_records(self, *, chat_id: str = "") -> AsyncGenerator[pb.AuditRecord, None]:
        request = pb.ListAuditRecordsRequest(chat_id=chat_id)
        listing = self._master.pages("ListAuditRecords", request, pb.ListAuditRecordsResponse)
        async with contextlib.aclosing(listing) as pages:
            async for page in pages:
                for record in page.records:
                    yield record
