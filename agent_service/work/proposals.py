"""Turns a request, for a command or a tool, into the work that it asks for."""

import copy
import functools
import json
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from agent_service.actions.action import Kind, Work
from agent_service.actions.checkpointer import Checkpointer
from agent_service.actions.workspace import workspace
from agent_service.approvals.provenance import Provenance
from agent_service.files import paths
from agent_service.files.changes import Edit, Write
from agent_service.files.draft import Draft
from agent_service.gate.findings import Risk
from agent_service.gate.judge import Judge
from agent_service.processes.command import Command
from agent_service.processes.launch import Launch, launch_for
from agent_service.processes.shell import Shells
from agent_service.processes.shell_command import ShellCommand
from agent_service.processes.spawner import Spawner
from agent_service.processes.terminal import TerminalCommand
from agent_service.startup.profile import Profile
from agent_service.tools.definition import ToolDefinition
from agent_service.tools.file_tools import ChangeTool, ListTool, ReadTool
from agent_service.tools.search import search_argv
from agent_service.work.undo import TakeCheckpoint, Undo
from sandward.agent.v1.agent_pb2 import ExecuteRequest, TerminalSize
from sandward.agent.v1.file_pb2 import EditFileRequest
from sandward.agent.v1.interpreter_pb2 import RunCodeRequest
from sandward.wire import fields
from sandward.wire.accounts import Account
from sandward.wire.boot import USER_HOME, WRITABLE_ROOTS_USER, AgentSettings
from sandward.wire.errors import Reason, field_refusal

if TYPE_CHECKING:
    from agent_service.interpreter.contexts import Contexts

_MODELS_TERMINAL = TerminalSize(rows=50, columns=200)
# A pager would wait for a key that a model doesn't know to press.
_MODELS_ENVIRONMENT = {"TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat"}


class _ToolCommand(Command):
    def __init__(self, tool: ToolDefinition, launch: Launch, summary: str, spawner: Spawner) -> None:
        super().__init__(launch, summary, spawner, Kind.KIND_TOOL)
        self._name, self._risk = tool.name, Risk(tool.risk)

    def submit_to(self, judge: Judge) -> None:
        judge.declared(self._name, self._risk, self.summary)


class Proposals:
    def __init__(
        self,
        spawner: Spawner,
        profile: Profile,
        settings: AgentSettings,
        provenance: Provenance,
        checkpointer: Checkpointer,
    ) -> None:
        self._checkpointer = checkpointer
        self._spawner = spawner
        self._environment, self._policy = profile.environment, profile.policy
        self._command_env = profile.command_env
        self._report_bytes = settings.report_bytes
        self._shells = Shells()
        self._provenance = provenance

    @functools.cached_property
    def contexts(self) -> "Contexts":
        from agent_service.interpreter.contexts import Contexts  # Most sandboxes run no code.

        return Contexts()

    def code(self, request: RunCodeRequest, *, for_a_model: bool = False) -> Work:
        from agent_service.interpreter.cell import Cell

        return Cell(request, self.contexts, self._spawner, self._environment, self._command_env, for_a_model)

    def command(self, request: ExecuteRequest) -> Work:
        user, environment = self._user(request.user) if request.user else (None, self._environment)
        if self._command_env:
            request = copy.deepcopy(request)
            request.env.update({**self._command_env, **request.env})
        launch = launch_for(request, environment, user)
        if request.shell:
            return ShellCommand(request, launch, self._shells, self._spawner, environment)
        kind = TerminalCommand if launch.terminal else Command
        return kind(launch, request.script or shlex.join(request.argv), self._spawner)

    def tool_call(self, tool: ToolDefinition, arguments: dict[str, Any], request: ExecuteRequest) -> Work:
        if request.user:
            raise field_refusal("user", "a tool runs as the sandbox's own user")
        limits = (
            fields.seconds("timeout", request.timeout),
            tool.timeout,
            tool.name in ("shell", "run_code") and not tool.command and arguments.get("timeout"),
        )
        timeout = min(filter(None, limits), default=None)
        path = arguments.get("path") or workspace.path
        match tool.name:
            case "shell":
                return self.command(_timed(_shell_request(arguments), timeout))
            case "search":
                search = self.command(_timed(ExecuteRequest(argv=search_argv(arguments)), timeout))
                search.quotes_files = True
                return search
            case "read":
                count = arguments.get("line_count")
                return ReadTool(
                    path, int(arguments.get("first_line", 1)), count and int(count), self._report_bytes
                )
            case "list":
                return ListTool(path, arguments.get("recursive", False), self._report_bytes)
            case "edit":
                return ChangeTool(Edit(EditFileRequest(**arguments)))
            case "write":
                with self._provenance.running():
                    return ChangeTool(Write(_draft(path, arguments["content"].encode())))
            case "run_code" if not tool.command:
                code = RunCodeRequest(code=arguments["code"], language=arguments.get("language", ""))
                code.timeout.FromNanoseconds(round((timeout or 0) * 1e9))
                return self.code(code, for_a_model=True)
            case "checkpoint" if not tool.command:
                return TakeCheckpoint(self._checkpointer, arguments.get("name", ""))
            case "undo" if not tool.command:
                return Undo(self._checkpointer, self._provenance, arguments.get("to", ""))
        given = json.dumps(arguments, ensure_ascii=False)
        launch = Launch(
            list(tool.command), workspace.path, self._environment, stdin=given.encode(), timeout=timeout
        )
        return _ToolCommand(tool, launch, f"{tool.name} {given}", self._spawner)

    def _user(self, name: str) -> tuple[Account, Mapping[str, str]]:
        if not ((users := self._spawner.users) and self._policy.filesystem.writable_root):
            problem = "only a sandbox with filesystem.writable_root has other users"
            raise field_refusal("user", problem, Reason.POLICY_UNENFORCEABLE)
        from agent_service.processes.users import variables_of

        account = users.find(fields.label("user", name, 128))
        own = {} if account == users.default else variables_of(account)
        if (
            account.name == WRITABLE_ROOTS_USER
            and self._policy.filesystem.home == self._policy.filesystem.HOME_USER
        ):
            own["HOME"] = USER_HOME
        return account, self._environment | own


def _timed(request: ExecuteRequest, seconds: float | None) -> ExecuteRequest:
    request.timeout.FromNanoseconds(round((seconds or 0) * 1e9))
    return request


def _shell_request(arguments: dict[str, Any]) -> ExecuteRequest:
    interactive = arguments.get("interactive", False)
    return ExecuteRequest(
        script=arguments["command"] or ":",
        cwd=arguments.get("cwd", ""),
        shell=arguments.get("shell", ""),
        terminal=_MODELS_TERMINAL if interactive else None,
        env=_MODELS_ENVIRONMENT if interactive else None,
    )


def _draft(path: str, content: bytes) -> Draft:
    with paths.explained(path):
        draft = Draft(paths.resolve_file(path), mode=None)
        try:
            draft.write(content)
        except OSError:
            draft.discard()
            raise
    return draft
