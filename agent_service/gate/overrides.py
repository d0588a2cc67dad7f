"""The policy's own rules, which override the classifier for the commands that they match."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from agent_service.gate.programs.arguments import parse_arguments
from agent_service.gate.programs.catalog import SYSTEM_FOLDERS, unversioned
from agent_service.gate.values import Glob, is_known, is_unknown

_NOTHING_MORE = "$"
STRICTEST_FIRST = ("deny", "ask", "allow")


@dataclass(frozen=True)
class Override:
    match: str
    decision: str


class Overrides:
    def __init__(self, rules: Iterable[Override]) -> None:
        ordered = sorted(rules, key=lambda rule: STRICTEST_FIRST.index(rule.decision))
        self._rules = [(rule, shlex.split(rule.match)) for rule in ordered]
        self.restrict = any(rule.decision != "allow" for rule in ordered)

    def find(self, words: list[str]) -> Override | None:
        """The strictest rule that matches. One that only an unknown word may match asks."""
        suspected = None
        for rule, pattern in self._rules:
            if rule.decision == "allow":
                if not suspected and _is_exactly(pattern, words):
                    return rule
            elif _may_be(pattern, words, through_unknown=False):
                return rule
            elif _may_be(pattern, words, through_unknown=True):
                suspected = suspected or Override(rule.match, "ask")
        return suspected


def _is_exactly(pattern: list[str], words: list[str]) -> bool:
    """To allow, a rule must be the very words that the command begins with."""
    if pattern[-1] == _NOTHING_MORE and len(pattern := pattern[:-1]) != len(words):
        return False
    folder, name = os.path.split(words[0])
    given = [name if folder in SYSTEM_FOLDERS and "/" not in pattern[0] else words[0], *words[1:]]
    return len(given) >= len(pattern) and all(
        word == wanted
        or (is_known(word) and not isinstance(word, Glob) and ".." not in word and fnmatchcase(word, wanted))
        for wanted, word in zip(pattern, given, strict=False)
    )


def _may_be(pattern: list[str], words: list[str], *, through_unknown: bool) -> bool:
    """To restrict, it is enough that its words come in order, and that its options are somewhere."""
    program, wanted_program = os.path.basename(words[0]), os.path.basename(pattern[0])
    if not any(fnmatchcase(each, wanted_program) for each in (program, unversioned(program))):
        return False
    if through_unknown:
        return any(map(is_unknown, words[1:])) and _leads_like(pattern, words)
    wanted = parse_arguments([word for word in pattern[1:] if word != _NOTHING_MORE])
    given = parse_arguments(words[1:])
    operands = iter(given.operands)
    options = [name for name in wanted.options if name.startswith("--") or len(name) == 2]
    return all(given.has(name) for name in options) and all(
        any(_names_the_same(operand, each) for operand in operands) for each in wanted.operands
    )


def _names_the_same(operand: str, wanted: str) -> bool:
    return fnmatchcase(operand, wanted) or fnmatchcase(os.path.normpath(operand), os.path.normpath(wanted))


def _leads_like(pattern: list[str], words: list[str]) -> bool:
    """`git $x` may be `git push`, but `git log $x` is not."""
    wanted, given = parse_arguments(pattern[1:]), parse_arguments(words[1:])
    if not wanted.operands or not given.operands or given.after_option(0):
        return True
    return is_unknown(given.operands[0]) or fnmatchcase(given.operands[0], wanted.operands[0])
