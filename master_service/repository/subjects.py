"""A ticket's subject and its explanation, as the JSON that the database holds.

An action is stored as it is shown. All else has a key that names it, and that no action can have.
"""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any, assert_never

from master_service.domain.changes import Selection
from master_service.domain.tickets import (
    ActionSubject,
    ChangesSubject,
    Explanation,
    RequestSubject,
    Subject,
    Ticket,
)


def subject_to_json(ticket: Ticket) -> Mapping[str, Any]:
    explained = {"explanation": ticket.explanation._asdict()} if ticket.explanation else {}
    match subject := ticket.subject:
        case ActionSubject():
            return {**subject.shown, **explained}
        case RequestSubject():
            return {"proxy": subject.shown, **explained}
        case ChangesSubject():
            how = {"restart": subject.restart, "in_place": subject.in_place}
            return {"changes": subject.shown, **asdict(subject.selection), **how, **explained}
        case _:
            assert_never(subject)


def subject_from_json(stored: Mapping[str, Any]) -> tuple[Subject, Explanation | None]:
    rest = dict(stored)
    explanation = Explanation(**rest.pop("explanation")) if "explanation" in rest else None
    if "changes" in rest:
        chosen = {each.name: rest[each.name] for each in fields(Selection) if each.name in rest}
        chosen |= {name: tuple(rest.get(name, ())) for name in ("paths", "exclude")}
        how = rest.get("restart", ""), rest.get("in_place", False)
        return ChangesSubject(rest["changes"], Selection(**chosen), *how), explanation
    return RequestSubject(rest["proxy"]) if "proxy" in rest else ActionSubject(rest), explanation
