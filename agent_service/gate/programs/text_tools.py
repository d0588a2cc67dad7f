"""sed, awk and the editors, whose programs can write files and run commands."""

import re

from agent_service.gate.programs.call import Call, Handler
from agent_service.gate.texts import Rewrite
from agent_service.gate.values import UNKNOWN, is_known

# Before Python 3.11.5, `*+` resumes where its last try failed. The empty choice `(?!)` takes it back.
_DELIMITED = r"(?:\\.|(?!(?P={0}))[^\\\n]|(?!))*+(?P={0})"
_SED_ADDRESS = (
    r"(?:[\s\d$,~+!\0-\3]|/(?:\\.|\[[^\]\n]*\]|[^/\\\n]|(?!))*+/[IM]*|\\(?P<mark>.)"
    + _DELIMITED.format("mark")
    + "|(?!))*+"
)
_SED_COMMAND = re.compile(
    rf"[;{{}}\s]*+(?P<address>{_SED_ADDRESS})(?:[sy](?P<by>[^\\\n])(?P<old>{_DELIMITED.format('by')})"
    rf"(?P<new>{_DELIMITED.format('by')})(?P<flags>[a-vx-zA-Z0-9]*)"
    r"|(?P<verb>[aicrRwWe#])(?P<text>(?:\\[\s\S]|[^\\\n])*+)|[:btT][^;\n]*|(?P<plain>[^\sa-cey])\d*)"
)
_PLAIN_IN_SED = re.compile(r"(?:[^\\\[\]*+?(){}|\n\0-\3]|\\[/.$^*\[\]])*")
_SED_UNIT = re.compile(r"\\.|.")
_MAX_REWRITTEN = 2**23
_EVERY_LINE = ("", "1,$", "/.*/", "/^/", "/./", "0,$")
_AWK_TOKEN = re.compile(
    r'"(?:\\.|[^"\\\n])*+"|(?<![\w)\]])\s{0,8}/(?:\\.|[^/\\\n])++/|#.*|\|\||\w+|>>|>=|\S|\n'
)


def _sed(call: Call) -> None:
    judge, arguments, files = call.judge, call.arguments, list(call.operands)
    scripts = arguments.values("-e", "--expression")
    scripts += [judge.effects.content(path, call.scope) or "" for path in arguments.values("-f", "--file")]
    # Whatever follows -i in its word is a suffix for backups, not more options.
    in_place = arguments.has("--in-place") or any(re.match("-[nrEszu]*i", word) for word in arguments.words)
    if not scripts and files:
        scripts = [files.pop(0)]
        if scripts == [""] and files and not judge.effects.exists(files[0], call.scope):
            scripts = [files.pop(0)]  # As BSD's sed takes -i ''.
    if judge.is_too_long("".join(scripts), call.name):
        return
    script, at, prints, empties = "\n".join(scripts), 0, False, False
    while command := _SED_COMMAND.match(script, at):
        at, everywhere = command.end(), re.sub(r"\s", "", command["address"]) in _EVERY_LINE
        inside_block = "{" in script[: command.start("address")]
        if command["verb"] in ("w", "W"):
            judge.effects.replace(call.name, command["text"].strip(), call.scope)
        elif command["verb"] == "e" or "e" in (command["flags"] or ""):
            judge.script((command["text"] or "").strip() or UNKNOWN, call.scope, "", "sed's e")
        blanks = command["old"] and command["old"][:-1].strip("^$") == ".*" and len(command["new"]) == 1
        empties |= everywhere and not inside_block and bool(command["plain"] in ("d", "Q") or blanks)
        prints |= command["plain"] in ("p", "P") or "p" in (command["flags"] or "")
    empties |= (arguments.has("--quiet", "--silent") or "-n" in arguments.options) and not prints
    for path in files if in_place else ():
        if empties or script.strip() == UNKNOWN:
            judge.effects.replace(call.name, path, call.scope)
        else:
            plain = not any(
                re.match("-[a-hj-z]*[nz]|--(quiet|silent|null)", word) for word in arguments.words
            )
            judge.effects.edit(call.name, path, call.scope, rewrite=_substitutions(script) if plain else None)


def _substitutions(script: str) -> Rewrite | None:
    """What a script does, if it only puts plain text in place of plain text."""
    steps, at = [], 0
    while command := _SED_COMMAND.match(script, at):
        at, by = command.end(), command["by"]
        if not by or command["address"].strip() or command["flags"] not in ("", "g"):
            return None
        old, new = (_PLAIN_IN_SED.fullmatch(command[part][:-1]) for part in ("old", "new"))
        if not (old and old[0] and new) or "&" in new[0] or script[command.start("by") - 1] != "s":
            return None
        pattern = "".join(
            each if each in ".^$" else re.escape(each[-1]) for each in _SED_UNIT.findall(old[0])
        )
        if re.search(r".\^|\$.", re.sub(r"\\.", "x", pattern)):
            return None  # There, they stand for themselves.
        steps.append((re.compile(pattern), re.sub(r"\\(.)", r"\1", new[0]), 0 if command["flags"] else 1))

    def rewrite(text: str) -> str:
        for pattern, new, count in steps:
            if not is_known(text) or len(text) * (len(new) + 1) > _MAX_REWRITTEN:
                return UNKNOWN
            text = (
                "\n".join(pattern.sub(new, line, count) for line in text.removesuffix("\n").split("\n"))
                + "\n"
            )
        return text

    return rewrite if steps and "{" not in script and not script[at:].strip("; \n") else None


def _awk(call: Call) -> None:
    judge, arguments, files = call.judge, call.arguments, list(call.operands)
    sources = arguments.values("-e", "--source")
    sources += [judge.effects.content(path, call.scope) or "" for path in arguments.values("-f", "--file")]
    if judge.is_too_long("".join(sources or files[:1]), call.name):
        return
    tokens = [token.strip(" \t") for token in _AWK_TOKEN.findall("\n".join(sources or files[:1]))]
    printing, depth = False, 0
    for index, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if token in ("print", "printf", ";", "\n", "}", "{"):
            printing, depth = token.startswith("print"), 0
        if token == "system" and tokens[index + 1 : index + 2] == ["("]:
            judge.script(_literal(tokens[index + 2 :]), call.scope, "", "awk's system")
        elif token == "|":
            from_command = "getline" in tokens[index + 1 : index + 3]
            command = _literal(tokens[index - 1 : index] if from_command else tokens[index + 1 :])
            judge.script(command, call.scope, UNKNOWN, "a pipe in awk")
        elif token in (">", ">>") and printing and not depth:
            judge.effects.write(call.name, _literal(tokens[index + 1 :]), call.scope, replacing=token == ">")
    for path in files[not sources :] if "inplace" in arguments.values("-i", "--include") else ():
        judge.effects.edit(call.name, path, call.scope)


def _literal(tokens: list[str]) -> str:
    """The value of the expression that begins here, as far as it is string constants."""
    value = ""
    for token in tokens:
        if token in (")", ";", "}", "\n"):
            break
        value += token[1:-1].replace('\\"', '"') if token.startswith('"') else UNKNOWN
    return value or UNKNOWN


def _editor(call: Call) -> None:
    """vi, ex and ed, when they are given commands and not a person."""
    commands = [
        *call.arguments.values("-c", "--cmd"),
        *(each[1:] for each in call.operands if each.startswith("+")),
    ]
    if call.name in ("ex", "ed") or call.arguments.has("-e", "-E"):
        commands += [] if commands else (call.judge.code(call.stdin, call.name) or "").splitlines()
    lines = [each.strip(": ") for command in commands for each in [command, *command.split("|")]]
    for line in lines:
        if escape := re.match(r"(?:sil\w*!?|r|w|%)? ?!(.+)", line):
            call.judge.script(escape[1], call.scope, UNKNOWN, call.name)
    empties = any(re.fullmatch(r"(%|,|1,\$|g/\.?\*?\^?/)\s*d(elete)?", line) for line in lines)
    for path in (each for each in call.operands if not each.startswith("+")):
        call.judge.effects.write(call.name, path, call.scope, replacing=empties)


HANDLERS: dict[str, Handler] = {"editor": _editor, "sed": _sed, "awk": _awk}
