"""Why the process backend does not work on this host, and what to do about it. For `sandward doctor`.

bubblewrap's errors are alike for several causes, so a cause is named only if the host shows it.
"""

import os
import shutil
import stat
import tempfile
from pathlib import Path

from master_service.adapter.host.trees import run_bubblewrap, run_tool
from master_service.adapter.runtime.process.bubblewrap import launch_problem, overlay_problem

_INSTALLERS = {"apt-get": "install", "dnf": "install", "zypper": "install", "pacman": "-S", "apk": "add"}
_NAMESPACES = ("user", "mnt", "pid", "ipc", "uts", "cgroup", "net")
_APPARMOR = "kernel/apparmor_restrict_unprivileged_userns"
_PROFILE = "give bwrap the profile in docs/deployment.md"


def why_no_sandbox(proc: Path = Path("/proc")) -> str | None:
    """None if bubblewrap can do its part, so that the fault is elsewhere."""
    if not (program := shutil.which("bwrap")):
        installer = next(filter(shutil.which, _INSTALLERS), "apt-get")
        return f"bubblewrap is not installed: sudo {installer} {_INSTALLERS[installer]} bubblewrap"
    if os.geteuid() and os.stat(program).st_mode & stat.S_ISUID:
        return f"a setuid bubblewrap grants an agent no capabilities: sudo chmod u-s {program}"
    if problem := launch_problem():
        return _why_no_namespaces(problem, proc)
    return _why_no_capabilities(program)


def _why_no_namespaces(problem: str, proc: Path) -> str:
    if "Unknown option" in problem:
        return "this bubblewrap is too old: upgrade it to 0.4.1 or later"
    for kind in _NAMESPACES:
        if not (proc / "self/ns" / kind).is_symlink():
            return f"this kernel was built without {kind} namespaces: use another, or the Docker backend"
        if _setting(proc, f"user/max_{kind}_namespaces") == "0":
            return f"{kind} namespaces are turned off: sudo sysctl user.max_{kind}_namespaces=15000"
    if os.geteuid() and _setting(proc, "kernel/unprivileged_userns_clone") == "0":
        return "only root may make user namespaces: sudo sysctl kernel.unprivileged_userns_clone=1"
    if "mount proc" in problem:
        return "parts of /proc are covered, as in a container: give it --security-opt systempaths=unconfined"
    # A filter refuses the namespace itself. AppArmor refuses what is done in it, or says "denied".
    refused_outright = "new namespace" in problem and "Permission denied" not in problem
    if refused_outright and "Seccomp:\t2" in (proc / "self/status").read_text():
        return "a seccomp filter forbids namespaces: lift the container's, or the unit's RestrictNamespaces="
    if not refused_outright and os.geteuid() and _setting(proc, _APPARMOR) == "1":
        return f"AppArmor restricts user namespaces, as on Ubuntu 24.04: {_PROFILE}"
    return f"bubblewrap fails without Sandward too, and no setting that is known explains it: {problem}"


def _why_no_capabilities(program: str) -> str | None:
    isolated = (program, "--unshare-user", "--cap-add", "CAP_SYS_ADMIN", "--ro-bind", "/", "/")
    # Under AppArmor it would be listed among the process's capabilities, and yet not work.
    done = run_bubblewrap(*isolated, "unshare", "--uts", "true")
    if done.returncode and b"execvp" not in done.stderr:
        return f"what bubblewrap starts gets no capabilities, as under Ubuntu 25.04's AppArmor: {_PROFILE}"
    return None


def why_no_staging(proc: Path = Path("/proc")) -> str | None:
    """Call after an attempt, which loads the kernel's module if it can be loaded."""
    if overlay_problem():
        return "the kernel is too old: upgrade it"
    if "overlay" not in (proc / "filesystems").read_text().split():
        return "the kernel has no overlay file system loaded: sudo modprobe overlay"
    folder = tempfile.gettempdir()
    with tempfile.TemporaryDirectory() as upper:
        try:
            os.setxattr(upper, "user.overlay.opaque", b"y")
        except OSError:
            return f"{folder} has no user extended attributes: set TMPDIR to a folder on a disk that has"
    if run_tool("stat", "--file-system", "--format=%T", folder).stdout.strip() in (b"overlayfs", b"nfs"):
        return f"the file system of {folder} can't hold an overlay's changes: set TMPDIR to a local disk"
    return why_no_sandbox(proc)


def _setting(proc: Path, name: str) -> str | None:
    path = proc / "sys" / name
    return path.read_text().strip() if os.access(path, os.R_OK) else None
