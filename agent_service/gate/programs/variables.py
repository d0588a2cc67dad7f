"""Assignments, and the builtins that make them."""

import re
from dataclasses import replace

from agent_service.gate.bash.conditions import answer_of
from agent_service.gate.bash.scope import EVERY_NAME, Outcome, Scope, unchanged
from agent_service.gate.judging import Judging
from agent_service.gate.programs.call import Call, Handler
from agent_service.gate.values import FRAGMENT, UNKNOWN, is_known

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[.*?\])?(\+?)=(.*)", re.DOTALL)
# Arithmetic runs a substitution that it finds in an array's subscript, even in a quoted value.
_CODE_IN_SUBSCRIPT = re.compile(r"\w\[[^\]\n]{0,200}(\$\(|`)")
_HOLDS_A_COMMAND = re.compile(
    r"PROMPT_COMMAND|(GIT_|SYSTEMD_|MAN)?(EDITOR|PAGER|VISUAL)|GIT_(SSH_COMMAND|EXTERNAL_DIFF|SEQUENCE_EDITOR)|RSYNC_RSH"
)
_LOADS_CODE = re.compile(r"BASH_ENV|BASH_FUNC_.*|BASH_ALIASES|BASH_CMDS|LD_PRELOAD|LD_AUDIT")


def assign(judge: Judging, assignment: str, scope: Scope, *, export: bool = False) -> Scope:
    if not (match := _ASSIGNMENT.fullmatch(assignment)):
        return scope
    name, subscript, plus, value = match.groups()
    check_variable(judge, name, value, scope)
    value = UNKNOWN if subscript else (scope.value(name) if plus else "") + value
    return scope.assign({name: value}, export=export)


def check_variable(judge: Judging, name: str, value: str, scope: Scope) -> None:
    """Some variables are code."""
    if _HOLDS_A_COMMAND.fullmatch(name):
        judge.script(
            f'{value} "$@"' if value and name != "PROMPT_COMMAND" else value,
            scope.for_new_shell(None),
            "",
            name,
        )
    elif value and _LOADS_CODE.fullmatch(name):
        judge.unreadable(f"{name} makes later programs load code")
    elif re.fullmatch("PS[0-4]", name) and re.search(r"\$\(|`", value):
        judge.script(f"cat <<{FRAGMENT}\n{value}", scope, "", name)
    check_subscripts(judge, [value])


def check_subscripts(judge: Judging, words: list[str]) -> None:
    if any(_CODE_IN_SUBSCRIPT.search(word) for word in words):
        judge.unreadable("arithmetic may run the substitution in an array's subscript")


def _declare(call: Call) -> Outcome:
    scope, arguments = call.scope, call.arguments
    check_subscripts(call.judge, call.operands)
    if arguments.has("-f", "-F", "-p"):
        return unchanged(scope)
    export = call.name == "export" or arguments.has("-x")
    for operand in call.operands:
        name = re.split(r"\+?=|\[", operand)[0]
        if not is_known(name):
            scope = scope.forget_all()
        elif "=" in operand:
            scope = assign(call.judge, operand, scope, export=export)
        else:
            scope = scope.assign({name: scope.value(name) if export else UNKNOWN}, export=export)
        if arguments.has("-n"):
            scope = replace(scope.forget_all(), untracked=frozenset([EVERY_NAME]))
        elif arguments.has("-i", "-l", "-u", "-a", "-A", "-c") or "+x" in call.operands:
            scope = replace(scope.forget([name]), untracked=scope.untracked | {name})
        elif call.name == "readonly" or arguments.has("-r"):
            scope = replace(scope, untracked=scope.untracked | {name})
    return unchanged(scope, "")


def _read(call: Call) -> Outcome:
    """Also the other builtins that set or unset variables by name."""
    check_subscripts(call.judge, call.arguments.words)
    if call.arguments.has("-C"):
        call.judge.unreadable(f"{call.name} -C runs a callback")
    names = [each.partition("[")[0] for each in (*call.operands, *call.arguments.values("-a", "-v", "-p"))]
    known = all(map(is_known, names))
    scope = call.scope.forget([*names, "REPLY", "OPTARG", "MAPFILE"]) if known else call.scope.forget_all()
    if (
        call.name == "read"
        and len(names) == 1
        and call.stdin
        and not is_known(item := call.stdin.rstrip("\n\0"))
    ):
        # What `find` prints stands for each of its lines.
        scope = scope.assign({names[0]: item if "\n" not in item else UNKNOWN})
    elif call.name == "unset" and "IFS" in names:
        scope = replace(
            scope, variables={name: value for name, value in scope.variables.items() if name != "IFS"}
        )
    return unchanged(scope, "")


def _arithmetic(call: Call) -> Outcome:
    check_subscripts(call.judge, call.arguments.words)
    names = re.findall(r"[A-Za-z_]\w*", " ".join(call.operands))
    return unchanged(call.scope.assign(dict.fromkeys(names, FRAGMENT)), "")


def _test(call: Call) -> Outcome:
    check_subscripts(call.judge, words := call.arguments.words)
    answer = answer_of(words if call.name != "[" else words[:-1] if words[-1:] == ["]"] else [])
    return Outcome(None if answer is False else call.scope, None if answer else call.scope, "")


def _set(call: Call) -> Outcome:
    words = call.arguments.words
    if call.name == "shift" and not words and call.scope.arguments:
        return unchanged(
            replace(call.scope, arguments=call.scope.arguments[:1] + call.scope.arguments[2:]), ""
        )
    only_options = (
        call.name == "set" and "--" not in words and all(each.startswith("+") for each in call.operands)
    )
    if call.name == "set" and call.arguments.has("-k"):
        call.judge.unreadable("set -k changes how commands are read")
    return unchanged(call.scope if only_options else replace(call.scope, arguments=None), "")


HANDLERS: dict[str, Handler] = {
    "declare": _declare,
    "read": _read,
    "arithmetic": _arithmetic,
    "test": _test,
    "set": _set,
}
