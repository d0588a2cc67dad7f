"""What can be run in a sandbox."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict, Unpack

from sandward.agent.v1.agent_pb2 import ExecuteRequest, TerminalSize, Tool, ToolCall
from sandward.client.arguments import PathText, message
from sandward.client.connection import duration
from sandward.wire.json_values import from_message

Command: TypeAlias = str | Sequence[PathText] | ToolCall


class CommandOptions(TypedDict, total=False):
    """The fields of ExecuteRequest."""

    cwd: PathText
    env: Mapping[str, str] | None
    stdin: bytes | str
    keep_stdin_open: bool
    timeout: float | None
    # Rows and columns.
    terminal: tuple[int, int] | None
    shell: str
    user: str
    login: bool
    request_id: str
    lossless: bool


@dataclass(frozen=True)
class Tools:
    available: list[Tool]
    # The name of each tool that can't be called, and why.
    broken: dict[str, str]

    def definitions(self) -> list[dict[str, Any]]:
        """The `tools` argument of an OpenAI-compatible chat API."""
        functions = (
            {
                "name": tool.name,
                "description": tool.description,
                "parameters": from_message(tool.parameters),
            }
            for tool in self.available
        )
        return [{"type": "function", "function": function} for function in functions]


def execute_request(chat_id: str, command: Command, **options: Unpack[CommandOptions]) -> ExecuteRequest:
    fields: dict[str, Any] = {**options, "timeout": duration(options.get("timeout"))}
    if isinstance(stdin := options.get("stdin"), str):
        fields["stdin"] = stdin.encode()
    if size := options.get("terminal"):
        fields["terminal"] = TerminalSize(rows=size[0], columns=size[1])
    kind = "script" if isinstance(command, str) else "tool" if isinstance(command, ToolCall) else "argv"
    fields[kind] = [command] if isinstance(command, os.PathLike) else command
    return message(ExecuteRequest, chat_id=chat_id, **fields)
