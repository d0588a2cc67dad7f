"""Judges one command by its program's rules."""

import contextlib
import os
from dataclasses import replace

from agent_service.gate.bash.scope import ELSEWHERE, Outcome, Scope, unchanged
from agent_service.gate.code import interpreters, sql
from agent_service.gate.findings import Harm, Risk
from agent_service.gate.judging import Judging
from agent_service.gate.programs import (
    builtins,
    copying,
    environments,
    finders,
    printers,
    remote,
    repositories,
    shells,
    text_tools,
    variables,
)
from agent_service.gate.programs.arguments import Arguments, parse_arguments
from agent_service.gate.programs.call import Call, Handler
from agent_service.gate.programs.catalog import ANY_OTHER, SYSTEM_FOLDERS, Form, Program, find_program
from agent_service.gate.programs.targets import harm_in_root
from agent_service.gate.values import UNKNOWN, Glob, is_known

HANDLERS: dict[str, Handler] = {
    name: handler
    for module in (
        *(builtins, copying, environments, finders, interpreters, printers),
        *(repositories, shells, sql, text_tools, variables),
    )
    for name, handler in module.HANDLERS.items()
}
_REASONS = {Risk.P2: "may create or change files", Risk.P3: "only reads"}
_HERE = contextlib.nullcontext()


def judge_program(judge: Judging, words: list[str], scope: Scope, stdin: str | None) -> Outcome:
    folder, name = os.path.split(words[0])
    if not is_known(name) or isinstance(words[0], Glob):
        judge.unreadable("the program's name is known only when it runs")
        return unchanged(scope)
    program = find_program(name)
    # Bash looks for no file of a function's name, and pyenv has one named as a venv's `deactivate`.
    is_file = words[0] not in scope.functions or bool(folder)
    may_be_own = folder not in SYSTEM_FOLDERS or judge.effects.files.folders.root
    if is_file and may_be_own and not (program and "launcher" in program.details):
        shells.judge_executable(judge, words, scope, stdin, known=program is not None)
    if program is None:
        # Some wrapper that the rules don't know may be about to run it.
        if "rm" in words[1:-1] and words[(start := words.index("rm", 1)) + 1].startswith("-"):
            judge.invoke(words[start:], scope, stdin)
        program = find_program(ANY_OTHER)
        assert program
    elif folder not in ("", *SYSTEM_FOLDERS):
        judge.report(Risk.P2, "unknown", f"runs {words[0]}, which is not the system's {name}")

    given = words[1:]
    if program.bare_options and given and given[0].isalpha():
        given = [f"-{given[0]}", *given[1:]]
    stop_after = 0 if "stops" in program.details else program.default.runs
    arguments = parse_arguments(
        given, program.values, stop_after, clusters="unclustered" not in program.details
    )
    inner = scope
    for directory in arguments.values(*program.chdir.split()):
        inner = inner.moved_to(judge.effects.paths(directory, inner))
    if folder not in ("", *SYSTEM_FOLDERS) and name.startswith(("pip", "python")):
        inner = environments.in_environment_of(words[0], inner, judge.effects.paths(folder, scope))
    form, taken = program.form_of(
        arguments, lambda word: judge.effects.exists(word, inner), online=judge.walls.carries
    )
    if _changes_nothing(program, form, arguments):
        judge.report(
            Risk.P3 if program.names != ANY_OTHER else Risk.P2,
            f"{name}.dry-run",
            "only says what it would do",
        )
        return unchanged(scope)

    if program.suspected_form(form, arguments):
        judge.report(Risk.P1, f"{name}.unresolved", "has a word that is known only when it runs", Harm.CODE)
    call = Call(judge, name, program, arguments, arguments.operands[taken:], inner, stdin, scope)
    harm = _harm_of(call, form, folder)
    if harm == Harm.REMOTE and judge.walls.carries:
        if "request" in program.details or call.operands[:1] == ["api"]:
            remote.judge_request(call)
        elif form is program.default and form.runs is None:
            remote.judge_client(call)
    with judge.elsewhere(harm) if form.remote or arguments.has(*program.elsewhere.split()) else _HERE:
        result = _apply(call, form, taken, harm)
    if isinstance(result, Outcome):
        return result if inner is scope else unchanged(scope, result.output)
    return unchanged(scope, UNKNOWN if result is None else result)


def _changes_nothing(program: Program, form: Form, arguments: Arguments) -> bool:
    words = arguments.words
    if words in (["--help"], ["--version"]):
        return True
    if (
        form.runs is not None
        or form.script
        or (form.handler and "dry" not in program.details)
        or not program.dry_run
    ):
        return False
    helps = ("--help", "-help") if "unclustered" in program.details else ("--help",)
    if words and words[-1] in helps and words[-1] in arguments.options and not words[-2:][0].startswith("-"):
        return True
    return not arguments.has("--no-dry-run") and any(
        name in arguments.options
        and all(value in ("client", "server", "true") for value in arguments.options[name])
        for name in program.dry_run.split()
    )


def _harm_of(call: Call, form: Form, folder: str) -> Harm:
    program, walls = call.program, call.judge.walls
    if call.arguments.has(*program.elsewhere.split()):
        return Harm.REMOTE
    if program.names == ANY_OTHER:
        return Harm.REMOTE if walls.carries and remote.may_be_client(folder, call.name) else Harm.CODE
    if "request" in program.details and call.operands and not any(map(walls.may_reach, call.operands)):
        return Harm.SERVER
    return harm_in_root(call, Harm(form.harm or program.default.harm), folder)


def _apply(call: Call, form: Form, taken: int, harm: Harm) -> Outcome | str | None:
    if call.program.default.risk != "P3" and (
        form.runs is not None or form.script or "stops" in call.program.details
    ):
        # It may give variables of its own to what it runs.
        unset = dict.fromkeys(filter(call.scope.is_unset, call.detail("never_sets")), "")
        call = replace(call, scope=replace(call.scope.assign(unset, export=True), knows_all_variables=False))
    judge, arguments, effects = call.judge, call.arguments, call.judge.effects
    scope = ELSEWHERE if form.remote else call.scope
    rule = ".".join(filter(None, ("unknown" if call.program.names == ANY_OTHER else call.name, form.id)))

    def selected(selector: str) -> list[str]:
        return form.select(selector, arguments, call.operands) if selector else []

    risk = Risk[form.risk or call.program.default.risk or "P2"]
    if not form.risk and risk < Risk.P2 and form is not call.program.default:
        risk = Risk.P2  # The form's effects say how much harm it does.
    if form.id in call.program.details.get("local", "").split() and repositories.can_be_undone(call, form.id):
        risk = Risk.P2
    judge.report(risk, rule, form.why or _REASONS.get(risk, "changes the system"), harm)
    wide = form.wide == "always" or arguments.has(*form.wide.split())
    for word in selected(form.deletes):
        effects.delete(rule, word, scope, wide=wide, verb=form.verb)
    for word in selected(form.replaces):
        if word != "-":
            effects.replace(rule, word, scope)
    for word in selected(form.creates):
        effects.create(rule, word, scope)
    for word in selected(form.edits):
        effects.edit(rule, word, scope)
    for text in selected(form.script):
        judge.script(text, scope.for_new_shell(None), call.stdin, call.name)
    if form.handler:
        return HANDLERS[form.handler](call)
    if form.runs is not None:
        return shells.run_wrapped(call, arguments.from_operand(taken + form.runs), scope)
    return None
