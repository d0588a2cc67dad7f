"""tickets and audit."""

import sys
from argparse import Namespace
from collections.abc import Callable

from sandward.cli.printing import local_time, print_json, print_list, shortened, warn
from sandward.client import Client
from sandward.client.descriptions import describe_ticket, ticket_summary
from sandward.master.v1.approval_pb2 import AuditRecord, Ticket
from sandward.wire.audit import record_hash
from sandward.wire.text import enum_word

_TICKET_COLUMNS: dict[str, Callable[[Ticket], str]] = {
    "TICKET": lambda ticket: ticket.ticket_id,
    "STATE": lambda ticket: enum_word(Ticket.State, ticket.state),
    "CHAT": lambda ticket: ticket.chat_id,
    "CLASS": lambda ticket: ticket_summary(ticket)[0],
    "REASON": lambda ticket: shortened(ticket_summary(ticket)[1]),
    "COMMAND": lambda ticket: shortened(ticket_summary(ticket)[2]),
}
_SHOWN = (
    "destination",
    "decision",
    "class",
    "rule",
    "command",
    "decider",
    "on_behalf_of",
    "comment",
    "outcome",
    "exit_code",
    "message",
    "reason",
)
_AUDIT_COLUMNS: dict[str, Callable[[AuditRecord], str]] = {
    "NUMBER": lambda record: str(record.sequence),
    "TIME": lambda record: local_time(record.time),
    "CHAT": lambda record: record.chat_id,
    "ACTION": lambda record: record.action_id,
    "KIND": lambda record: record.kind,
    "DETAILS": lambda record: " ".join(
        shortened(record.details[name]) for name in _SHOWN if name in record.details
    ),
}


def ls(arguments: Namespace) -> None:
    with Client() as client:
        tickets = client.list_tickets(show_closed=arguments.all, chat_id=arguments.chat)
    print_list(tickets, _TICKET_COLUMNS, as_json=arguments.json)


def show(arguments: Namespace) -> None:
    with Client() as client:
        _print(client.get_ticket(arguments.id), arguments)


def approve(arguments: Namespace) -> int:
    with Client() as client:
        ticket = client.approve(arguments.id, comment=arguments.comment, remember=arguments.remember)
    _print(ticket, arguments)
    return int(bool(ticket.changes.problem))


def reject(arguments: Namespace) -> None:
    with Client() as client:
        _print(client.reject(arguments.id, comment=arguments.comment), arguments)


def audit(arguments: Namespace) -> None:
    with Client() as client:
        records = client.audit_records(chat_id=arguments.chat, limit=arguments.limit)
        print_list(records, _AUDIT_COLUMNS, as_json=arguments.json)


def verify(arguments: Namespace) -> int:
    head, count, anchored = "", 0, not arguments.head
    with Client() as client:
        for count, record in enumerate(client.audit_records(), 1):
            content = (record.kind, record.chat_id, record.sandbox_id, record.action_id, record.details)
            head = record_hash(head, count, record.time.ToMicroseconds(), *content)
            if (record.sequence, record.hash) != (count, head):
                warn(f"the chain is broken at record {count}: it was changed or removed")
                return 1
            anchored |= head == arguments.head
    if not anchored:
        warn("no record has the hash given: the log was cut short, or rewritten")
        return 1
    print(f"{count} records, and the chain holds; its head is {head or 'empty'}")
    return 0


def _print(ticket: Ticket, arguments: Namespace) -> None:
    if arguments.json:
        print_json(ticket)
    else:
        sys.stdout.write(describe_ticket(ticket))
