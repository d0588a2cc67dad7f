"""ApprovalService."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import assert_never

from google.protobuf import json_format

from master_service.adapter.grpc.callers import Callers
from master_service.adapter.grpc.messages import next_page_token, timestamp
from master_service.adapter.grpc.policy_message import enum_member
from master_service.domain.roles import Permission
from master_service.domain.tickets import (
    ActionSubject,
    AuditEntry,
    ChangesSubject,
    Explanation,
    RequestSubject,
    Ticket,
    TicketState,
)
from master_service.usecase.approvals import Approvals
from master_service.usecase.ports.stores import Ledger
from sandward.master.v1 import approval_pb2 as pb
from sandward.wire import fields
from sandward.wire.audit import BrokenChainError, Verifier
from sandward.wire.errors import field_refusal
from sandward.wire.serving import Context

_MAX_COMMENT_BYTES = 2000
# As many of the largest as fit in one message.
_MAX_TICKETS, _MAX_RECORDS = 16, 250


@dataclass(frozen=True)
class ApprovalServicer:
    callers: Callers
    approvals: Approvals
    ledger: Ledger

    async def GetTicket(self, request: pb.GetTicketRequest, context: Context) -> pb.Ticket:
        caller = await self.callers.of(context, Permission.READ_TICKETS)
        return ticket_message(await self.approvals.get(caller, _ticket_id(request.ticket_id)))

    async def ListTickets(self, request: pb.ListTicketsRequest, context: Context) -> pb.ListTicketsResponse:
        found, position = await self.ledger.ticket_page(
            (await self.callers.of(context, Permission.READ_TICKETS)).tenant,
            request.chat_id and fields.chat_id(request.chat_id),
            closed=request.show_closed,
            after=fields.page_number(request.page_token),
            size=min(fields.page_size(request.page_size), _MAX_TICKETS),
        )
        return pb.ListTicketsResponse(
            tickets=map(ticket_message, found), next_page_token=next_page_token(position)
        )

    async def WatchTickets(
        self, request: pb.WatchTicketsRequest, context: Context
    ) -> AsyncIterator[pb.TicketEvent]:
        caller = await self.callers.of(context, Permission.READ_TICKETS)
        tickets = self.approvals.watch(
            caller, fields.whole_number("cursor", request.cursor) if request.cursor else None
        )
        async for each in self.callers.while_authorised(tickets, context):
            yield pb.TicketEvent(ticket=ticket_message(each), cursor=str(each.revision))

    async def DecideTicket(self, request: pb.DecideTicketRequest, context: Context) -> pb.Ticket:
        caller = await self.callers.of(context, Permission.ANSWER_TICKETS)
        _check_comment("comment", request.comment)
        state = enum_member("decision", TicketState, request.decision)
        ticket_id = _ticket_id(request.ticket_id)
        person = fields.label("on_behalf_of", request.on_behalf_of, fields.MAX_ID_BYTES, required=False)
        return ticket_message(
            await self.approvals.decide(
                caller, ticket_id, state, request.comment, remember=request.remember, on_behalf_of=person
            )
        )

    async def AnnotateTicket(self, request: pb.AnnotateTicketRequest, context: Context) -> pb.Ticket:
        caller, given = await self.callers.of(context, Permission.EXPLAIN_TICKETS), request.explanation
        _check_comment("explanation.text", given.text)
        if not given.text.strip():
            raise field_refusal("explanation.text", "is required")
        explanation = Explanation(
            fields.label("explanation.model", given.model, fields.MAX_ID_BYTES), given.text
        )
        return ticket_message(
            await self.approvals.explain(caller, _ticket_id(request.ticket_id), explanation)
        )

    async def ListAuditRecords(
        self, request: pb.ListAuditRecordsRequest, context: Context
    ) -> pb.ListAuditRecordsResponse:
        caller = await self.callers.of(context, Permission.READ_AUDIT_LOG)
        found, position = await self.ledger.audit_page(
            caller.tenant,
            request.chat_id and fields.chat_id(request.chat_id),
            after=fields.page_number(request.page_token),
            size=min(fields.page_size(request.page_size), _MAX_RECORDS),
            kind=fields.label("kind", request.kind, fields.MAX_ID_BYTES, required=False),
            newest_first=request.newest_first,
        )
        return pb.ListAuditRecordsResponse(
            records=map(_record_message, found), next_page_token=next_page_token(position)
        )

    async def VerifyAuditLog(
        self, request: pb.VerifyAuditLogRequest, context: Context
    ) -> pb.VerifyAuditLogResponse:
        caller = await self.callers.of(context, Permission.READ_AUDIT_LOG)
        chain, position = Verifier(), 0
        try:
            while True:
                found, position = await self.ledger.audit_page(
                    caller.tenant, "", after=position, size=_MAX_RECORDS
                )
                for entry in found:
                    chain.add_record(_record_message(entry))
                if not position:
                    break
            chain.finish()
        except BrokenChainError as error:
            return pb.VerifyAuditLogResponse(problem=str(error))
        return pb.VerifyAuditLogResponse(
            records=chain.count, erased_records=chain.erased, head=chain.head, seal=chain.seal
        )


def _check_comment(field: str, text: str) -> None:
    fields.check_size(field, len(text.encode()), _MAX_COMMENT_BYTES)
    if "\0" in text:
        raise field_refusal(field, "holds a NUL character")


def _ticket_id(value: str) -> str:
    return fields.label("ticket_id", value, fields.MAX_ID_BYTES)


def ticket_message(ticket: Ticket) -> pb.Ticket:
    message = pb.Ticket(
        ticket_id=ticket.id,
        chat_id=ticket.chat_id,
        sandbox_id=ticket.sandbox_id,
        state=pb.Ticket.State.Value(f"STATE_{ticket.state.name}"),
        create_time=timestamp(ticket.create_time),
        expire_time=timestamp(ticket.expire_time),
        close_time=timestamp(ticket.close_time),
        decider=ticket.decider,
        on_behalf_of=ticket.on_behalf_of,
        comment=ticket.comment,
        requester=ticket.requester,
        remembered=ticket.remembered,
        explanation=pb.Explanation(**ticket.explanation._asdict()) if ticket.explanation else None,
    )
    match ticket.subject:
        case ActionSubject(shown) | RequestSubject(shown):
            json_format.ParseDict(dict(shown), message.action)
        case ChangesSubject(shown):
            json_format.ParseDict(dict(shown), message.changes)
        case unknown:
            assert_never(unknown)
    return message


def _record_message(entry: AuditEntry) -> pb.AuditRecord:
    return pb.AuditRecord(**{**vars(entry), "time": timestamp(entry.time)})
