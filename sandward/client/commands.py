"""What can be run in a sandbox."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict, Unpack

from google.protobuf import json_format

from sandward.agent.v1.agent_pb2 import ExecuteRequest, TerminalSize, Tool, ToolCall
from sandward.client.connection import duration

Command: TypeAlias = str | Sequence[str] | ToolCall


class CommandOptions(TypedDict, total=False):
    """The fields of ExecuteRequest."""

    cwd: str
    env: Mapping[str, str] | None
    stdin: bytes | str
    keep_stdin_open: bool
    timeout: float | None
    # Rows and columns.
    terminal: tuple[int, int] | None
    shell: str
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
                "parameters": json_format.MessageToDict(tool.parameters),
            }
            for tool in self.available
        )
        return [{"type": "function", "function": _whole_numbers(function)} for function in functions]


def _whole_numbers(value: Any) -> Any:
    """A Struct holds every number as a float, and some APIs refuse a `maxLength` of 10.0."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def execute_request(chat_id: str, command: Command, **options: Unpack[CommandOptions]) -> ExecuteRequest:
    fields: dict[str, Any] = {**options, "timeout": duration(options.get("timeout"))}
    if isinstance(stdin := options.get("stdin"), str):
        fields["stdin"] = stdin.encode()
    if size := options.get("terminal"):
        fields["terminal"] = TerminalSize(rows=size[0], columns=size[1])
    fields["script" if isinstance(command, str) else "tool" if isinstance(command, ToolCall) else "argv"] = (
        command
    )
    return ExecuteRequest(chat_id=chat_id, **fields)
