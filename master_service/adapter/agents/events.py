"""What an agent reports, checked and cut to size: an agent is not trusted."""

import re

from google.protobuf import json_format
from google.protobuf.message import DecodeError

from master_service.domain.tickets import ActionSubject, AgentEvent, EventBatch, Held, RequestSubject
from sandward.agent.v1 import control_pb2
from sandward.agent.v1.action_pb2 import Action, Result
from sandward.agent.v1.verdict_pb2 import HeldAction
from sandward.policy.v1.policy_pb2 import CommandRule
from sandward.policy.v1.risk_pb2 import Risk
from sandward.wire.errors import Reason, Refusal
from sandward.wire.text import enum_word

_MAX_DETAIL_CHARACTERS = 2000
_MAX_HELD_BYTES = 240 * 1024
_LAST_SECOND = 2**32


def batch_from_message(message: control_pb2.PullEventsResponse) -> EventBatch:
    try:
        return EventBatch(_id(message.boot_id), list(map(_event, message.events)), message.more)
    except ValueError as error:
        raise Refusal(Reason.PROTOCOL_MISMATCH, f"its agent sent a malformed record: {error}") from None


def proxys_ticket(sequence: int, time: float, ticket_id: str, serialized: bytes) -> AgentEvent:
    """Raises ValueError."""
    try:
        held = HeldAction.FromString(serialized)
    except DecodeError:
        raise ValueError("not a ticket") from None
    finding, subject = held.verdict.finding, RequestSubject(json_format.MessageToDict(held))
    details = {"destination": held.request.destination, "decision": "ask", "rule": finding.rule}
    # A query may hold a secret.
    details |= {"words": finding.words.partition("?")[0], "ticket": ticket_id}
    asked = Held(_id(held.digest), finding.rule, subject)
    return AgentEvent(sequence, time, "egress", _id(held.action_id), details, _id(ticket_id), asked)


def _id(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{0,64}", text):
        raise ValueError("an id is not hexadecimal")
    return text


def _event(message: control_pb2.AgentEvent) -> AgentEvent:
    if not 0 < message.time.seconds < _LAST_SECOND or message.held.ByteSize() > _MAX_HELD_BYTES:
        raise ValueError("a time or a size is out of range")
    if message.HasField("outcome"):
        kind, result = "outcome", message.outcome
        details = {
            "outcome": enum_word(Result.Outcome, result.outcome),
            "exit_code": str(result.exit_code),
            "message": result.message,
            "checkpoint": _id(result.checkpoint_id),
        }
    else:
        kind, judged = "verdict", message.judged
        details = {
            "action": enum_word(Action.Kind, judged.kind),
            "command": judged.command,
            "lease": judged.lease_id,
            "decision": enum_word(CommandRule.Decision, judged.decision) if judged.decision else "",
            "class": enum_word(Risk, judged.risk).upper() if judged.risk else "",
            "rule": judged.rule,
            "words": judged.words,
        }
    details["ticket"] = _id(message.ticket_id)
    held = message.held
    if message.HasField("held"):
        held.ClearField("request")  # Only a proxy may say that.
    return AgentEvent(
        message.sequence,
        message.time.ToMicroseconds() / 1e6,
        kind,
        _id(message.action_id),
        {name: value[:_MAX_DETAIL_CHARACTERS] for name, value in details.items() if value},
        message.ticket_id,
        Held(_id(held.digest), held.verdict.finding.rule, ActionSubject(json_format.MessageToDict(held)))
        if message.HasField("held")
        else None,
        message.trace_parent[:_MAX_DETAIL_CHARACTERS],
        min(max(message.create_time.seconds + message.create_time.nanos / 1e9, 0), _LAST_SECOND),
    )
