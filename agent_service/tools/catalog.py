"""The tools that this sandbox has. Manifests are read at each use, so an operator's edit shows at once."""

import re
from pathlib import Path
from typing import Any

from agent_service.processes.launch import MAX_INPUT_BYTES
from agent_service.startup.profile import Profile
from agent_service.tools.definition import BUILT_IN, FOR_CHECKPOINTS, RUN_CODE, ToolDefinition
from sandward.agent.v1.agent_pb2 import ListToolsResponse, ToolCall
from sandward.policy.v1.policy_pb2 import Filesystem
from sandward.wire import fields
from sandward.wire.boot import TOOL_NAME_PATTERN, TOOLS
from sandward.wire.errors import Reason, Refusal
from sandward.wire.text import whole

_MANIFESTS = ("tool.yaml", "tool.yml", "tool.json")
_MAX_PAGE_BYTES = 2**20


class Catalog:
    def __init__(self, profile: Profile) -> None:
        self._policy = profile.policy

    def page(self, size: int, start: int, *, interpreter: bool) -> ListToolsResponse:
        built_in = self._built_in(interpreter=interpreter)
        entries: list[str | Path] = [*built_in, *self._manifests().values()]
        response = ListToolsResponse()
        for position, entry in enumerate(entries[start:], start):
            if position - start == size or response.ByteSize() > _MAX_PAGE_BYTES:
                response.next_page_token = fields.page_token(position)
                break
            try:
                tool = built_in[entry] if isinstance(entry, str) else _read(entry)
            except ValueError as problem:
                response.broken_tools.add(name=whole(Path(entry).parent.name), problem=whole(str(problem)))
            else:
                listed = response.tools.add(name=tool.name, description=tool.description, risk=tool.risk)
                listed.parameters.update(tool.parameters)
        return response

    def resolve(self, call: ToolCall) -> tuple[ToolDefinition, dict[str, Any]]:
        """The tool, and the call's arguments once they fit its schema."""
        from agent_service.tools.schemas import parse_arguments

        fields.check_size("tool.arguments", len(call.arguments.encode()), MAX_INPUT_BYTES)
        if call.name in (built_in := self._built_in(interpreter=call.name == RUN_CODE.name)):
            tool = built_in[call.name]
        elif manifest := self._manifests().get(call.name):
            try:
                tool = _read(manifest)
            except ValueError as problem:
                raise Refusal(Reason.TOOL_BROKEN, str(problem)) from None
        else:
            names = ", ".join([*self._built_in(), *self._manifests()]) or "none"
            raise Refusal(
                Reason.TOOL_NOT_FOUND, f"this sandbox has no tool {call.name[:100]!r}; it has: {names}"
            )
        # Many models write null for an argument that they leave out. A manifest's schema may mean it.
        return tool, parse_arguments(
            tool.name, call.arguments, tool.parameters, null_is_unset=not tool.command
        )

    def _built_in(self, *, interpreter: bool = False) -> dict[str, ToolDefinition]:
        automatic = self._policy.filesystem.checkpoints == Filesystem.CHECKPOINTS_AUTO
        offered = BUILT_IN | FOR_CHECKPOINTS if automatic else BUILT_IN
        if (interpreter or RUN_CODE.name in self._policy.tools.values) and not any(
            Path(TOOLS, RUN_CODE.name, name).exists() for name in _MANIFESTS
        ):
            offered = offered | {RUN_CODE.name: RUN_CODE}
        return {name: tool for name, tool in offered.items() if self._allows(name)}

    def _allows(self, name: str) -> bool:
        return not self._policy.HasField("tools") or name in self._policy.tools.values

    def _manifests(self) -> dict[str, Path]:
        found = sorted(path for name in _MANIFESTS for path in Path(TOOLS).glob(f"*/{name}"))
        taken = self._built_in().keys() & FOR_CHECKPOINTS.keys()
        named = {path.parent.name: path for path in found}
        return {name: path for name, path in named.items() if self._allows(name) and name not in taken}


def _read(manifest: Path) -> ToolDefinition:
    from agent_service.tools.manifest import read_manifest

    if manifest.parent.name in BUILT_IN:
        raise ValueError(f"{manifest}: a built-in tool has that name")
    if not re.fullmatch(TOOL_NAME_PATTERN, manifest.parent.name):
        raise ValueError(f"{manifest}: a tool's name is up to 64 letters, digits, underscores and hyphens")
    return read_manifest(manifest)
