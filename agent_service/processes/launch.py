"""Turns a request into the program, directory and environment to start."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from agent_service.actions.path_text import absolute
from agent_service.actions.workspace import workspace
from sandward.agent.v1.agent_pb2 import ExecuteRequest, TerminalSize
from sandward.wire import fields
from sandward.wire.accounts import Account
from sandward.wire.boot import MAX_ARGV_BYTES, MAX_COMMAND_BYTES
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
    # For a login shell: the PATH that it was given.
    login_path: str | None = None

    def with_script(self, script: str) -> "Launch":
        return replace(self, argv=_bash(script, self.login_path), script=script)


def launch_for(request: ExecuteRequest, environment: Mapping[str, str], user: Account | None) -> Launch:
    if bool(request.argv) == bool(request.script):
        raise field_refusal("argv", "give either argv or script, or a tool")
    if request.argv and not request.argv[0]:
        raise field_refusal("argv", "the program's name is empty")
    if request.login and (request.argv or request.shell):
        raise field_refusal("login", "is for a script that has no named shell")
    fields.check_size("argv", len(" ".join(request.argv).encode()), MAX_ARGV_BYTES)
    for name, word in (("script", request.script), *(("argv", each) for each in request.argv)):
        _check_word(name, word)
    fields.variables("env", request.env, MAX_COMMAND_BYTES)
    fields.check_size("stdin", len(request.stdin), MAX_INPUT_BYTES)
    cwd = absolute("cwd", request.cwd) if request.cwd else workspace.path
    terminal = terminal_size(request.terminal) if request.HasField("terminal") else None
    login_path = request.env.get("PATH", environment["PATH"]) if request.login else None
    return Launch(
        argv=list(request.argv) or _bash(request.script, login_path),
        cwd=cwd,
        env={**environment, "PWD": cwd, **({"TERM": "xterm-256color"} if terminal else {}), **request.env},
        stdin=request.stdin,
        keep_stdin_open=request.keep_stdin_open,
        timeout=fields.seconds("timeout", request.timeout),
        terminal=terminal,
        script=request.script,
        given_env=dict(request.env),
        user=user,
        login_path=login_path,
    )


def terminal_size(size: TerminalSize) -> tuple[int, int]:
    if not all(1 <= each <= _MAX_TERMINAL_CELLS for each in (size.rows, size.columns)):
        raise field_refusal("terminal", f"rows and columns must each be from 1 to {_MAX_TERMINAL_CELLS}")
    return size.rows, size.columns


def _check_word(name: str, word: str) -> None:
    fields.check_size(name, len(word.encode()), MAX_COMMAND_BYTES)
    if "\0" in word:
        raise field_refusal(name, "holds a NUL character")


def _bash(script: str, login_path: str | None) -> list[str]:
    if login_path is not None:  # /etc/profile may have dropped the sandbox's own folders.
        return ["/bin/bash", "-l", "-c", "--", f"PATH=$PATH:{shlex.quote(login_path)}; {script}", "bash"]
    return ["/bin/bash", "--norc", "-c", "--", script, "bash"]
