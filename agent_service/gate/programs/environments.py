"""Version managers, virtual environments, and the programs that say where another is."""

import os
import re
from dataclasses import replace

from agent_service.gate.bash.scope import Outcome, Scope, unchanged
from agent_service.gate.findings import Harm, Risk
from agent_service.gate.programs.call import Call, Handler
from agent_service.gate.programs.catalog import SYSTEM_FOLDERS, find_program
from agent_service.gate.programs.targets import harm_in_root
from agent_service.gate.values import UNKNOWN, is_known
from sandward.wire.boot import UNREADABLE_RULE

ACTIVATE = re.compile(r"(.*/)?bin/activate")
MANAGERS_SCRIPT = re.compile(
    r"(.*/)?((nvm|asdf|chruby|conda|mamba|sdkman-init|emsdk_env|nix)\.sh|scripts/(rvm|gvm)|\.cargo/env"
    r"|\.?nvm/bash_completion|\w*(conda|forge)\w*/bin/activate)"
)
# The last line of a shim: it runs what it has worked out, with nothing but its own arguments.
_HAND_OVER = re.compile(
    r"""^[ \t]*exec(?= +"?[^ "\n]*\$)"""
    r"""(?=(?: +(?:"(?:\$\([^()\n]*\)|[^"\n])*+"|\$\w+|exec)){1,3} +"\$@"\s*\Z)""",
    re.MULTILINE,
)


def as_shim(path: str, text: str, scope: Scope) -> tuple[str, Scope]:
    """A shim is judged as the program that it stands for, and its other lines as they are."""
    if os.path.basename(folder := os.path.dirname(os.path.normpath(path))) != "shims":
        return text, scope
    # Its manager looks past the shims for that program, or the shim would run itself.
    others = [each for each in scope.value("PATH").split(":") if os.path.normpath(each) != folder]
    return _HAND_OVER.sub(":", text), scope.assign({"PATH": ":".join(others)}, export=True)


def in_environment_of(call_path: str, scope: Scope, resolved: list[str]) -> Scope:
    """For a file in a virtual environment's bin. `resolved` is what its folder may be."""
    if len(resolved) != 1 or os.path.basename(os.path.dirname(call_path)) != "bin":
        return scope
    return scope.assign({"VIRTUAL_ENV": os.path.dirname(resolved[0])}, export=True)


def judge_managers_script(call: Call, path: str, text: str, scope: Scope) -> Outcome:
    """Such scripts work by `eval`, and define commands that have rules of their own."""
    judge, first = call.judge, len(call.judge.findings)
    with judge.forgetting_functions():
        judge.script_file(text, scope, call.stdin, path)
    judge.findings[first:] = [each for each in judge.findings[first:] if each.rule != UNREADABLE_RULE]
    judge.report(Risk.P2, f"{call.name}.environment", "sets up a version manager")
    return unchanged(replace(scope, knows_all_variables=False))


def _prints_settings(call: Call) -> str:
    """As in `eval "$(pyenv init -)"`, which only sets variables and defines functions."""
    return ":\n"


def _which(call: Call) -> str:
    effects, (name, *others) = call.judge.effects, call.operands or [UNKNOWN]
    if others or not is_known(name) or "/" in name or call.arguments.has("-a") or call.scope.remote:
        return UNKNOWN
    if name in call.scope.functions:
        return UNKNOWN
    folders = call.scope.value("PATH").split(":")
    places = (os.path.join(each, name) for each in folders if each.startswith("/") and is_known(each))
    found = next((each for each in places if effects.exists(each, call.scope)), None)
    return f"{found or os.path.join(SYSTEM_FOLDERS[2], name)}\n" if found or find_program(name) else UNKNOWN


def _uninstall(call: Call) -> None:
    """Packages are files of their environment."""
    environment = call.scope.value("VIRTUAL_ENV")
    elsewhere = call.arguments.has("--python", "--system", "--prefix", "--target", "--root")
    if environment and not elsewhere and call.judge.effects.is_scratch(environment, call.scope, follow=True):
        call.judge.report(Risk.P2, f"{call.name}.uninstall", "removes packages that can be discarded")
    else:
        in_none = not environment or call.scope.is_unset("VIRTUAL_ENV")
        is_global = call.arguments.has("--system") or (in_none and not elsewhere)
        harm = harm_in_root(call, Harm.PACKAGES) if is_global else Harm.FILES
        call.judge.report(Risk.P1, f"{call.name}.uninstall", "removes packages", harm)


HANDLERS: dict[str, Handler] = {"settings": _prints_settings, "which": _which, "uninstall": _uninstall}
