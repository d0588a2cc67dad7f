"""A ticket's subject, as the JSON that the database holds.

An action is stored as it is shown. Every other kind has a key that names it, and that no action can have.
"""

from collections.abc import Mapping
from typing import Any, assert_never

from master_service.domain.tickets import ActionSubject, ChangesSubject, Subject


def subject_to_json(subject: Subject) -> Mapping[str, Any]:
    match subject:
        case ActionSubject():
            return subject.shown
        case ChangesSubject():
            return {"changes": subject.shown, "paths": subject.paths, "restart": subject.restart}
        case _:
            assert_never(subject)


def subject_from_json(stored: Mapping[str, Any]) -> Subject:
    if "changes" in stored:
        return ChangesSubject(stored["changes"], tuple(stored["paths"]), stored.get("restart", ""))
    return ActionSubject(stored)
