"""tickets and audit."""

import sys
from argparse import Namespace
from collections.abc import Callable

from sandward.cli.printing import local_time, print_json, print_list, shortened, warn
from sandward.client import Client
from sandward.client.descriptions import describe_ticket, ticket_summary
from sandward.master.v1.approval_pb2 import AuditRecord, Ticket
from sandward.wire.audit import ERASURE, BrokenChainError, Verifier
from sandward.wire.text import enum_word

_TICKET_COLUMNS: dict[str, Callable[[Ticket], str]] = {
    "TICKET": lambda ticket: ticket.ticket_id,
    "STATE": lambda ticket: enum_word(Ticket.State, ticket.state),
    "CHAT": lambda ticket: ticket.chat_id,
    "CLASS": lambda ticket: ticket_summary(ticket)[0],
    "REASON": lambda ticket: shortened(ticket_summary(ticket)[1]),
    "COMMAND": lambda ticket: shortened(ticket_summary(ticket)[2]),
    "REQUESTER": lambda ticket: ticket.requester,
}
_SHOWN = (
    "destination",
    "decision",
    "class",
    "rule",
    "command",
    "requester",
    "decider",
    "on_behalf_of",
    "comment",
    "outcome",
    "exit_code",
    "message",
    "reason",
)


def _details(record: AuditRecord) -> str:
    shown = (*_SHOWN, "key") if record.kind == ERASURE else _SHOWN
    words = [shortened(record.details[name]) for name in shown if name in record.details]
    return " ".join(words + ["(erased)"] * record.erased)


_AUDIT_COLUMNS: dict[str, Callable[[AuditRecord], str]] = {
    "NUMBER": lambda record: str(record.sequence),
    "TIME": lambda record: local_time(record.time),
    "CHAT": lambda record: record.chat_id,
    "ACTION": lambda record: record.action_id,
    "KIND": lambda record: record.kind,
    "DETAILS": _details,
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
        ticket = client.approve(
            arguments.id, comment=arguments.comment, remember=arguments.remember, on_behalf_of=arguments.user
        )
    _print(ticket, arguments)
    return int(bool(ticket.changes.problem))


def reject(arguments: Namespace) -> None:
    with Client() as client:
        _print(client.reject(arguments.id, comment=arguments.comment, on_behalf_of=arguments.user), arguments)


def audit(arguments: Namespace) -> None:
    with Client() as client:
        records = client.audit_records(chat_id=arguments.chat, limit=arguments.limit)
        print_list(records, _AUDIT_COLUMNS, as_json=arguments.json)


def verify(arguments: Namespace) -> int:
    chain, anchored = Verifier(), not arguments.head
    try:
        with Client() as client:
            for record in client.audit_records():
                chain.add_record(record)
                anchored |= arguments.head in (chain.head, chain.seal)
                if record.erased and record.hash == arguments.head:
                    warn(
                        "that hash is of an erased record, so it can't show a rewrite; note a --seal instead"
                    )
        chain.finish()
    except BrokenChainError as error:
        warn(str(error))
        return 1
    if not anchored:
        warn("no record has the hash given: the log was cut short, or rewritten")
        return 1
    erased = f", {chain.erased} of them erased" if chain.erased else ""
    name, value = ("seal", chain.seal) if arguments.seal else ("head", chain.head)
    print(f"{chain.count} records{erased}, and the chain holds; its {name} is {value or 'empty'}")
    return 0


def _print(ticket: Ticket, arguments: Namespace) -> None:
    if arguments.json:
        print_json(ticket)
    else:
        sys.stdout.write(describe_ticket(ticket))
