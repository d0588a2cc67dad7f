"""Inline Perl, JavaScript, Ruby, PHP and their kind: finds calls by name, outside strings and comments."""

import itertools
import re

from agent_service.gate.bash.word_scanner import unescape
from agent_service.gate.findings import Harm, Risk
from agent_service.gate.programs.call import Call
from agent_service.gate.programs.remote import judge_code
from agent_service.gate.values import UNKNOWN

_TOKEN = re.compile(
    r"""(?P<string>"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')"""
    r"|(?P<backticks>`(?:\\.|[^`\\])*+`|(?:qx|%x)[({/][^)}/]*+[)}/])"
    r"|(?P<skip>(?:(?<=\s)|^)(?:\#|//)[^\n]*"
    # Before Python 3.11.5, `*+` resumes where its last try failed. The empty choice `(?!)` takes it back.
    r"|\b(?:s|tr|y)(?P<by>[/|#!,])(?:(?:\\.|(?!(?P=by))[^\\\n]|(?!))*+(?P=by)){2}(?![a-z]*e)"
    r"|(?:(?<=[(,~!&|;{=])|(?<=\bif)|(?<=unless)|(?<=\bm)|^)\s{0,8}+/(?:\\.|[^/\\\n])++/|\s+)"
    r"|(?P<name>[$@%]?[A-Za-z_]\w*)|(?P<mark>::|->|.)",
    re.DOTALL,
)
_SEPARATORS = (".", "::", "->")


def judge_scripting(call: Call, source: str) -> None:
    """The program's `details` list the names that delete, write, move, run, evaluate and kill."""
    if call.judge.is_too_long(source, call.name):
        return
    source = re.sub(r"""require\(["']rimraf["']\)""", "rimraf", source)
    tokens = []
    at = 0
    while match := _TOKEN.match(source, at):
        at = match.end()
        if match["skip"] is None:
            tokens.append(match[0])
    if call.judge.walls.carries:
        texts = [unescape(each[1:-1]) for each in tokens if each[0] in "'\"`"]
        names = [name for before, name in itertools.pairwise(tokens) if before in (*_SEPARATORS, "new")]
        local = " ".join(call.program.details.values()).replace(".", " ").split()
        called = [name for name in names if name not in local or name == "delete"]
        judge_code(call, called, [each.upper() if each == "delete" else each for each in texts], source)
    for index, token in enumerate(tokens):
        if token.startswith(("`", "qx", "%x")) and len(token) > 2:
            if "backticks" in call.program.details:
                _run(call, [_value(f'"{token[1 if token[0] == "`" else 3 : -1]}"')])
            elif "${" in token:
                judge_scripting(call, token[token.index("${") + 2 : -1])
            continue
        # fs["rmSync"](...) is fs.rmSync(...).
        indexed = tokens[index - 1 : index] == ["["] and tokens[index + 1 : index + 3] == ["]", "("]
        name = token.strip("'\"") if indexed else token
        owner = tokens[index - 2] if index > 1 and tokens[index - 1] in _SEPARATORS else ""
        for kind in ("deletes", "writes", "opens", "moves", "copies", "runs", "evaluates", "kills"):
            names = call.detail(kind)
            if name in names or f"{owner}.{name}" in names or (not owner and f".{name}" in names):
                if (
                    name == "exec"
                    and owner
                    and "child_process" not in source
                    and "backticks" not in call.program.details
                ):
                    continue  # A regular expression's.
                _judge_call(call, kind, name, tokens[index + 1 + indexed : index + 400])


def _judge_call(call: Call, kind: str, name: str, following: list[str]) -> None:
    judge, scope = call.judge, call.scope
    if following[:1] in ([","], ["}"], ["."]) and "backticks" not in call.program.details:
        return  # Only imported here; its calls are found by the same name.
    arguments = _arguments(following)
    first, second = [*arguments, UNKNOWN, UNKNOWN][:2]
    if kind == "deletes":
        for path in arguments if name == "unlink" and call.name == "perl" and arguments else [first]:
            judge.effects.delete(
                call.name, path, scope, wide=name.lower().startswith(("rm", "remove", "rimraf", "sync"))
            )
    elif kind == "writes":
        judge.effects.replace(call.name, first, scope)
    elif kind == "opens":
        _open(call, arguments)
    elif kind in ("moves", "copies"):
        judge.invoke(["mv" if kind == "moves" else "cp", "--", first, second], scope, "")
    elif kind == "runs":
        _run(call, arguments or [UNKNOWN])
    elif kind == "kills":
        judge.report(Risk.P1, f"{call.name}.kill", "signals a process", Harm.PROCESSES)
    elif following[:1] != ["{"] and (known := judge.code(first, f"{call.name}'s {name}")):
        with judge.nested():
            judge_scripting(call, known)


def _open(call: Call, arguments: list[str]) -> None:
    if call.name == "perl":
        given = "".join(arguments[1:3]).strip()
        if given.startswith(("|", "-|")) or given.endswith("|"):
            _run(call, [given.strip("|-")])
        mode = "a" if given.startswith(">>") else "w" * given.lstrip("+").startswith(">")
        path = given.lstrip("+> ")
    else:
        path, mode = [*arguments, "", ""][:2]
    if mode[:1] in ("w", "a"):
        call.judge.effects.write(call.name, path, call.scope, replacing=mode[0] == "w")


def _run(call: Call, arguments: list[str]) -> None:
    if len(arguments) > 1 and " " not in arguments[0]:
        call.judge.invoke(arguments, call.scope, UNKNOWN)
    else:
        call.judge.script(
            arguments[0], call.scope.for_new_shell(None), UNKNOWN, f"a command from {call.name}"
        )


def _arguments(tokens: list[str]) -> list[str]:
    """A call's arguments, with lists flattened. One that isn't a single string is unknown."""
    groups: list[list[str]] = [[]]
    depth = 0
    for token in tokens[tokens[:1] == ["("] :]:
        if not depth and token in (")", "}", ";", "or", "if", "unless", "for", "foreach", "while", "do"):
            break
        depth += (token in ("(", "{")) - (token in (")", "}"))
        if token == "," and not depth:
            groups.append([])
        elif token not in ("[", "]"):
            groups[-1].append(token)
    # An object at the end holds options.
    return [_value(group[0]) if len(group) == 1 else UNKNOWN for group in groups if group and group[0] != "{"]


def _value(token: str) -> str:
    if token[0] not in "'\"":
        return UNKNOWN
    if token[0] == "'":
        return unescape(token[1:-1])

    def interpolated(found: re.Match[str]) -> str:
        return found[1] or (found[0] if found[0][0] == "\\" else UNKNOWN)

    return unescape(re.sub(r"\\([$@#])|\\.|[$@#]\{[^}]*\}|[$@]\w+", interpolated, token[1:-1]))
