"""Tickets as text for an operator. Whatever came from a sandbox has its control characters made visible."""

import textwrap

from sandward.agent.v1.action_pb2 import Action
from sandward.agent.v1.verdict_pb2 import Finding, HeldAction
from sandward.master.v1.approval_pb2 import Ticket
from sandward.policy.v1.risk_pb2 import Risk
from sandward.wire.text import enum_word, visible, visible_lines


def describe_finding(finding: Finding) -> str:
    return visible(
        f"{enum_word(Risk, finding.risk).upper()}, {finding.rule}: `{finding.words}` {finding.reason}"
    )


def describe_wait(action: Action) -> str:
    finding = describe_finding(action.verdict.finding)
    return f"waiting for approval of ticket {visible(action.ticket_id)} ({finding})"


def describe_held(action: HeldAction) -> str:
    facts = {
        "in": action.cwd,
        "shell": action.shell,
        "variables": ", ".join(action.env_names),
        "scripts": ", ".join(sorted(action.scripts)),
    }
    lines = [f"{name}: {visible(value)}" for name, value in facts.items() if value]
    for name, text in (("command", action.command), ("input", action.stdin)):
        if text:
            # The bar keeps a line of the command from passing for a line of the ticket.
            lines.append(f"{name}:\n" + textwrap.indent(visible_lines(text), "  | ", lambda _: True))
    lines += [describe_finding(each) for each in (action.verdict.finding, *action.verdict.others)]
    return "\n".join(lines) + "\n"


def describe_ticket(ticket: Ticket) -> str:
    state = enum_word(Ticket.State, ticket.state) + (ticket.decider and f" by {ticket.decider}")
    state += (ticket.comment and f": {ticket.comment}") + " (its rule no longer asks)" * ticket.remembered
    return (
        visible(f"ticket {ticket.ticket_id} of chat {ticket.chat_id} is {state}")
        + "\n"
        + describe_held(ticket.action)
    )
