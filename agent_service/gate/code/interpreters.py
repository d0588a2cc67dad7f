"""Finds the code that an interpreter is given: in an option, on its input, or in a file just written."""

import re

from agent_service.gate.code.python import judge_python
from agent_service.gate.code.scripting import judge_scripting
from agent_service.gate.programs.call import Call, Handler
from agent_service.gate.programs.shells import STDIN_NAMES
from agent_service.gate.texts import Version


def _code(call: Call) -> tuple[str | None, list[str], bool]:
    """The code if it is to be judged, its arguments, and whether it is from a file."""
    judge, arguments = call.judge, call.arguments
    if arguments.has(*call.detail("no_input")):
        return None, [], False
    has_other_code = call.operands or arguments.has(*call.detail("code"))
    if (
        "-i" in arguments.options
        and "interactive" in call.program.details
        and has_other_code
        and call.stdin != ""
    ):
        judge.code(None, call.name)
    if inline := arguments.values(*call.detail("code")):
        return judge.code("\n".join(inline), call.name), call.operands, False
    if not call.operands or call.operands[0] in STDIN_NAMES:
        return judge.code(call.stdin, call.name), call.operands[1:], False
    path = call.operands[0]
    if judge.effects.was_written(path, call.scope):
        # A file that was there isn't read either, so an edit of it that can't be followed is let be.
        text = judge.effects.content(path, call.scope, version=Version.ROUGH)
        return judge.code(text or "", path), call.operands[1:], True
    return None, [], False


def _python(call: Call) -> None:
    words = call.arguments.words
    # What follows -m or -c is not Python's to read.
    for index, word in enumerate(words[: call.arguments.places[0]] if call.operands else words):
        if module := re.fullmatch("-[bBdEIOqsSuv]*m(.*)", word):
            call.judge.invoke(
                [module[1], *words[index + 1 :]] if module[1] else words[index + 1 :], call.scope, call.stdin
            )
            return
        if re.match("-[a-zA-Z]*c", word):
            break
    source, arguments, from_file = _code(call)
    if source:
        judge_python(call, source, arguments, certain_only=from_file)
    elif call.operands and call.operands[0].endswith("manage.py"):
        call.judge.invoke(["django-admin", *call.operands[1:]], call.scope, call.stdin)


def _python_option(call: Call) -> None:
    """For a program that is not Python but takes some: `django-admin shell -c`."""
    texts: list[str | None] = [*call.arguments.values("-c", "--command")]
    for text in texts or [call.stdin]:
        if source := call.judge.code(text, call.name):
            judge_python(call, source, [])


def _scripting(call: Call) -> None:
    source, operands, from_file = _code(call)
    if source and not from_file:
        judge_scripting(call, source)
    if "in_place" in call.program.details and (
        flags := [word for word in call.arguments.words if re.match("-[a-z0-9]*i", word)]
    ):
        # With -n and nothing printed, each file ends up empty.
        empties = (
            "-p" not in call.arguments.options and "p" not in flags[0] and "print" not in (source or "print")
        )
        for path in operands:
            call.judge.effects.write(call.name, path, call.scope, replacing=empties)


def _scripting_operand(call: Call) -> None:
    for operand in call.operands:
        judge_scripting(call, call.judge.code(operand, call.name) or "")


HANDLERS: dict[str, Handler] = {
    "scripting-operand": _scripting_operand,
    "python": _python,
    "python-option": _python_option,
    "scripting": _scripting,
}
