"""What the readers of scripts and programs may ask of the judge that calls them. See judge.py."""

from contextlib import AbstractContextManager
from typing import Protocol

from agent_service.gate.bash.scope import Function, Outcome, Scope
from agent_service.gate.effects import Effects
from agent_service.gate.findings import Finding, Harm, Risk
from agent_service.gate.walls import Walls


class Judging(Protocol):
    findings: list[Finding]
    effects: Effects
    walls: Walls
    uncalled: dict[int, tuple[Function, Scope]]
    jumps: list[Scope]
    traps: list[str]
    stdin_replaced: bool

    def report(self, risk: Risk, rule: str, reason: str, harm: Harm = ...) -> None: ...

    def unreadable(self, why: str) -> None: ...

    def code(self, text: str | None, what: str) -> str | None: ...

    def is_too_long(self, code: str, what: str) -> bool: ...

    def script(self, text: str | None, scope: Scope, stdin: str | None, what: str = ...) -> Outcome: ...

    def program_file(self, text: str, scope: Scope, stdin: str | None, name: str) -> Outcome: ...

    def script_file(self, text: str, scope: Scope, stdin: str | None, name: str) -> Outcome: ...

    def invoke(self, words: list[str], scope: Scope, stdin: str | None) -> Outcome: ...

    def reading(self, source: str) -> AbstractContextManager[None]: ...

    def elsewhere(self, place: Harm) -> AbstractContextManager[None]: ...

    def forgetting_functions(self) -> AbstractContextManager[None]: ...

    def nested(self) -> AbstractContextManager[None]: ...

    def catching_jumps(self) -> AbstractContextManager[list[Scope]]: ...
