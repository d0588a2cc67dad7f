"""Turns a request into the program, directory and environment to start."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from agent_service.actions.path_text import absolute
from agent_service.actions.workspace import workspace
from sandward.agent.v1.agent_pb2 import ExecuteRequest, TerminalSize
from sandward.wire import fields
from sandward.wire.accounts import Account
from sandward.wire.boot import MAX_COMMAND_BYTES
from sandward.wire.errors import field_refusal

MAX_INPUT_BYTES = 2 * 2**20
_MAX_TERMINAL_CELLS = 10_000


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    cwd: str
    env: Mapping[str, str]
    stdin: bytes = b""
    keep_stdin_open: bool = False
    timeout: float | None = None
    terminal: tuple[int, int] | None = None
    # What `argv` hands to bash, if the request was a script; and the request's part of `env`.
    script: str = ""
    given_env: Mapping[str, str] = field(default_factory=dict)
    # If it is not the sandbox's own.
    user: Account | None = None

    def with_script(self, script: str) -> "Launch":
        return replace(self, argv=_bash(script), script=script)


def launch_for(request: ExecuteRequest, environment: Mapping[str, str], user: Account | None) -> Launch:
    if bool(request.argv) == bool(request.script):
        raise field_refusal("argv", "give either argv or script, or a tool")
    if request.argv and not request.argv[0]:
        raise field_refusal("argv", "the program's name is empty")
    _check_words("argv", list(request.argv))
    _check_words("script", [request.script])
    _check_words("env", [f"{name}={value}" for name, value in request.env.items()])
    for name in request.env:
        if not name or "=" in name:
            raise field_refusal("env", f"{name!r} is not a variable's name")
    fields.check_size("stdin", len(request.stdin), MAX_INPUT_BYTES)
    cwd = absolute("cwd", request.cwd) if request.cwd else workspace.path
    terminal = terminal_size(request.terminal) if request.HasField("terminal") else None
    return Launch(
        argv=list(request.argv) or _bash(request.script),
        cwd=cwd,
        env={**environment, "PWD": cwd, **({"TERM": "xterm-256color"} if terminal else {}), **request.env},
        stdin=request.stdin,
        keep_stdin_open=request.keep_stdin_open,
        timeout=fields.seconds("timeout", request.timeout),
        terminal=terminal,
        script=request.script,
        given_env=dict(request.env),
        user=user,
    )


def terminal_size(size: TerminalSize) -> tuple[int, int]:
    if not all(1 <= each <= _MAX_TERMINAL_CELLS for each in (size.rows, size.columns)):
        raise field_refusal("terminal", f"rows and columns must each be from 1 to {_MAX_TERMINAL_CELLS}")
    return size.rows, size.columns


def _check_words(name: str, words: list[str]) -> None:
    fields.check_size(name, len(" ".join(words).encode()), MAX_COMMAND_BYTES)
    if any("\0" in word for word in words):
        raise field_refusal(name, "holds a NUL character")


def _bash(script: str) -> list[str]:
    return ["/bin/bash", "--norc", "-c", "--", script, "bash"]
