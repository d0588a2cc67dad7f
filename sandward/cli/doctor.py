"""doctor."""

import shutil
import sys
from argparse import Namespace
from pathlib import Path

from sandward.cli.one_shot import throwaway_sandbox
from sandward.client import SandwardError
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.errors import Reason, Refusal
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
    try:
        with throwaway_sandbox(Policy(backend="process")) as (sandbox, _):
            done = sandbox.execute("true", timeout=30).wait()
        if done.exit_code:
            raise SandwardError(done.action.result.message or done.stderr.decode(errors="replace"))
    except (SandwardError, Refusal, OSError) as error:
        if isinstance(error, Refusal) and error.reason != Reason.LAUNCH_FAILED:
            raise  # The config is at fault, not the backend.
        print(f"process: does not work: {visible(str(error))}\n  to mend it: {_remedy(str(error))}")
        return 1
    print("process: works (started a sandbox, and ran a command in it)")
    return 0


def _remedy(error: str) -> str:
    if sys.platform != "linux":
        return "run the master on Linux, and use it from here"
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
