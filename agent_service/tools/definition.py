"""What a tool is, and the built-in ones."""

from dataclasses import dataclass
from typing import Any

from sandward.policy.v1.risk_pb2 import Risk


@dataclass(frozen=True)
class ToolDefinition:
    name: str
    description: str
    parameters: dict[str, Any]
    # The rest is for a tool with a manifest.
    command: tuple[str, ...] = ()
    timeout: float | None = None
    risk: Risk.ValueType = Risk.RISK_UNSPECIFIED


def _built_in(name: str, description: str, required: str, /, **properties: dict[str, Any]) -> ToolDefinition:
    schema = {
        "type": "object",
        "properties": properties,
        "required": required.split(),
        "additionalProperties": False,
    }
    return ToolDefinition(name, description, schema)


def _text(description: str) -> dict[str, Any]:
    return {"type": "string", "description": description}


def _flag(description: str) -> dict[str, Any]:
    return {"type": "boolean", "description": description}


def _number(description: str, kind: str, minimum: int, maximum: int) -> dict[str, Any]:
    return {"type": kind, "description": description, "minimum": minimum, "maximum": maximum}


_PATH = _text("Absolute, or relative to /workspace.")
_YIELD_AFTER = _number(
    "Seconds to wait before reporting on a command that is still running.", "number", 0, 3600
)

BUILT_IN = {
    tool.name: tool
    for tool in (
        _built_in(
            "shell",
            "Run a bash command in the sandbox. If it is still running when the report comes, it goes on: "
            "use resume to wait, send input or stop it. Long output is reduced to its last lines.",
            "command",
            command=_text("The script."),
            cwd=_text("Where to run it. Default: /workspace, or the named shell's own directory."),
            shell=_text(
                "A name. Commands that give the same name share a directory, variables and functions."
            ),
            interactive=_flag("Give it a terminal, so that resume can type into it. Not with a named shell."),
            timeout=_number("Seconds after which it is killed.", "number", 0, 10**7),
            yield_after=_YIELD_AFTER,
        ),
        _built_in(
            "resume",
            "Wait for an earlier command, type into it, stop it, or read output that was left out.",
            "action_id",
            action_id=_text("From the command's report."),
            input=_text("Text to type. End it with a newline to press Enter; \\u0003 is Ctrl-C."),
            close_input=_flag("Send end-of-file."),
            kill=_flag("End the command and all that it started."),
            offset=_number("Read earlier output from this byte offset, and don't wait.", "integer", 0, 2**53),
            yield_after=_YIELD_AFTER,
        ),
        _built_in(
            "read",
            "Read a text file, with line numbers.",
            "path",
            path=_PATH,
            first_line=_number("Default: 1.", "integer", 1, 2**31),
            line_count=_number("Default: as many as fit in a report.", "integer", 1, 2**31),
        ),
        _built_in(
            "write",
            "Create or replace a file, and the folders above it.",
            "path content",
            path=_PATH,
            content=_text("The whole content."),
        ),
        _built_in(
            "edit",
            "Replace exact text in a file.",
            "path old_text new_text",
            path=_PATH,
            old_text=_text("Must be in the file exactly once, unless replace_all is set."),
            new_text=_text("What takes its place."),
            replace_all=_flag("Replace every occurrence."),
        ),
        _built_in(
            "list", "List a folder.", "", path=_PATH, recursive=_flag("List the folders below it too.")
        ),
        _built_in(
            "search",
            "Find lines in text files. Exit code 1 means that none matched.",
            "pattern",
            pattern=_text("A Perl-compatible regular expression."),
            path=_text("A file or a folder. Default: /workspace."),
            glob=_text("Only files whose name fits this, such as *.py or *.{js,ts}."),
            ignore_case=_flag("Ignore letter case."),
        ),
    )
}

# Listed only for those who ask. An operator's tool may have this name, and then takes its place.
RUN_CODE = _built_in(
    "run_code",
    "Run Python in a Jupyter kernel, whose variables and imports last between calls. You get what it prints, "
    "the value of its last expression, and the images and plots that it shows. `!command` runs in a shell. "
    "If it is still running when the report comes, use resume to wait or stop it.",
    "code",
    code=_text("As in a notebook's cell."),
    language=_text("Default: python. Another needs its Jupyter kernel to be installed."),
    timeout=_number("Seconds after which it is interrupted.", "number", 0, 10**7),
    yield_after=_YIELD_AFTER,
)

# Only with `checkpoints: auto`. Elsewhere, an operator's tools may have these names.
FOR_CHECKPOINTS = {
    tool.name: tool
    for tool in (
        _built_in(
            "checkpoint",
            "Save the files of /workspace and the home folder as they are, to come back to with undo.",
            "",
            name=_text("A new name for it. One that has a name is kept for good."),
        ),
        _built_in(
            "undo",
            "Revert the files that the last command or edit changed; call it again for the one before. "
            "Running programs go on, and nothing outside the sandbox is reverted.",
            "",
            to=_text("A checkpoint's name or id: bring back all files as they were then, instead."),
        ),
    )
}
