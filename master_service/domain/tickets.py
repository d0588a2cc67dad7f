"""Tickets, audit entries, and what agents report."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

from master_service.domain.changes import Selection
from sandward.wire.errors import Reason, Refusal

# After a ticket closes, its sandbox is kept this long for a caller who left to come back for the result.
RETURN_SECONDS = 60


class TicketState(IntEnum):
    PENDING = 1
    APPROVED = 2
    REJECTED = 3
    CANCELLED = 4


@dataclass(frozen=True)
class AuditEntry:
    time: float
    kind: str
    chat_id: str
    sandbox_id: str
    action_id: str = ""
    details: Mapping[str, str] = field(default_factory=dict)
    # Given when it is stored.
    sequence: int = 0
    hash: str = ""
    erased: bool = False


@dataclass(frozen=True)
class ActionSubject:
    """An action that an agent holds."""

    # What the operator is shown, as proto JSON.
    shown: Mapping[str, Any]


@dataclass(frozen=True)
class RequestSubject:
    """A connection or a request that a sandbox's proxy holds."""

    shown: Mapping[str, Any]


@dataclass(frozen=True)
class ChangesSubject:
    """Staged changes. They are the chat's and outlast any sandbox, so the ticket names none."""

    shown: Mapping[str, Any]
    selection: Selection
    # The sandbox that was stopped for them to be applied, and is to run again afterwards.
    restart: str = ""
    # Whether they can be applied with the sandbox running.
    in_place: bool = False


Subject: TypeAlias = ActionSubject | RequestSubject | ChangesSubject


class Explanation(NamedTuple):
    """A model's."""

    model: str
    text: str


@dataclass
class Ticket:
    id: str
    tenant: str
    chat_id: str
    sandbox_id: str
    boot_id: str
    action_id: str
    digest: str
    rule: str
    subject: Subject
    create_time: float
    expire_time: float
    # Its sandbox lives at least until then.
    keeps_until: float
    state: TicketState = TicketState.PENDING
    close_time: float | None = None
    decider: str = ""
    on_behalf_of: str = ""
    comment: str = ""
    remembered: bool = False
    # Whether an agent still has to be told.
    undelivered: bool = False
    # The sequence number of the audit record of its latest change.
    revision: int = 0
    explanation: Explanation | None = None
    # Those who may have asked for it. An empty name stands for anyone.
    requesters: Sequence[str] = ()

    @property
    def requester(self) -> str:
        return self.requesters[0] if len(self.requesters) == 1 else ""

    def require_second_person(self, key: str, on_behalf_of: str) -> None:
        """Raises SELF_APPROVAL unless the one who approves is known not to have asked."""
        self._require_pending()
        asked = set(map(_person, self.requesters))
        if not asked or "" in asked:
            why = "it is not known who asked for this, so it can only be rejected"
        elif not _person(on_behalf_of):
            why = "the approval names nobody; give on_behalf_of, which is --user on the command line"
        elif asked.isdisjoint(map(_person, (on_behalf_of, key))):
            return
        else:
            who = on_behalf_of if _person(on_behalf_of) in asked else key
            why = f"{who} {'asked' if self.requester else 'may have asked'} for this"
        raise Refusal(Reason.SELF_APPROVAL, f"nobody may approve their own request here, and {why}")

    @property
    def is_held_by_strict_alone(self) -> bool:
        """On its agent's word, as the hold itself is."""
        verdict = self.subject.shown.get("verdict", {}) if isinstance(self.subject, ActionSubject) else {}
        return verdict.get("onlyStrict") is True and verdict.get("finding", {}).get("risk") == "RISK_P2"

    def explain(self, explanation: Explanation, key: str, now: float) -> AuditEntry | None:
        self._require_pending()
        if self.explanation:
            return None
        self.explanation = explanation
        details = {"ticket": self.id, "key": key, "model": explanation.model, "message": explanation.text}
        return AuditEntry(now, "explanation", self.chat_id, self.sandbox_id, self.action_id, details)

    def _require_pending(self) -> None:
        if self.state != TicketState.PENDING:
            who = f" by {self.decider}" if self.decider else f": {self.comment}"
            who += self.on_behalf_of and f" for {self.on_behalf_of}"
            problem = f"ticket {self.id} was already {self.state.name.lower()}{who}"
            raise Refusal(Reason.TICKET_CLOSED, problem, state=self.state.name)

    def close(
        self,
        state: TicketState,
        now: float,
        decider: str = "",
        comment: str = "",
        *,
        remember: bool = False,
        on_behalf_of: str = "",
    ) -> AuditEntry:
        self._require_pending()
        self.state, self.close_time, self.comment, self.remembered = state, now, comment, remember
        self.decider, self.on_behalf_of = decider, on_behalf_of
        self.undelivered = state != TicketState.CANCELLED
        # An approved action has as long to finish as the ticket had to be answered.
        running_time = self.expire_time - self.create_time if state == TicketState.APPROVED else 0
        if not isinstance(self.subject, RequestSubject):
            self.keeps_until = now + running_time + RETURN_SECONDS * self.undelivered
        details = {"ticket": self.id, "decision": state.name.lower(), "decider": decider, "comment": comment}
        details |= {"digest": self.digest, "remembered_rule": self.rule if remember else ""}
        details |= {"on_behalf_of": on_behalf_of, "requester": self.requester}
        return AuditEntry(
            now,
            "decision",
            self.chat_id,
            self.sandbox_id,
            self.action_id,
            {k: v for k, v in details.items() if v},
        )


def _person(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


class Held(NamedTuple):
    digest: str
    rule: str
    subject: ActionSubject | RequestSubject


@dataclass(frozen=True)
class AgentEvent:
    sequence: int
    time: float
    # "verdict" or "outcome".
    kind: str
    action_id: str
    details: Mapping[str, str]
    ticket_id: str = ""
    held: Held | None = None
    # With an outcome, if the action's caller was in a trace.
    trace_parent: str = ""
    create_time: float = 0


@dataclass(frozen=True)
class Cursor:
    boot_id: str = ""
    sequence: int = 0


class EventBatch(NamedTuple):
    boot_id: str
    events: list[AgentEvent]
    more: bool = False
