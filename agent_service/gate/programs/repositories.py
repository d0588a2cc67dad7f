"""Which repository a git command acts on, and whether losing what is in it costs the caller anything."""

import os
import stat
from pathlib import PurePosixPath

from agent_service.gate.programs.call import Call, Handler
from agent_service.gate.values import is_known


def can_be_undone(call: Call, form_id: str) -> bool:
    """For a form that changes only the repository that it is run in."""
    redirected = call.arguments.has("--git-dir", "--work-tree", "-c") or any(
        name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
        or name.startswith("GIT_CONFIG")
        for name in call.scope.variables
    )
    if redirected or call.scope.remote:
        return False
    effects = call.judge.effects
    only_below = form_id == "clean" and not call.operands
    for place in effects.paths(".", call.scope):
        tree = place if only_below or effects.files.is_staged(place) else _top_of(call, place)
        if not (tree and effects.is_scratch(tree, call.scope)):
            return False
    return True


def _top_of(call: Call, place: str) -> str | None:
    """None if it is unknown, or if its repository is kept elsewhere, as a linked worktree's is."""
    effects = call.judge.effects
    for folder in (place, *map(str, PurePosixPath(place).parents)):
        mode = effects.files.mode(marker := os.path.join(folder, ".git"))
        if mode or effects.was_made(marker):
            return folder if stat.S_ISDIR(mode) or not mode else None
    return None


def _new_repository(call: Call) -> None:
    """init and clone."""
    operands = call.operands
    if call.arguments.operands[0] == "clone":
        source = (operands or [""])[0].rstrip("/")
        operands = operands[1:] or [
            os.path.basename(source).removesuffix(".git") if is_known(source) else source
        ]
    if len(operands) <= 1 and not call.arguments.has("--separate-git-dir", "--bare", "--mirror"):
        folder = (operands or ["."])[0]
        for path in (folder, os.path.join(folder, ".git")):
            call.judge.effects.expect_new(path, call.scope)


HANDLERS: dict[str, Handler] = {"new-repository": _new_repository}
