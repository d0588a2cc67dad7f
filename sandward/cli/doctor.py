"""doctor."""

import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from sandward.wire.home import config_file, sandward_home
from sandward.wire.text import visible

_INSTALLERS = {"apt-get": "install", "dnf": "install", "zypper": "install", "pacman": "-S", "apk": "add"}
# A kernel setting, the value that keeps bubblewrap from working, and what to do about it.
_BLOCKING_SETTINGS = (
    ("user/max_user_namespaces", "0", "sudo sysctl user.max_user_namespaces=15000"),
    ("kernel/unprivileged_userns_clone", "0", "sudo sysctl kernel.unprivileged_userns_clone=1"),
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "give bwrap an AppArmor profile that allows userns: see docs/deployment.md",
    ),
)


def doctor(arguments: Namespace) -> int:
    """Fails only if no backend works."""
    if sys.platform != "linux":
        print("sandboxes need Linux: run `make up`, or use a master on another machine")
        return 1
    from master_service.adapter.settings.local import local_admission

    offers = local_admission(sandward_home(), config_file()).offers()
    working = [_try(runtime.name, isolation.name.lower()) for runtime, isolation in offers]
    return 0 if any(working) else 1


def _try(backend: str, isolation: str) -> bool:
    """In a process of its own: a one-shot sandbox must be made before gRPC has been used."""
    name = backend if backend == isolation else f"{backend} ({isolation})"
    with tempfile.NamedTemporaryFile("w") as policy:
        policy.write(f"{{backend: {backend}, isolation: {isolation}}}")
        policy.flush()
        argv = [
            sys.executable,
            "-I",
            "-m",
            "sandward.cli",
            "run",
            "--policy",
            policy.name,
            "--timeout",
            "30",
            "--",
            "true",
        ]
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    if done.returncode == 0:
        print(f"{name}: works (started a sandbox, and ran a command in it)")
        return True
    error = done.stderr.strip().removeprefix("sandward: ")
    print(f"{name}: does not work: {visible(error)}")
    if backend == "process":
        print(f"  to mend it: {_remedy(error)}")
    elif "does not answer" in error:
        print("  to mend it: start the engine, and let this user reach its socket")
    return False


def _remedy(error: str) -> str:
    if not shutil.which("bwrap"):
        installer = next(filter(shutil.which, _INSTALLERS), "apt-get")
        return f"sudo {installer} {_INSTALLERS[installer]} bubblewrap"
    if "Unknown option" in error:
        return "upgrade bubblewrap to 0.10 or later"
    for name, blocking, remedy in _BLOCKING_SETTINGS:
        setting = Path("/proc/sys", name)
        if setting.exists() and setting.read_text().strip() == blocking:
            return remedy
    return "let this user make user namespaces and mount /proc; a container's default profile forbids both"
