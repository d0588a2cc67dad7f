"""What moves the shell or makes it a folder to move to, ends it or its jobs, or gives it code to run."""

import os
from dataclasses import replace
from pathlib import PurePosixPath

from agent_service.gate.bash.scope import Outcome, unchanged
from agent_service.gate.findings import Harm, Risk
from agent_service.gate.programs.call import Call, Handler
from agent_service.gate.values import OWN_JOB, UNKNOWN, is_known


def _cd(call: Call) -> Outcome:
    scope, effects = call.scope, call.judge.effects
    target = call.operands[0] if call.operands else scope.value("HOME")
    searched = "CDPATH" in scope.variables and not target.startswith((".", "/"))
    if (
        call.name == "popd"
        or target[:1] in ("-", "+")
        or searched
        or (call.name == "pushd" and not call.operands)
    ):
        return unchanged(scope.moved_to([UNKNOWN]), "")
    places = effects.paths(target, scope)
    if ".." in target and is_known(target):
        # Unless given -P, bash takes "link/.." as text.
        logical = (os.path.normpath(os.path.join(each, target)) for each in scope.directories)
        places += [place for each in logical for place in effects.paths(each, scope)]
    moved = scope.moved_to(places)
    return Outcome(
        moved, moved if all(effects.is_surely_folder(each, scope) for each in places) else scope, ""
    )


def _mkdir(call: Call) -> Outcome:
    effects, made, sure = call.judge.effects, set(), True
    for word in call.operands:
        effects.create(call.name, word, call.scope, folder=True)
        for path in effects.paths(word, call.scope):
            line = [path, *map(str, PurePosixPath(path).parents)]
            there = next(
                (each for each in line if effects.exists(each, call.scope) or each in call.scope.folders),
                UNKNOWN,
            )
            reaches = call.arguments.has("-p", "--parents") or there in line[:2]
            sure = (
                sure
                and reaches
                and effects.is_surely_folder(there, call.scope)
                and not effects.files.is_system(path)
            )
            made |= set(line) if len(call.scope.directories) == 1 or word.startswith("/") else set()
    after = replace(call.scope, folders=call.scope.folders | made - {UNKNOWN})
    return Outcome(after, after if sure else call.scope, "")


def _exit(call: Call) -> Outcome:
    return unchanged(None, "")


def _jump(call: Call) -> Outcome:
    call.judge.jumps.append(call.scope)
    return unchanged(call.scope, "")


def _eval(call: Call) -> Outcome:
    words = call.arguments.words
    # The text may stand for settings that a version manager printed.
    scope = replace(call.scope, knows_all_variables=False)
    return call.judge.script(" ".join(words[1:] if words[:1] == ["--"] else words), scope, call.stdin, "eval")


def _same_shell(call: Call) -> Outcome:
    return call.judge.invoke(call.arguments.from_operand(0), call.scope, call.stdin)


def _trap(call: Call) -> Outcome:
    """It runs later, so the judge looks at it again when the script ends."""
    if len(call.operands) > 1 and call.operands[0] not in ("", "-"):
        call.judge.script(call.operands[0], call.scope, UNKNOWN, "trap")
        call.judge.traps.append(call.operands[0])
    return unchanged(call.scope, "")


def _alias(call: Call) -> None:
    """An alias may later be given any arguments."""
    for definition in call.operands:
        if "=" in definition:
            scope = replace(call.scope, arguments=None)
            call.judge.script(definition.partition("=")[2] + ' "$@"', scope, UNKNOWN, "an alias")


def _kill(call: Call) -> None:
    words = call.arguments.words
    signal_words = 2 if words[:1] in (["-s"], ["-n"]) else int("".join(words[:1]).startswith("-"))
    targets = [word.removeprefix("-") for word in words[signal_words:] if word != "--"]
    if targets and all(word == OWN_JOB or word.startswith("%") for word in targets):
        call.judge.report(Risk.P2, "kill.own-job", "signals only the shell's own jobs")
    else:
        call.judge.report(Risk.P1, "kill", "signals a process", Harm.PROCESSES)


HANDLERS: dict[str, Handler] = {
    "kill": _kill,
    "cd": _cd,
    "mkdir": _mkdir,
    "exit": _exit,
    "jump": _jump,
    "eval": _eval,
    "same-shell": _same_shell,
    "trap": _trap,
    "alias": _alias,
}
