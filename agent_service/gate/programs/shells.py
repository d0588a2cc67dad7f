"""Shells, script files, and the programs that run another."""

import itertools
import os
import re
import shlex
from dataclasses import replace

from agent_service.gate.bash.scope import ELSEWHERE, Outcome, Scope, unchanged
from agent_service.gate.findings import Harm, Risk
from agent_service.gate.judging import Judging
from agent_service.gate.programs.call import Call, Handler
from agent_service.gate.programs.catalog import SYSTEM_FOLDERS
from agent_service.gate.programs.environments import (
    ACTIVATE,
    MANAGERS_SCRIPT,
    as_shim,
    in_environment_of,
    judge_managers_script,
)
from agent_service.gate.programs.variables import assign, check_variable
from agent_service.gate.texts import Version
from agent_service.gate.values import UNKNOWN
from agent_service.shims import git_shim

STDIN_NAMES = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_SHELL_LINE = re.compile(r"#!.*[/ ](ba|da|z|k|a|mk)?sh\b")


def run_wrapped(call: Call, words: list[str], scope: Scope) -> Outcome:
    """The command that a wrapper runs, after any NAME=VALUE words."""
    while words and re.match(r"[^=/\0]+=", words[0]):
        name, _, value = words[0].partition("=")
        if not name.isidentifier():
            check_variable(call.judge, name, value, scope)
        scope, words = assign(call.judge, words[0], scope, export=True), words[1:]
    if not words and "shell" in call.program.details:
        call.judge.script(call.stdin, scope.for_new_shell(None), UNKNOWN, call.name)
    return unchanged(call.scope, call.judge.invoke(words, scope, call.stdin).output)


def judge_executable(
    judge: Judging, words: list[str], scope: Scope, stdin: str | None, *, known: bool
) -> None:
    """Read a program that is not the system's, if it is a shell script."""
    effects, candidates = judge.effects, [words[0]]
    fixed = () if effects.files.folders.root else SYSTEM_FOLDERS
    if "/" not in words[0]:
        folders = scope.value("PATH").split(":")
        if known:  # Only a folder before the system's can take a known program's place.
            folders = list(itertools.takewhile(lambda each: each not in fixed, folders))
        candidates = [os.path.join(each, words[0]) for each in folders if each not in (UNKNOWN, *fixed)]
    for path in candidates:
        if path == git_shim():  # It only runs the next git on PATH.
            continue
        if not fixed and path.startswith("/") and not (effects.texts or scope.remote):
            # As most commands are, and so with as few looks as can be.
            if effects.files.is_images(path):
                return
            if "/" not in words[0] and not effects.files.mode(path):
                continue
        written = effects.was_written(path, scope)
        if not written and (scope.remote or effects.paths(path, scope) == [UNKNOWN]):
            if "/" in words[0] and not known:
                judge.unreadable(f"{path} can't be found before it runs")
            continue
        # A search of PATH passes over folders, such as the one that `.` names in each.
        if "/" not in words[0] and not written and effects.is_folder(path, scope):
            continue
        target = effects.paths(path, scope)[0]
        if not written and effects.files.is_images(effects.paths(path, scope, follow=False)[0]):
            return
        is_images = not written and effects.files.is_images(target)
        text = "" if is_images else effects.content(path, scope)
        if text is None:
            continue
        if is_images or (os.path.dirname(target) in fixed and not written):
            if os.path.basename(target) != os.path.basename(path):
                judge.invoke([target, *words[1:]], scope, stdin)
        elif _SHELL_LINE.match(text) or not text.startswith(("#!", "\x7fELF")):
            for each in _versions(judge, path, scope, text):
                code, inside = (each, scope) if written else as_shim(path, each, scope)
                judge.program_file(code, inside.for_new_shell(tuple(words)), stdin, path)
        elif written and text.startswith("#!"):
            judge.invoke([*text[2:].partition("\n")[0].split(), path, *words[1:]], scope, stdin)
        return


def _versions(judge: Judging, path: str, scope: Scope, text: str) -> list[str]:
    """What may run, the likeliest last."""
    written = judge.effects.was_written(path, scope)
    before = judge.effects.content(path, scope, version=Version.UNEDITED) if written else text
    return [before, text] if before and not text.startswith(before) else [text]


def _file(call: Call, path: str, scope: Scope) -> Outcome:
    judge, effects = call.judge, call.judge.effects
    if path in STDIN_NAMES:
        return judge.script(call.stdin, scope, UNKNOWN, call.name)
    text, places = effects.content(path, call.scope), effects.paths(path, call.scope)
    unwritten, sourced = not effects.was_written(path, call.scope), call.name in ("source", ".")
    if (
        unwritten
        and text in (None, UNKNOWN)
        and (ACTIVATE.fullmatch(path) or MANAGERS_SCRIPT.fullmatch(path))
    ):
        # A command often makes one just before it reads it.
        judge.report(Risk.P2, f"{call.name}.environment", "sets up an environment")
        if sourced and ACTIVATE.fullmatch(path):  # Else a version manager's shim of that name would be read.
            scope = judge.script("deactivate() { unset VIRTUAL_ENV; }", scope, call.stdin).after or scope
    elif text and unwritten and MANAGERS_SCRIPT.fullmatch(path) and effects.files.is_untouched(places[0]):
        return judge_managers_script(call, path, text, scope)
    elif text is not None:
        run = judge.script_file if sourced else judge.program_file
        return [run(each, scope, call.stdin, path) for each in _versions(judge, path, call.scope, text)][-1]
    elif (
        "/" not in path and call.scope.value("PATH") != UNKNOWN and effects.exists(f"/usr/bin/{path}", scope)
    ):
        judge.invoke([f"/usr/bin/{path}", *call.operands[1:]], call.scope, call.stdin)
    elif any(each.risk <= Risk.P2 for each in judge.findings) and not effects.files.is_read_only(places[0]):
        judge.unreadable(f"{path} doesn't exist yet")
    else:
        judge.report(Risk.P2, f"{call.name}.missing", f"would run {path}, which doesn't exist")
    return unchanged(replace(scope, knows_all_variables=False))


def _shell(call: Call) -> None:
    arguments = call.arguments
    if call.operands and call.operands[0].startswith("+"):
        # Options may follow one that is turned off.
        skipped = 2 if call.operands[0] in ("+o", "+O") else 1
        call.judge.invoke(
            [call.name, *arguments.words[: arguments.places[0]], *call.operands[skipped:]],
            call.scope,
            call.stdin,
        )
        return
    operands = call.operands
    if arguments.has("-n") and not arguments.has("-i"):
        return
    if arguments.has("-l", "--login", "-i", "--rcfile", "--init-file") or call.name not in (
        "sh",
        "bash",
        "dash",
    ):
        call = replace(call, scope=replace(call.scope, knows_all_variables=False))
    for startup in arguments.values("--rcfile", "--init-file"):
        _file(call, startup, call.scope.for_new_shell(None))
    if arguments.has("-c"):
        scope = call.scope.for_new_shell(tuple(operands[1:] or [call.name]))
        call.judge.script(operands[0] if operands else UNKNOWN, scope, call.stdin, call.name)
    elif operands and not arguments.has("-s"):
        _file(call, operands[0], call.scope.for_new_shell(tuple(operands)))
    else:
        call.judge.script(call.stdin, call.scope.for_new_shell((call.name, *operands)), UNKNOWN, call.name)


def _source(call: Call) -> Outcome | None:
    if not call.operands:
        return None
    given = tuple(call.operands) if call.operands[1:] else call.scope.arguments
    after = _file(call, call.operands[0], replace(call.scope, arguments=given)).after or call.scope
    if ACTIVATE.fullmatch(path := call.operands[0]):
        after = in_environment_of(path, after, call.judge.effects.paths(os.path.dirname(path), call.scope))
    return unchanged(replace(after, arguments=call.scope.arguments if after.arguments == given else None))


def _env(call: Call) -> Outcome:
    words = call.arguments.from_operand(call.operands[:1] == ["-"])
    for text in call.arguments.values("-S", "--split-string"):
        try:
            words = [
                "env",
                *(UNKNOWN if "$" in each else each for each in shlex.split(text.replace("\\_", " "))),
                *words,
            ]
        except ValueError:
            words = [UNKNOWN]
    scope = call.scope.forget(call.arguments.values("-u", "--unset"))
    if call.arguments.has("-i", "--ignore-environment") or call.operands[:1] == ["-"]:
        scope = replace(scope, exported=frozenset())
    return run_wrapped(call, words, scope)


def _ssh(call: Call) -> None:
    command = " ".join(call.arguments.from_operand(1))
    if command or not call.arguments.has("-N", "-V", "-G", "-O", "-T"):
        with call.judge.elsewhere(Harm.REMOTE):
            call.judge.script(command or call.stdin, ELSEWHERE, call.stdin if command else UNKNOWN, call.name)


def _rest_as_script(call: Call) -> None:
    """For a subcommand whose operands are a command line, or keys that may type one."""
    words = call.arguments.from_operand(len(call.arguments.operands) - len(call.operands))
    line = " ".join("\n" if word in ("Enter", "C-m") else word for word in words)
    call.judge.script(line, call.scope.for_new_shell(None), UNKNOWN, call.name)


def _same_words(call: Call) -> None:
    """For a subcommand that is a program of its own."""
    call.judge.invoke(call.arguments.from_operand(0), call.scope, call.stdin)


def _daemon(call: Call) -> None:
    """start-stop-daemon, whose program is an option's value."""
    program = call.arguments.values("-a", "--startas") or call.arguments.values("-x", "--exec")
    scope = call.scope if call.arguments.has("-d", "--chdir") else call.scope.moved_to(["/"])
    call.judge.invoke([*(program[-1:] or [UNKNOWN]), *call.operands], scope, call.stdin)


def _compose(call: Call) -> None:
    call.judge.invoke(["docker-compose", *call.arguments.from_operand(0)[1:]], call.scope, call.stdin)


HANDLERS: dict[str, Handler] = {
    "rest-as-script": _rest_as_script,
    "same-words": _same_words,
    "compose": _compose,
    "daemon": _daemon,
    "shell": _shell,
    "source": _source,
    "env": _env,
    "ssh": _ssh,
}
