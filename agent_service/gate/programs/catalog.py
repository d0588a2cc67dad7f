"""Loads the rules in ../rules/, and finds the form that a command has. docs/approvals.md has the format."""

import functools
import itertools
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from agent_service.gate.programs.arguments import Arguments
from agent_service.gate.values import ITEM, UNKNOWN, is_unknown

ANY_OTHER = "*"
SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin")
_VERSION_SUFFIX = re.compile(r"[-.]?[0-9][0-9.]*$|\.exe$")


@dataclass(frozen=True)
class Form:
    """One way of calling a program. Its fields that name words are selectors: see `select`."""

    id: str = ""
    when: str = ""
    risk: str = ""
    why: str = ""
    deletes: str = ""
    # What it does to them, if that isn't quite deleting; and the options that make it recursive, or "always".
    verb: str = "deletes"
    wide: str = ""
    replaces: str = ""
    creates: str = ""
    edits: str = ""
    # How many operands come before the command that it runs.
    runs: int | None = None
    script: str = ""
    remote: bool = False
    handler: str = ""
    # One of findings.Harm, if not its program's.
    harm: str = ""
    # It applies only where a network could carry it.
    online: bool = False

    @staticmethod
    def select(selector: str, arguments: Arguments, operands: list[str]) -> list[str]:
        """A selector lists: all, first, rest, last, joined; options; and prefixes such as "of="."""
        chosen = []
        for term in selector.split():
            if term.startswith("-"):
                chosen += arguments.values(term)
            elif term.endswith("="):
                chosen += [each.removeprefix(term) for each in operands if each.startswith(term)]
            else:
                parts = {"all": operands, "first": operands[:1], "rest": operands[1:], "last": operands[-1:]}
                chosen += [" ".join(operands)] if term == "joined" else parts[term]
        return chosen


@dataclass(frozen=True)
class Program:
    names: str
    default: Form
    forms: tuple[Form, ...] = ()
    # Options that take a value, that change the directory, and that make it change nothing.
    values: frozenset[str] = frozenset()
    chdir: str = ""
    dry_run: str = "--dry-run --dryrun"
    # Its first argument is options even with no dash.
    bare_options: bool = False
    # Options that make it act on another machine.
    elsewhere: str = ""
    # For a handler.
    details: dict[str, str] = field(default_factory=dict)

    def form_of(
        self, arguments: Arguments, exists: Callable[[str], bool], *, online: bool
    ) -> tuple[Form, int]:
        """The first form that fits, and how many operands it took for its subcommand."""
        for form in self.forms:
            if (online or not form.online) and (
                taken := _fits(form, arguments, exists, wary=False)
            ) is not None:
                return form, taken
        return self.default, 0

    def suspected_form(self, actual: Form, arguments: Arguments) -> Form | None:
        """An earlier, dangerous form that would fit if an unknown word were the right one."""
        if "trusting" not in self.details and any(map(is_unknown, arguments.operands)):
            for form in itertools.takewhile(lambda each: each is not actual, self.forms):
                dangerous = form.risk in ("P0", "P1") and not form.online
                if dangerous and _fits(form, arguments, lambda _: False, wary=True) is not None:
                    return form
        return None


def unversioned(name: str) -> str:
    return _VERSION_SUFFIX.sub("", name[:64])


def find_program(name: str) -> Program | None:
    programs = _programs()
    return (
        programs.get(name) or programs.get(unversioned(name)) or programs.get(name.partition(".")[0] + ".*")
    )


@functools.cache
def _programs() -> dict[str, Program]:
    programs: dict[str, Program] = {}
    # importlib.resources would add tempfile and random to every agent.
    for family in (Path(__file__).parents[1] / "rules").iterdir():
        rules = tomllib.loads(family.read_text("utf-8"))
        for entry in rules["program"]:
            program = _program({"harm": rules["harm"], **entry})
            for name in program.names.split():
                if programs.setdefault(name, program) is not program:
                    raise ValueError(f"{family.name}: {name} has two entries")
    return programs


def _program(entry: dict[str, Any]) -> Program:
    own = {
        key: entry.pop(key)
        for key in ("names", "chdir", "dry_run", "bare_options", "elsewhere", "details")
        if key in entry
    }
    values = frozenset(f"{entry.pop('values', '')} {own.get('chdir', '')}".split())
    forms = tuple(Form(**form) for form in entry.pop("forms", ()))
    return Program(**own, values=values, forms=forms, default=Form(**entry))


@functools.cache
def _terms(when: str) -> tuple[list[list[str]], list[list[str]]]:
    terms = [term.split("|") for term in when.split()]
    return [term for term in terms if term[0][0] not in "-!"], [term for term in terms if term[0][0] in "-!"]


def _fits(form: Form, arguments: Arguments, exists: Callable[[str], bool], wary: bool) -> int | None:
    positions, options = _terms(form.when)

    def fits_operand(term: list[str], operand: str) -> bool:
        return (wary and operand.startswith((UNKNOWN, ITEM))) or any(
            exists(operand) if each == "@existing" else fnmatchcase(operand.lower(), each) for each in term
        )

    def match(term: int, operand: int) -> int | None:
        if term == len(positions):
            return operand
        if positions[term] == ["$"]:
            return operand if operand == len(arguments.operands) else None
        skips = positions[term] == ["..."]
        for index in range(operand, len(arguments.operands)):
            fits = fits_operand(positions[term + skips], arguments.operands[index])
            if fits and (taken := match(term + skips + 1, index + 1)) is not None:
                return taken
            if not skips and not (
                form.risk in ("P0", "P1") and term == 0 and arguments.after_option(index) and index < 4
            ):
                break
        return None

    taken = match(0, 0)
    if taken is None:
        return None
    may_be_anything = wary and any(each.startswith((UNKNOWN, ITEM)) for each in arguments.operands[taken:])
    for term in options:
        if term[0].startswith("!"):
            if arguments.has(term[0][1:], *term[1:]):
                return None
        elif not (may_be_anything and "=" not in term[0]) and not any(
            _has_option(arguments, each) for each in term
        ):
            return None
    return taken


def _has_option(arguments: Arguments, term: str) -> bool:
    name, _, pattern = term.partition("=")
    if not pattern:
        return arguments.has(name)
    return any(value == UNKNOWN or fnmatchcase(value.lower(), pattern) for value in arguments.values(name))
