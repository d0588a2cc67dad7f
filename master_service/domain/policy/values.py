"""The kinds of value in a policy. Each function takes a field's name and its value, and gives that value in
its one normal form, or refuses a malformed one.
"""

import math
import posixpath
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from master_service.domain.destinations import Upstream, normal_destination
from master_service.domain.paths import is_chat_path
from sandward.wire import fields
from sandward.wire.boot import TOOL_NAME_PATTERN
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.variables import VARIABLE_NAME, VARIABLE_REFERENCE

_MAX_LIST_ENTRIES = 128
_MAX_ENTRYPOINT_BYTES = 16 * 1024
_MAX_ENVIRONMENT_BYTES = 32 * 1024
_MAX_READY_SECONDS = 600


class Isolation(IntEnum):
    PROCESS = 1
    CONTAINER = 2
    VIRTUALIZED = 3


class CheckpointMode(IntEnum):
    MANUAL = 1
    AUTO = 2


class Review(IntEnum):
    ALL = 1
    GIT = 2


class Unlisted(IntEnum):
    DENY = 1
    ASK = 2


class OnExpiry(IntEnum):
    DELETE = 1
    STOP = 2
    PAUSE = 3


class Home(IntEnum):
    CHAT = 1
    USER = 2


class WorkspacePath(IntEnum):
    FIXED = 1
    HOST = 2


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


class Variable(NamedTuple):
    name: str
    value: str


def as_given(field: str, value: Any) -> Any:
    return value


def label(field: str, text: str) -> str:
    return fields.label(field, text, 512, required=False)


def positive(field: str, limit: float) -> float:
    if not 0 < limit < math.inf:
        raise _invalid(field, "must be above zero")
    return limit


def paths(field: str, entries: tuple[str, ...]) -> tuple[str, ...]:
    def normal(path: str) -> str:
        if not fields.path(field, path).startswith("/") or ".." in path.split("/"):
            raise ValueError(f"{path!r} must be an absolute path with no '..' in it")
        if "*" in path or "?" in path:
            raise ValueError(f"{path!r} is a pattern; list each path, or the folder that holds them")
        return posixpath.normpath("/" + path.lstrip("/"))

    return _sorted_set(field, entries, normal)


def host_paths(field: str, entries: tuple[str, ...]) -> tuple[str, ...]:
    for path in filter(is_chat_path, normal := paths(field, entries)):
        raise _invalid(field, f"{path} is writable already; list only host paths")
    return normal


def destinations(field: str, entries: tuple[str, ...]) -> tuple[str, ...]:
    return _sorted_set(field, entries, normal_destination)


def upstreams(field: str, entries: tuple[Upstream, ...]) -> tuple[Upstream, ...]:
    normal = _sorted_set(field, entries, Upstream.checked)
    if len({each.name for each in normal}) < len(normal):
        raise _invalid(field, "two have the same name")
    return normal


def tools(field: str, entries: tuple[str, ...]) -> tuple[str, ...]:
    def normal(tool: str) -> str:
        if not re.fullmatch(TOOL_NAME_PATTERN, tool):
            raise ValueError(f"{tool!r} is not a tool's name")
        return tool

    return _sorted_set(field, entries, normal)


def image_patterns(field: str, entries: tuple[str, ...]) -> tuple[str, ...]:
    return _sorted_set(field, entries, lambda pattern: fields.label(field, pattern, 512))


def variables(field: str, entries: tuple[Variable, ...]) -> tuple[Variable, ...]:
    def normal(variable: Variable) -> Variable:
        if not re.fullmatch(VARIABLE_NAME, variable.name):
            raise ValueError(f"{variable.name[:100]!r} is not a variable's name")
        if "\0" in variable.value:
            raise ValueError(f"{variable.name} holds a NUL character")
        if "${" in re.sub(VARIABLE_REFERENCE, "", variable.value):
            raise ValueError(f"{variable.name} may refer only to ${{NAME}}; for a plain ${{, write $${{")
        return variable

    fields.check_size(field, len("".join(map("=".join, entries)).encode()), _MAX_ENVIRONMENT_BYTES)
    return _sorted_set(field, entries, normal)


def laid_over(own: tuple[Variable, ...], inherited: tuple[Variable, ...]) -> tuple[Variable, ...]:
    return tuple(sorted({each.name: each for each in (*inherited, *own)}.values()))


def rules(field: str, entries: tuple[CommandRule, ...]) -> tuple[CommandRule, ...]:
    def normal(rule: CommandRule) -> CommandRule:
        fields.label(field, rule.match, 1024, required=False)
        if re.search(r"[^\S ]", rule.match):
            raise ValueError(f"{rule.match!r} has a space that is not a plain one, and would match nothing")
        try:
            words = list(shlex.shlex(rule.match, posix=False, punctuation_chars=True))
            shlex.split(rule.match)
        except ValueError as error:
            raise ValueError(f"{rule.match!r}: {str(error).lower()}") from None
        if words[:1] in ([], ["$"]) or any(word[0] in "|&;<>()" for word in words):
            raise ValueError(f"{rule.match!r} must be one program and its first words, such as 'git push'")
        return CommandRule(rule.match.strip(), rule.decision)

    return _sorted_set(field, entries, normal)


def entrypoint(field: str, value: Entrypoint) -> Entrypoint:
    words = " ".join(value.argv)
    fields.check_size(f"{field}.argv", len(words.encode()), _MAX_ENTRYPOINT_BYTES)
    if "\0" in words or ((value.argv or value.port) and not any(value.argv[:1])):
        raise _invalid(f"{field}.argv", "must name a program, and hold no NUL character")
    if not 0 <= value.port < 65536:
        raise _invalid(f"{field}.port", "must be from 1 to 65535")
    if value.ready_timeout > _MAX_READY_SECONDS:
        raise _invalid(f"{field}.ready_timeout", f"must be at most {_MAX_READY_SECONDS} s")
    return value


def _sorted_set(field: str, entries: tuple[Any, ...], normal: Callable[[Any], Any]) -> tuple[Any, ...]:
    if len(entries) > _MAX_LIST_ENTRIES:
        raise _invalid(field, f"has more than {_MAX_LIST_ENTRIES} entries")
    try:
        return tuple(sorted(set(map(normal, entries))))
    except ValueError as error:
        raise _invalid(field, str(error)) from None


def _invalid(field: str, problem: str) -> Refusal:
    return field_refusal(field, problem, Reason.INVALID_POLICY)
