"""Programs that run a command, or delete, for each of many items."""

import os
import re
import shlex
from fnmatch import fnmatchcase

from agent_service.gate.programs.call import Call, Handler
from agent_service.gate.values import BELOW, ITEM, UNKNOWN, is_known

_EXECS = ("-exec", "-execdir", "-ok", "-okdir")
_WRITES = ("-fprint", "-fprint0", "-fprintf", "-fls")
_NAME_TESTS = ("-name", "-iname")
_WITH_VALUE = re.compile(r"-(i?(name|path|wholename|regex|lname)|printf|newer.*|samefile|user|group)")
_MAX_MATCHES = 5000


def _find(call: Call) -> str:
    judge, words = call.judge, list(call.arguments.words)
    follows = bool({"-L", "-follow", "-files0-from"} & set(words))
    while words and re.fullmatch(r"-[HLP]|-O\d|--", words[0]):
        del words[0]
    count = next((index for index, word in enumerate(words) if word.startswith(("-", "(", "!"))), len(words))
    starts, words = words[:count] or ["."], words[count:]
    roots = [root for start in starts for root in judge.effects.matches(start, call.scope)]
    items = (
        [ITEM]
        if follows
        else _named_matches(call, roots, words) or [os.path.join(root, BELOW) for root in roots]
    )

    prints, remaining = True, iter(words)
    for word in remaining:
        if word == "-delete":
            for item in items:
                judge.effects.delete("find", item, call.scope, wide=True)
        elif word in _WRITES:
            judge.effects.replace("find", next(remaining, UNKNOWN), call.scope)
        elif word in _EXECS:
            command: list[str] = []
            while (each := next(remaining, ";")) != ";" and not (each == "+" and command[-1:] == ["{}"]):
                command.append(each)
            scope = call.scope.moved_to([UNKNOWN]) if word.endswith("dir") else call.scope
            for item in items:
                placed = (
                    judge.effects.paths(item, call.scope, follow=False)[0] if word.endswith("dir") else item
                )
                judge.invoke([each.replace("{}", placed) for each in command], scope, UNKNOWN)
        elif _WITH_VALUE.fullmatch(word):
            next(remaining, None)
        prints = prints and word not in (*_EXECS, "-printf", "-ls")
    if (
        prints
        and len(items) > 1
        and all(map(is_known, items))
        and not re.search(r"[\s'\"\\]", "".join(items))
    ):
        return "\n".join(items) + "\n"
    return items[0] + "\n" if prints and len(items) == 1 else UNKNOWN


def _named_matches(call: Call, roots: list[str], words: list[str]) -> list[str]:
    """If a name test picks out only the sandbox's own files, those."""
    first_action = next(
        (index for index, word in enumerate(words) if word in ("-delete", *_EXECS)), len(words)
    )
    tests = words[:first_action]
    named = [tests[index + 1] for index, word in enumerate(tests[:-1]) if word in _NAME_TESTS]
    may_widen = {"!", "-not"} & {*tests} or {"-o", "-or", ","} & {*words}
    # Walking a tree takes time, so only where something may be deleted.
    if (
        not named
        or may_widen
        or not is_known("".join(words + roots))
        or first_action == len(words)
        or call.scope.remote
    ):
        return []
    if not {"-delete", "rm", "rmdir", "unlink"} & {*words}:
        return []
    effects = call.judge.effects
    found: list[str] = []
    for root in (path for each in roots for path in effects.paths(each, call.scope)):
        for path in (root, *effects.files.walk(root)):
            if fnmatchcase(os.path.basename(path).lower(), named[0].lower()):
                if len(found) >= _MAX_MATCHES or not effects.is_scratch(path, call.scope):
                    return []
                found.append(path)
    return found[:8]


def _input_items(call: Call) -> list[str]:
    text = (
        UNKNOWN
        if call.stdin is None or call.arguments.has("-a", "--arg-file", "-d", "--delimiter")
        else call.stdin
    )
    if UNKNOWN in text or re.search(r"['\"\\]", text) or len(text) > 2048:
        return [ITEM]
    # Lines may be split at blanks or not, so both count.
    return list(dict.fromkeys([*filter(None, text.split("\n")), *text.split()]))


def _xargs(call: Call) -> None:
    command, items = call.arguments.from_operand(0) or ["echo"], _input_items(call)
    marks = call.arguments.values("-I", "-J", "--replace") or ["{}"] * call.arguments.has("-i", "--replace")
    if not marks:
        call.judge.invoke(
            [*command, *(call.stdin.split() if items != [ITEM] and call.stdin else items)], call.scope, ""
        )
    for item in items if marks else ():
        call.judge.invoke([word.replace(marks[-1], item) for word in command], call.scope, "")


def _parallel(call: Call) -> None:
    words = call.arguments.from_operand(0)
    count = next((index for index, word in enumerate(words) if word.startswith(":::")), len(words))
    command, sources = " ".join(words[:count]), words[count:]
    items = _input_items(call) if not sources else sources[1:] if sources.count(":::") == 1 else [ITEM]
    for item in items:
        if not command:
            call.judge.script(UNKNOWN if item == ITEM else item, call.scope, "", call.name)
            continue
        line = re.sub(r"\{[\d./#%]+\}", ITEM, command)
        line += " {}" * ("{}" not in line and ITEM not in line)
        call.judge.script(line.replace("{}", shlex.quote(item)), call.scope, "", call.name)


def _fd(call: Call) -> None:
    words = call.arguments.words
    for index, word in enumerate(words):
        if re.fullmatch("--exec(-batch)?|-[A-Za-z]*[xX]", word):
            command = [re.sub(r"\{[./]*\}", ITEM, each) for each in words[index + 1 :] if each != ";"]
            call.judge.invoke(command if ITEM in "".join(command) else [*command, ITEM], call.scope, "")
            return


HANDLERS: dict[str, Handler] = {"find": _find, "xargs": _xargs, "parallel": _parallel, "fd": _fd}
