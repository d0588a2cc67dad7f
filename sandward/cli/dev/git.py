"""The user's name in git, and the repository of a workspace that doesn't hold its own."""

import os
import shutil
import stat
import subprocess

from sandward.cli.dev.findings import Findings
from sandward.cli.printing import warn
from sandward.wire.variables import GIT_IDENTITY

_MAX_POINTER_BYTES = 4096


def find_identity(found: Findings) -> None:
    for key, variable in GIT_IDENTITY.items():
        if value := _setting(found, f"user.{key}"):
            found.set_variable(variable, value)


def find_repository(found: Findings) -> None:
    """For a worktree or a submodule. A workload can write `.git`, so the repository must point back."""
    pointer = _text_of(f"{found.workspace}/.git")
    if not pointer.startswith("gitdir: "):
        return
    own = _resolved(found.workspace, pointer.removeprefix("gitdir: "))
    if found.in_workspace(own):
        return
    above, kind = os.path.split(os.path.dirname(own))
    if kind == "worktrees" and (back := _text_of(f"{own}/gitdir")):
        repository, work_tree = above, _resolved(own, os.path.dirname(back))
    else:
        back = _text_of(f"{own}/HEAD") and _setting(found, "--file", f"{own}/config", "core.worktree")
        repository, work_tree = own, back and _resolved(own, back)
    if not (
        work_tree == found.workspace and os.path.isdir(f"{repository}/objects") and found.copy(repository)
    ):
        warn(f"git won't work: .git names {own}, which is no repository that points back to this folder")


def _resolved(folder: str, path: str) -> str:
    return os.path.realpath(os.path.join(folder, path))


def _text_of(path: str) -> str:
    """Empty for what is not a regular file."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return ""
            return os.fsdecode(file.read(_MAX_POINTER_BYTES).partition(b"\0")[0]).strip()
    except OSError:
        return ""


def _setting(found: Findings, *arguments: str) -> str:
    """Asked outside any repository, and of no git that a workload could have written."""
    folders = [each for each in os.get_exec_path() if os.path.isabs(each) and not found.in_workspace(each)]
    if not (git := shutil.which("git", path=":".join(folders))):
        return ""
    environment = {**os.environ, "PATH": ":".join(folders), "GIT_DIR": os.devnull}
    done = subprocess.run(
        [git, "config", *arguments], cwd="/", env=environment, capture_output=True, check=False
    )
    return os.fsdecode(done.stdout).strip()
