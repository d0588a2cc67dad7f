"""Finds where this process may make cgroups, in a tree of either version."""

import contextlib
import itertools
import os
import select
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path, PurePath

from master_service.domain.identity import new_id
from master_service.domain.paths import within

_SYSTEMD_SECONDS = 10
_SYSTEMD_UNITS = (".slice", ".scope", ".service")
_AS_A_SERVICE = "as a service with Delegate=yes and DelegateSubgroup=master"


class NoCgroupError(Exception):
    """Says why, and what to do."""


@dataclass(frozen=True)
class Parent:
    """Where this process may make cgroups that have a certain controller."""

    folder: Path
    # In v1, the controllers that share its tree, as in "cpu,cpuacct". In v2, empty.
    tree: str

    @property
    def unified(self) -> bool:
        return not self.tree


def find_parent(controller: str, proc: Path = Path("/proc/self")) -> Parent:
    tree, top, own = _membership(controller, proc)
    # In v2, only the root may both hold processes and hand controllers down.
    folder = own if tree or own == top else own.parent
    if not tree and controller not in (top / "cgroup.controllers").read_text().split():
        raise NoCgroupError(f"{top} has no {controller} controller: the kernel or a container withholds it")
    if os.statvfs(folder).f_flag & os.ST_RDONLY:
        raise NoCgroupError(f"{top} is read-only, as in a container: mount it writable, or use Docker")
    if not tree and os.geteuid() == 0 and _is_systemds(folder, top):
        folder = _scope.folder(own.relative_to(top))
    if not os.access(folder / "cgroup.procs", os.W_OK):
        advice = (
            "run it as root, or in a cgroup that its user owns"
            if tree
            else f"start it with `systemd-run --user --scope -p Delegate=yes`, or {_AS_A_SERVICE}"
        )
        raise NoCgroupError(f"{folder} is not delegated to the master's user: {advice}")
    if not tree:
        _hand_down(folder, controller)
    return Parent(folder, tree)


def _membership(controller: str, proc: Path) -> tuple[str, Path, Path]:
    """The controller's tree, where that is mounted, and the process's own group in it."""
    memberships = [line.split(":", 2) for line in (proc / "cgroup").read_text().splitlines()]
    own = {name: (names, path) for _, names, path in memberships for name in names.split(",")}
    tree, path = own.get(controller) or own.get("", ("", ""))
    for line in (proc / "mountinfo").read_text(errors="replace").splitlines():
        _, _, _, root, target, *_, kind, _, options = line.split(" ")
        fits = kind == "cgroup" and controller in options.split(",") if tree else kind == "cgroup2"
        if fits and within(path, root):
            folder = Path(target, os.path.relpath(path, root))
            if (folder / "cgroup.procs").exists():  # Else another mount covers it.
                return tree, Path(target), folder
    raise NoCgroupError(f"no cgroup file system with the {controller} controller is mounted")


def _hand_down(folder: Path, controller: str) -> None:
    control = folder / "cgroup.subtree_control"
    if controller in control.read_text().split():
        return
    if controller not in (folder / "cgroup.controllers").read_text().split():
        advice = "add it to Delegate= in the unit above, which for a user's scope is user@.service"
        raise NoCgroupError(f"{folder} is not given the {controller} controller: {advice}")
    try:
        control.write_text(f"+{controller}")
    except OSError as error:
        advice = "start the master in a group below it, and leave no process in that one itself"
        raise NoCgroupError(f"{folder} can't hand down {controller} ({error.strerror}): {advice}") from None


def _is_systemds(folder: Path, top: Path) -> bool:
    """Root could write there, but systemd may undo that at any time."""
    if folder == top:
        return os.path.isdir("/run/systemd/system")
    return folder.suffix in _SYSTEMD_UNITS and not _is_delegated(folder)


def _is_delegated(folder: Path) -> bool:
    for attribute in ("trusted.delegate", "user.delegate"):
        with contextlib.suppress(OSError):
            return os.getxattr(folder, attribute) == b"1"
    return False


class _Scope:
    """A delegated scope for this process's sandboxes. systemd removes it once they and this have ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder: subprocess.Popen[bytes] | None = None

    def folder(self, own: PurePath) -> Path:
        with self._lock:
            try:
                if not self._holder or self._holder.poll() is not None:
                    self._holder = _start_holder(own)
                group = _membership("", Path(f"/proc/{self._holder.pid}"))[2]
                if group.name == "holder":
                    return group.parent
                (group / "holder").mkdir(exist_ok=True)
                (group / "holder/cgroup.procs").write_text(str(self._holder.pid))
                return group
            except OSError as error:
                problem = f"the master's cgroup is systemd's, which gave no delegated scope ({error})"
                raise NoCgroupError(f"{problem}: run the master {_AS_A_SERVICE}") from None


def _start_holder(own: PurePath) -> "subprocess.Popen[bytes]":
    """A scope needs a process. This `cat` echoes once it is in there, and ends when this process does."""
    argv = ["systemd-run", "--scope", "--quiet", "--collect", f"--unit=sandward-{new_id()}"]
    # The limits of the master's slice go on covering its sandboxes.
    if slices := [*itertools.takewhile(lambda name: name.endswith(".slice"), own.parts)]:
        argv.append(f"--slice={slices[-1]}")
    holder = subprocess.Popen(
        [*argv, "--property=Delegate=yes", "--property=TasksMax=infinity", "cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=0,
        cwd="/",
        env={"PATH": os.environ.get("PATH", os.defpath)},
        start_new_session=True,
    )
    assert holder.stdin and holder.stdout
    with contextlib.suppress(BrokenPipeError):
        holder.stdin.write(b"\0")
    answered = select.poll()
    answered.register(holder.stdout, select.POLLIN)
    answer = holder.stdout.read(4096) if answered.poll(_SYSTEMD_SECONDS * 1000) else b"it did not answer"
    if answer != b"\0":
        with holder:
            holder.kill()
        raise OSError(answer.decode(errors="replace").strip())
    return holder


_scope = _Scope()
