"""What is known of a shell at one point of a script."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import tree_sitter

from agent_service.gate.bash.syntax import Script
from agent_service.gate.values import FRAGMENT, OWN_JOB, UNKNOWN, Glob, any_match, is_unknown
from sandward.wire.boot import WORKSPACE

_MAX_DIRECTORIES = 4
_MAX_VALUE_LENGTH = 2**17
_NUMBERS = {
    "$",
    "?",
    "#",
    "RANDOM",
    "SRANDOM",
    "BASHPID",
    "PPID",
    "SECONDS",
    "EPOCHSECONDS",
    "UID",
    "HOSTNAME",
}
# Bash sets these itself.
_BASHS_OWN = re.compile(
    r"BASH.*|COMP.*|HIST.*|OPT.*|PS[0-4]|.*PWD|.*TYPE|[_@*-]|\d+|COLUMNS|LINES|COPROC.*|DIRSTACK|EPOCHREALTIME|EUID"
    r"|FUNCNAME|GROUPS|IFS|LINENO|MAPFILE|PATH|PIPESTATUS|REPLY|SHELL(OPTS)?|SHLVL|TERM"
)
EVERY_NAME = "*"


class Function(NamedTuple):
    script: Script
    body: tree_sitter.Node


@dataclass(frozen=True, slots=True)
class Scope:
    # Each directory that the shell may be in: a cd can fail.
    directories: tuple[str, ...]
    variables: Mapping[str, str] = field(default_factory=dict)
    # Whether a variable that isn't among those is unset. Otherwise it may hold anything.
    knows_all_variables: bool = False
    exported: frozenset[str] = frozenset()
    # Variables that an assignment may not set as written: read-only ones, references and their kind.
    untracked: frozenset[str] = frozenset()
    # Each definition that a name may have.
    functions: Mapping[str, tuple[Function, ...]] = field(default_factory=dict)
    # Folders that an earlier command has surely made.
    folders: frozenset[str] = frozenset()
    # $0 and on, if known.
    arguments: tuple[str, ...] | None = None
    # On another machine or in a container, whose files the gate can't look at.
    remote: bool = False

    def value(self, name: str) -> str:
        if name in self.variables:
            return self.variables[name]
        if name.isdecimal() and len(name) < 10 and self.arguments is not None:
            if any(is_unknown(each) or isinstance(each, Glob) for each in self.arguments[1 : int(name)]):
                return UNKNOWN  # That one may be several words, or none.
            return any_match(self.arguments[int(name)]) if int(name) < len(self.arguments) else ""
        if name == "PWD" and len(self.directories) == 1 and name not in self.untracked:
            return self.directories[0]
        if name == "!":
            return OWN_JOB
        return FRAGMENT if name in _NUMBERS or name.startswith("#") else UNKNOWN

    def is_unset(self, name: str) -> bool:
        plain = name.isidentifier() and not (name in _NUMBERS or _BASHS_OWN.fullmatch(name))
        return plain and self.knows_all_variables and name not in self.variables

    def assign(self, values: Mapping[str, str], *, export: bool = False) -> "Scope":
        variables = dict(self.variables)
        for name, value in values.items():
            tracked = self.untracked.isdisjoint((name, EVERY_NAME)) and len(value) < _MAX_VALUE_LENGTH
            variables[name] = value if tracked else UNKNOWN
        return replace(self, variables=variables, exported=self.exported.union(values if export else ()))

    def forget(self, names: Iterable[str]) -> "Scope":
        return self.assign(dict.fromkeys(names, UNKNOWN))

    def forget_all(self) -> "Scope":
        return replace(self.forget(self.variables), knows_all_variables=False)

    def moved_to(self, directories: Iterable[str]) -> "Scope":
        distinct = tuple(dict.fromkeys(directories))
        variables = {name: value for name, value in self.variables.items() if name != "PWD"}
        return replace(
            self,
            directories=distinct if len(distinct) <= _MAX_DIRECTORIES else (UNKNOWN,),
            variables=variables,
        )

    def for_new_shell(self, arguments: tuple[str, ...] | None) -> "Scope":
        # After `set -a` it has the others too.
        inherited = {
            name: value if name in self.exported else UNKNOWN for name, value in self.variables.items()
        }
        inherited = {
            name: value for name, value in inherited.items() if name != "IFS" or name in self.exported
        }
        return replace(self, variables=inherited, arguments=arguments)

    def changed_since(self, earlier: "Scope") -> list[str]:
        return [name for name, value in self.variables.items() if earlier.variables.get(name) != value]

    def after_unknown_code(self) -> "Scope":
        return self.forget_all().moved_to([UNKNOWN])


ELSEWHERE = Scope(("/",), remote=True)


def fresh_scope(environment: Mapping[str, str], directory: str = WORKSPACE) -> Scope:
    return Scope((directory,), knows_all_variables="BASH_ENV" not in environment).assign(
        environment, export=True
    )


def either(*scopes: Scope | None) -> Scope | None:
    """What holds whichever of them the shell is in. None is a point that is never reached."""
    merged = None
    for scope in scopes:
        if merged is None or scope is None or scope is merged:
            merged = merged or scope
            continue
        one, other = merged.variables, scope.variables
        functions = {
            name: tuple(
                {id(each): each for one in (merged, scope) for each in one.functions.get(name, ())}.values()
            )
            for name in {*merged.functions, *scope.functions}
        }
        merged = replace(
            merged.moved_to((*merged.directories, *scope.directories)),
            variables={
                name: one[name] if one.get(name) == other.get(name) else UNKNOWN for name in {*one, *other}
            },
            knows_all_variables=merged.knows_all_variables and scope.knows_all_variables,
            exported=merged.exported & scope.exported,
            untracked=merged.untracked | scope.untracked,
            functions=functions,
            folders=merged.folders & scope.folders,
            arguments=merged.arguments if merged.arguments == scope.arguments else None,
        )
    return merged


class Outcome(NamedTuple):
    """The shell after a command succeeds and after it fails, and what the command prints."""

    succeeded: Scope | None
    failed: Scope | None
    output: str = UNKNOWN

    @property
    def after(self) -> Scope | None:
        return either(self.succeeded, self.failed)


def unchanged(scope: Scope | None, output: str = UNKNOWN) -> Outcome:
    return Outcome(scope, scope, output)
