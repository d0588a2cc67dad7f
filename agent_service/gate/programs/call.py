"""One command, as a handler gets it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from agent_service.gate.bash.scope import Outcome, Scope
from agent_service.gate.judging import Judging
from agent_service.gate.programs.arguments import Arguments
from agent_service.gate.programs.catalog import Program


@dataclass(frozen=True)
class Call:
    judge: Judging
    name: str
    program: Program
    arguments: Arguments
    # Those after the subcommand, if its form has one.
    operands: list[str]
    scope: Scope
    stdin: str | None
    # Before an option changed the directory.
    outer_scope: Scope

    def detail(self, key: str) -> list[str]:
        return self.program.details.get(key, "").split()


# Gives what the command prints if that is known, or its whole outcome if it changes the shell.
Handler: TypeAlias = Callable[[Call], Outcome | str | None]
