"""Judges one action: keeps the findings, and sends each command to what knows its program."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from agent_service.gate.bash.scanner import Scanner
from agent_service.gate.bash.scope import Function, Outcome, Scope, either, unchanged
from agent_service.gate.bash.word_scanner import MAX_DEPTH
from agent_service.gate.dispatch import judge_program
from agent_service.gate.effects import Effects
from agent_service.gate.file_view import FileView
from agent_service.gate.findings import Finding, Harm, PastLimit, Risk, Unreadable
from agent_service.gate.flow import Flow
from agent_service.gate.overrides import Override, Overrides
from agent_service.gate.values import UNKNOWN, readable
from agent_service.gate.walls import Walls
from sandward.wire.boot import UNREADABLE_RULE

# Commands judged, counting each turn of a loop and each call of a function.
MAX_STEPS = 10_000
_MAX_CODE_CHARACTERS = 2**20
_MAX_PATTERN_CHARACTERS = 16 * 1024
_SHOWN_CHARACTERS = 300


class OutOfSteps(Exception):
    """The judge has taken as many steps as it may."""


class Judge:
    def __init__(self, files: FileView, walls: Walls, overrides: Overrides, steps: int = MAX_STEPS) -> None:
        self.walls = walls
        self.findings: list[Finding] = []
        self.effects = Effects(files, self.report)
        # Functions that were defined, by identity. Something unseen may call them.
        self.uncalled: dict[int, tuple[Function, Scope]] = {}
        # Where a break, a continue or a return left the innermost loop or function.
        self.jumps: list[Scope] = []
        self.traps: list[str] = []
        # After `exec < FILE`, no command's input is known.
        self.stdin_replaced = False
        # Whether some shell code could not be parsed.
        self.unparsed = False
        self._overrides = overrides
        self._steps, self._characters = steps, _MAX_CODE_CHARACTERS
        self._depth = 0
        self._source = ""
        self._calling: list[int] = []
        # Inside a command that runs another elsewhere: what that place is.
        self._elsewhere: Harm | None = None
        # The rule that allows the command in hand, and the one that allows the script file it is in.
        self._allowed_by: Override | None = None
        self._file_allowed_by: Override | None = None

    def report(self, risk: Risk, rule: str, reason: str, harm: Harm = Harm.ANY) -> None:
        decision = ""
        if self._allowed_by:
            rule, decision = f"policy: {self._allowed_by.match}", "allow"
        shown = readable(reason)[:_SHOWN_CHARACTERS]
        self.findings.append(Finding(risk, rule, shown, self._source, decision, self._elsewhere or harm))

    def unreadable(self, why: str) -> None:
        self.report(Risk.P1, UNREADABLE_RULE, f"can't be read beforehand: {why}", Harm.CODE)

    def code(self, text: str | None, what: str) -> str | None:
        """Code that is known whole. Otherwise says why it isn't, and gives None. None is open input."""
        if text is None:
            self.report(
                Risk.P1,
                f"{UNREADABLE_RULE}.input",
                f"leaves {what} to read code from its input, and later input goes unchecked",
                Harm.CODE,
            )
        elif UNKNOWN in (text := self.effects.texts.loaded(text)):
            self.unreadable(f"the code for {what} is known only when it runs")
        else:
            self._characters -= len(text)
            if self._characters < 0:
                raise PastLimit(f"it runs more than {_MAX_CODE_CHARACTERS} characters of code")
            return text
        return None

    def is_too_long(self, code: str, what: str) -> bool:
        """For languages that are read by patterns, whose time can grow with the square of the length."""
        if too_long := len(code) > _MAX_PATTERN_CHARACTERS:
            self.unreadable(f"the code for {what} is longer than {_MAX_PATTERN_CHARACTERS} characters")
        return too_long

    def script(self, text: str | None, scope: Scope, stdin: str | None, what: str = "the shell") -> Outcome:
        if (known := self.code(text, what)) is not None:
            try:
                with self.nested():
                    script = Scanner(known).script()
                    first_trap = len(self.traps)
                    outcome = Flow(self, script).run(script.tree(), scope, stdin)
                    traps, self.traps = self.traps[first_trap:], self.traps[:first_trap]
                    for trap in traps:
                        self.script(trap, outcome.after or scope, UNKNOWN, "trap")
                    return outcome
            except Unreadable as problem:
                self.unparsed = True
                with self.reading(self._source or known):
                    self.unreadable(str(problem))
        return unchanged(scope.after_unknown_code())

    def program_file(self, text: str, scope: Scope, stdin: str | None, name: str) -> Outcome:
        """For a file that runs in a shell of its own, whose functions end with it."""
        shared = re.search(r"\b(export|declare|typeset|set)\s+-\w*[fa]|allexport|not_found_handle", text)
        with contextlib.nullcontext() if shared else self.forgetting_functions():
            return self.script_file(text, scope, stdin, name)

    def script_file(self, text: str, scope: Scope, stdin: str | None, name: str) -> Outcome:
        """A rule that allows running a file allows what is in it, unless another rule says otherwise."""
        outer, self._file_allowed_by = self._file_allowed_by, self._allowed_by
        try:
            with self.catching_jumps() as jumps:
                outcome = self.script(text, scope, stdin, name)
            return unchanged(either(outcome.after, *jumps) or scope)
        except PastLimit as problem:
            self.unreadable(f"{name}: {problem}")
            return unchanged(scope.after_unknown_code())
        finally:
            self._file_allowed_by = outer

    def invoke(self, words: list[str], scope: Scope, stdin: str | None) -> Outcome:
        self._steps -= 1 + len(words) // 64
        if self._steps < 0:
            raise OutOfSteps
        if not words:
            return unchanged(scope)
        rule, first, outer = self._overrides.find(words), len(self.findings), self._allowed_by
        self._allowed_by = rule if rule and rule.decision == "allow" else self._file_allowed_by
        try:
            with self.nested():
                stdin = UNKNOWN if self.stdin_replaced else stdin
                # A name may be a function only on some paths, so it is judged as a program too.
                outcome = judge_program(self, words, scope, stdin)
                if functions := scope.functions.get(words[0]):
                    ends = [self._call(function, words, scope, stdin) for function in functions]
                    outcome = unchanged(either(outcome.after, *ends))
        finally:
            self._allowed_by = outer
        if rule and rule.decision != "allow":
            risk = min((each.risk for each in self.findings[first:]), default=Risk.P2)
            reason = f"matches the policy's rule to {rule.decision} `{rule.match}`"
            self.findings.append(Finding(risk, f"policy: {rule.match}", reason, self._source, rule.decision))
        return outcome

    def command(self, words: list[str], scope: Scope, stdin: str | None) -> Outcome:
        """For words that no shell has read."""
        with self.reading(shlex.join(words)):
            return self.invoke(words, scope, stdin)

    def declared(self, name: str, risk: Risk, words: str) -> None:
        """A tool, whose manifest says how much harm it does. The policy's rules match its name."""
        rule = self._overrides.find([name])
        label = f"policy: {rule.match}" if rule else f"tool.{name}"
        reason = f"is a tool of class {risk.name}"
        self.findings.append(
            Finding(risk, label, reason, words[:_SHOWN_CHARACTERS], rule.decision if rule else "")
        )

    def finish(self) -> None:
        while self.uncalled:
            function, scope = next(iter(self.uncalled.values()))
            self._call(function, None, scope, UNKNOWN)

    @contextlib.contextmanager
    def reading(self, source: str) -> Iterator[None]:
        """Findings made meanwhile quote this. A rule for an outer command covers none of them."""
        outer = self._source, self._allowed_by
        self._source, self._allowed_by = readable(source[:_SHOWN_CHARACTERS]), self._file_allowed_by
        try:
            yield
        finally:
            self._source, self._allowed_by = outer

    @contextlib.contextmanager
    def elsewhere(self, place: Harm) -> Iterator[None]:
        """Whatever is found meanwhile happens there."""
        outer, self._elsewhere = self._elsewhere, self._elsewhere or place
        try:
            yield
        finally:
            self._elsewhere = outer

    @contextlib.contextmanager
    def forgetting_functions(self) -> Iterator[None]:
        """A function that is defined meanwhile is judged only if it is seen to be called."""
        known = set(self.uncalled)
        yield
        self.uncalled = {key: each for key, each in self.uncalled.items() if key in known}

    @contextlib.contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        try:
            if self._depth > MAX_DEPTH:
                raise PastLimit(f"it is nested more than {MAX_DEPTH} deep")
            yield
        finally:
            self._depth -= 1

    @contextlib.contextmanager
    def catching_jumps(self) -> Iterator[list[Scope]]:
        outer, self.jumps = self.jumps, []
        try:
            yield self.jumps
        finally:
            # `break 2`, or a return from inside a loop, goes further out.
            self.jumps = outer + self.jumps[-8:]

    def _call(
        self, function: Function, words: list[str] | None, scope: Scope, stdin: str | None
    ) -> Scope | None:
        self.uncalled.pop(id(function), None)
        if self._calling.count(id(function)) > 1:
            return scope
        # A call from inside itself stands for all deeper ones, so it assumes nothing.
        start = scope.forget_all() if id(function) in self._calling else scope
        arguments = tuple(words) if words and start is scope else None
        self._calling.append(id(function))
        try:
            with self.catching_jumps() as jumps:
                outcome = Flow(self, function.script).run(
                    function.body, replace(start, arguments=arguments), stdin
                )
                end = either(scope, outcome.after, *jumps)
        except Unreadable as problem:
            self.unreadable(str(problem))
            end = scope
        finally:
            self._calling.pop()
        return end and replace(end, arguments=scope.arguments)
