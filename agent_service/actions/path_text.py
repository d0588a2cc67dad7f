"""Paths as a request gives them and as an answer shows them. Nothing here looks at a file."""

import os

from agent_service.actions.workspace import workspace
from sandward.wire import fields
from sandward.wire.boot import HOME


def expand_home(path: str) -> str:
    """As a shell does. Else a model's ~/notes would make a folder named ~, which `rm -r ~` doesn't remove."""
    return HOME + path[1:] if path.partition("/")[0] == "~" else path


def absolute(field: str, path: str) -> str:
    return os.path.join(workspace.path, expand_home(fields.path(field, path)))


def as_text(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
