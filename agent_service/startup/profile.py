"""What the master tells the agent of its sandbox after launch. It is filled in before any lease works."""

import os
import shutil
from dataclasses import dataclass, field

from agent_service.files.paths import mount_points
from agent_service.shims import git_shim, python_shims
from agent_service.startup.installs import install_variables
from sandward.policy.v1.policy_pb2 import Filesystem, Policy
from sandward.wire.accounts import Account
from sandward.wire.boot import BASE_ENVIRONMENT, HOME, USER_HOME, WORKSPACE, WRITABLE_ROOTS_USER, Boot
from sandward.wire.variables import filled_in


@dataclass(frozen=True)
class Profile:
    environment: dict[str, str]
    policy: Policy = field(default_factory=Policy)
    # The caller's, for each command. The gate judges them as it does a command's own.
    command_env: dict[str, str] = field(default_factory=dict)

    def adopt(self, policy: Policy) -> None:
        self.policy.CopyFrom(policy)
        own = self.environment
        if policy.filesystem.home == Filesystem.HOME_USER:
            if own["USER"] in (BASE_ENVIRONMENT["USER"], WRITABLE_ROOTS_USER):
                own.update(USER=WRITABLE_ROOTS_USER, HOME=USER_HOME)
            own["PATH"] += f":{USER_HOME}/.local/bin"
            if not shutil.which("python", path=own["PATH"]):
                own["PATH"] += f":{python_shims()}"
        own.update(install_variables(own, filled_in(policy.environment, own)))
        own.update(filled_in(policy.environment, own))
        if (
            policy.filesystem.denied.values
            and _has_mounts(WORKSPACE)
            and shutil.which("git", path=own["PATH"])
        ):
            own["PATH"] = f"{os.path.dirname(git_shim())}:{own['PATH']}"


def workload_environment(boot: Boot) -> dict[str, str]:
    user = boot.user[0] if boot.user else BASE_ENVIRONMENT["USER"]
    environment = {**BASE_ENVIRONMENT, **boot.image_environment, "HOME": HOME, "USER": user}
    if boot.user and boot.writable_root_time:
        from agent_service.processes.users import variables_of

        environment["HOME"] = variables_of(Account(*boot.user))["HOME"]
    if boot.user and not os.path.exists(environment["SHELL"]):
        environment["SHELL"] = "/bin/sh"
    if os.geteuid() == 0:
        # tar would take the workload for root, and fail to give each file to its owner in the archive.
        environment.setdefault("TAR_OPTIONS", "--no-same-owner")
    return environment


def _has_mounts(folder: str) -> bool:
    """A denied path is one, under whichever name the policy gave it."""
    below = os.path.realpath(folder) + "/"
    return any(point.startswith(below) for point in mount_points())
