"""What a workload may touch, and how a policy inherits from its profile."""

import dataclasses
import math
import posixpath
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeVar

from master_service.domain.destinations import Upstream, normal_destination
from master_service.domain.paths import is_chat_path
from sandward.wire import fields
from sandward.wire.boot import TOOL_NAME_PATTERN
from sandward.wire.errors import Reason, Refusal, field_refusal

T = TypeVar("T", str, Upstream)

DEFAULT_PROFILE = "default"
MAX_LIST_ENTRIES = 128
_MAX_ENTRYPOINT_BYTES = 16 * 1024
_MAX_READY_SECONDS = 600


class Isolation(IntEnum):
    PROCESS = 1
    CONTAINER = 2
    VIRTUALIZED = 3


class NetworkMode(IntEnum):
    NONE = 1
    ALLOWLIST = 2
    OPEN = 3


class CommandMode(IntEnum):
    STRICT = 1
    GUARDED = 2
    UNCHECKED = 3


class Decision(IntEnum):
    DENY = 1
    ASK = 2
    ALLOW = 3


@dataclass(frozen=True, order=True)
class CommandRule:
    match: str
    decision: Decision


@dataclass(frozen=True)
class Entrypoint:
    argv: tuple[str, ...]
    port: int = 0
    ready_timeout: float = 30


@dataclass(frozen=True)
class Policy:
    """None stands for unset."""

    profile: str | None = None
    isolation: Isolation | None = None
    backend: str | None = None
    image: str | None = None
    read_only: tuple[str, ...] | None = None
    read_write: tuple[str, ...] | None = None
    denied: tuple[str, ...] | None = None
    staged: bool | None = None
    network: NetworkMode | None = None
    allow: tuple[str, ...] | None = None
    upstreams: tuple[Upstream, ...] | None = None
    memory: int | None = None
    cpus: float | None = None
    processes: int | None = None
    tools: tuple[str, ...] | None = None
    entrypoint: Entrypoint | None = None
    commands: CommandMode | None = None
    rules: tuple[CommandRule, ...] | None = None

    def inheriting(self, parent: "Policy") -> "Policy":
        merged = dataclasses.replace(parent, **{k: v for k, v in vars(self).items() if v is not None})
        if merged.network and merged.network != NetworkMode.ALLOWLIST:
            return dataclasses.replace(merged, allow=self.allow or (), upstreams=self.upstreams or ())
        return merged

    def is_plain(self) -> bool:
        """Whether it asks for nothing that the lightest backend could lack."""
        return not any(
            (self.isolation, self.backend, self.image, self.staged, self.memory, self.cpus, self.processes)
        )

    def first_difference(self, other: "Policy") -> str | None:
        return next((field_name(k) for k, v in vars(self).items() if v != getattr(other, k)), None)

    def checked(self) -> "Policy":
        """The same policy in its one normal form. Refuses a malformed one."""
        for name in ("profile", "backend", "image"):
            fields.label(field_name(name), getattr(self, name) or "", 512, required=False)
        for name in ("memory", "cpus", "processes"):
            limit = getattr(self, name)
            if limit is not None and not 0 < limit < math.inf:
                raise policy_refusal(name, "must be above zero")
        for name in ("read_only", "read_write", "denied", "allow", "upstreams", "tools", "rules"):
            if len(getattr(self, name) or ()) > MAX_LIST_ENTRIES:
                raise policy_refusal(name, f"has more than {MAX_LIST_ENTRIES} entries")
        for tool in self.tools or ():
            if not re.fullmatch(TOOL_NAME_PATTERN, tool):
                raise policy_refusal("tools", f"{tool!r} is not a tool's name")
        if self.entrypoint:
            _check_entrypoint(self.entrypoint)
        normal = dataclasses.replace(
            self,
            rules=self.rules and tuple(sorted(set(map(_rule, self.rules)))),
            tools=self.tools and tuple(sorted(set(self.tools))),
            read_only=_paths("read_only", self.read_only),
            read_write=_paths("read_write", self.read_write),
            denied=_paths("denied", self.denied),
            allow=self.allow and _normal("allow", self.allow, normal_destination),
            upstreams=self.upstreams and _normal("upstreams", self.upstreams, Upstream.checked),
        )
        if len({each.name for each in normal.upstreams or ()}) < len(normal.upstreams or ()):
            raise policy_refusal("upstreams", "two have the same name")
        for path in normal.read_write or ():
            if is_chat_path(path):
                raise policy_refusal("read_write", f"{path} is writable already; list only host paths")
        return normal


DEFAULTS = Policy(
    read_only=(),
    read_write=(),
    denied=(),
    staged=False,
    network=NetworkMode.NONE,
    allow=(),
    upstreams=(),
    commands=CommandMode.GUARDED,
    rules=(),
)

_FIELD_NAMES = {
    **{name: f"filesystem.{name}" for name in ("read_only", "read_write", "denied", "staged")},
    **{name: f"limits.{name}" for name in ("memory", "cpus", "processes")},
    "network": "network.mode",
    "allow": "network.allow",
    "upstreams": "network.upstreams",
    "commands": "commands.mode",
    "rules": "commands.rules",
}


def field_name(attribute: str) -> str:
    return "policy." + _FIELD_NAMES.get(attribute, attribute)


def policy_refusal(attribute: str, problem: str, reason: Reason = Reason.INVALID_POLICY) -> Refusal:
    return field_refusal(field_name(attribute), problem, reason)


def _paths(attribute: str, paths: tuple[str, ...] | None) -> tuple[str, ...] | None:
    for path in paths or ():
        if not fields.path(field_name(attribute), path).startswith("/") or ".." in path.split("/"):
            raise policy_refusal(attribute, f"{path!r} must be an absolute path with no '..' in it")
        if "*" in path or "?" in path:
            raise policy_refusal(
                attribute, f"{path!r} is a pattern; list each path, or the folder that holds them"
            )
    return paths and tuple(sorted({posixpath.normpath("/" + path.lstrip("/")) for path in paths}))


def _rule(rule: CommandRule) -> CommandRule:
    fields.label(field_name("rules"), rule.match, 1024, required=False)
    if re.search(r"[^\S ]", rule.match):
        raise policy_refusal(
            "rules", f"{rule.match!r} has a space that is not a plain one, and would match nothing"
        )
    try:
        words = list(shlex.shlex(rule.match, posix=False, punctuation_chars=True))
        shlex.split(rule.match)
    except ValueError as error:
        raise policy_refusal("rules", f"{rule.match!r}: {str(error).lower()}") from None
    if words[:1] in ([], ["$"]) or any(word[0] in "|&;<>()" for word in words):
        raise policy_refusal(
            "rules", f"{rule.match!r} must be one program and its first words, such as 'git push'"
        )
    return CommandRule(rule.match.strip(), rule.decision)


def _check_entrypoint(entrypoint: Entrypoint) -> None:
    words = " ".join(entrypoint.argv)
    fields.check_size(field_name("entrypoint.argv"), len(words.encode()), _MAX_ENTRYPOINT_BYTES)
    if "\0" in words or ((entrypoint.argv or entrypoint.port) and not any(entrypoint.argv[:1])):
        raise policy_refusal("entrypoint.argv", "must name a program, and hold no NUL character")
    if not 0 <= entrypoint.port < 65536:
        raise policy_refusal("entrypoint.port", "must be from 1 to 65535")
    if entrypoint.ready_timeout > _MAX_READY_SECONDS:
        raise policy_refusal("entrypoint.ready_timeout", f"must be at most {_MAX_READY_SECONDS} s")


def _normal(attribute: str, entries: tuple[T, ...], normal: Callable[[T], T]) -> tuple[T, ...]:
    try:
        return tuple(sorted(set(map(normal, entries))))
    except ValueError as error:
        raise policy_refusal(attribute, str(error)) from None
