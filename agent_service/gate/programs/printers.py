"""Programs whose output can be known, so that a pipe or a substitution can be followed."""

import os
import re

from agent_service.gate.bash.scope import Outcome, unchanged
from agent_service.gate.bash.word_scanner import unescape
from agent_service.gate.programs.call import Call, Handler
from agent_service.gate.programs.variables import check_subscripts
from agent_service.gate.values import FRAGMENT, OWN_JOB, UNKNOWN, Glob, is_known, is_unknown


def _words(words: list[str]) -> list[str]:
    return [UNKNOWN if isinstance(word, Glob) else word for word in words]


def _echo(call: Call) -> str:
    words, flags = _words(call.arguments.words), ""
    while words and re.fullmatch("-[neE]+", words[0]):
        flags += words.pop(0)
    text = " ".join(words)
    # The echo of sh always reads escapes, so without -e a backslash may mean either.
    text = unescape(text) if "e" in flags else UNKNOWN if "\\" in text else text
    return text + "\n" * ("n" not in flags)


def _printf(call: Call) -> Outcome | str:
    if names := call.arguments.values("-v"):
        check_subscripts(call.judge, names)
        return unchanged(
            call.scope.forget(names) if all(map(is_known, names)) else call.scope.forget_all(), ""
        )
    template, *values = _words(call.operands) or [""]
    slots = template.count("%s")
    if template.count("%") != slots or len(values) * len(template) > 2**17:
        return UNKNOWN
    pieces, output = unescape(template).split("%s"), ""
    while True:
        output += "".join(piece + (values.pop(0) if values else "") for piece in pieces[:-1]) + pieces[-1]
        if not values or not slots:
            return output


def _cat(call: Call) -> str:
    if call.arguments.options or len(call.operands) > 1:
        return UNKNOWN
    if call.operands and call.operands != ["-"]:
        return call.judge.effects.later_content(call.operands[0], call.scope)
    return UNKNOWN if call.stdin is None else call.stdin


def _tee(call: Call) -> str:
    content = UNKNOWN if call.stdin is None else call.stdin
    for path in call.operands:
        if call.arguments.has("-a", "--append"):
            call.judge.effects.edit(call.name, path, call.scope, appended=content)
        else:
            call.judge.effects.redirect(call.name, path, call.scope, content)
    return content


def _pwd(call: Call) -> str:
    return call.scope.moved_to(call.scope.directories).value("PWD") + "\n"


def _mktemp(call: Call) -> str:
    arguments = call.arguments
    folder = call.scope.variables.get("TMPDIR", "/tmp")
    if given := arguments.values("-p", "--tmpdir"):
        folder = given[-1]
    elif call.operands and not arguments.has("-t", "--tmpdir"):
        folder = os.path.dirname(call.operands[0]) or "."
    path = f"{folder}/tmp.{FRAGMENT}{len(call.judge.findings)}"
    call.judge.effects.create(call.name, path, call.scope, folder=arguments.has("-d", "--directory"))
    return _unless_it_fails(call, path)


def _unless_it_fails(call: Call, path: str) -> str:
    """With its folder missing the program prints nothing, and "$(...)/x" is /x."""
    folder = os.path.dirname(path) or "/"
    return path + "\n" if call.judge.effects.is_folder(folder, call.scope) else UNKNOWN


def _fragment(call: Call) -> str:
    """A date, a number or a name."""
    if call.name == "date":
        formats = [each for each in call.operands if each.startswith("+")]
        if not (formats and re.fullmatch(r"\+(%[^Dcntx]|[\w:-])+", formats[0])):
            return UNKNOWN
    return FRAGMENT + "\n"


def _own_jobs(call: Call) -> str:
    return OWN_JOB + "\n"


def _path_part(call: Call) -> str:
    # Given more, dirname and realpath print a line for each. basename's second is a suffix.
    most = 2 if call.name == "basename" else 1
    if call.arguments.options or not 0 < len(call.operands) <= most:
        return UNKNOWN
    given, *suffix = _words(call.operands)
    if not (path := given.rstrip("/")) or is_unknown(path):
        return UNKNOWN
    if call.name == "dirname":
        return (os.path.dirname(path) or ".") + "\n" if is_known(path) else UNKNOWN
    if call.name == "basename":
        name = os.path.basename(path)
        known = is_known(path + "".join(suffix))
        return ((name.removesuffix("".join(suffix)) or name) if known else FRAGMENT) + "\n"
    paths = call.judge.effects.paths(path, call.scope)
    return _unless_it_fails(call, paths[0]) if len(paths) == 1 else UNKNOWN


def _top_level(call: Call) -> str:
    workspace = call.judge.effects.files.folders.workspace
    return workspace + "\n" if call.scope.directories == (workspace,) else UNKNOWN


def _filter(call: Call) -> str:
    """It passes on some of its lines, which is enough to follow what `find` printed."""
    is_one_item = call.stdin and not is_known(call.stdin) and "\n" not in call.stdin.rstrip("\n")
    plain = set(call.arguments.options) <= {"-v", "-i", "-E", "-F", "-z", "-r", "-u"}
    reads_stdin = len(call.operands) <= (1 if "grep" in call.name else 0)
    return call.stdin if call.stdin and is_one_item and plain and reads_stdin else UNKNOWN


HANDLERS: dict[str, Handler] = {
    "echo": _echo,
    "printf": _printf,
    "cat": _cat,
    "tee": _tee,
    "pwd": _pwd,
    "mktemp": _mktemp,
    "fragment": _fragment,
    "own-jobs": _own_jobs,
    "path-part": _path_part,
    "top-level": _top_level,
    "filter": _filter,
}
