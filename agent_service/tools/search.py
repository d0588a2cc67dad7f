"""The search tool, as a grep command: a slow pattern then holds up only a process that can be killed."""

import re
from typing import Any

from agent_service.actions.path_text import expand_home
from sandward.wire.errors import Reason, Refusal

# So that $ fits at the end of a CRLF line too.
_ANY_LINE_END = "(*ANYCRLF)(?m)"
_GLOB = re.compile(r"(?:\*\*/)?([^/{}]*)(?:\{([^/{}]*)\}([^/{}]*))?")
_MAX_GLOB_CHARACTERS = 1000


def search_argv(arguments: dict[str, Any]) -> list[str]:
    return [
        # Without -I, which would also hide a match in a text file that isn't UTF-8.
        *("grep", "-rnHP", "--exclude-dir=.git", "--exclude-dir=__pycache__", "--devices=skip"),
        *(["-i"] if arguments.get("ignore_case") else []),
        *(f"--include={each}" for each in _name_patterns(arguments.get("glob") or "*")),
        *("-e", _ANY_LINE_END + arguments["pattern"], "--", expand_home(arguments.get("path") or ".")),
    ]


def _name_patterns(glob: str) -> list[str]:
    """grep knows neither braces nor folders, and would just find nothing."""
    if len(glob) > _MAX_GLOB_CHARACTERS or not (match := _GLOB.fullmatch(glob)):
        problem = "glob: must be a pattern of names, such as *.py or *.{js,ts}; give the folder as `path`"
        raise Refusal(Reason.INVALID_TOOL_ARGUMENTS, problem)
    before, choices, after = match.groups("")
    return [before + choice + after for choice in choices.split(",")]
