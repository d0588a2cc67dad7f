"""Puts together the policy that `--dev` stands for."""

import os
import re
import shutil

from master_service.domain.paths import RESERVED, overlap, within
from sandward.cli.dev.caches import find_caches
from sandward.cli.dev.findings import Findings, outermost
from sandward.cli.dev.git import find_identity, find_repository
from sandward.cli.dev.toolchains import find_toolchains
from sandward.policy.v1.policy_pb2 import Filesystem, Network, Policy
from sandward.wire.home import sandward_home
from sandward.wire.variables import VARIABLE_REFERENCE

# Any other variable may hold a secret.
_PASSED = re.compile(
    "LANG|LANGUAGE|LC_[A-Z]+|TZ|TERM|COLORTERM|NO_COLOR|CC|CXX|GOTOOLCHAIN|RUSTUP_TOOLCHAIN|PYENV_VERSION"
)


def dev_policy(workspace: str, given: Policy, effective: Policy) -> Policy:
    """`given` is laid over it. `effective` is that with its profile, whose paths and variables stay."""
    resolved = os.path.realpath
    found = Findings(resolved(workspace), resolved(os.path.expanduser("~")), resolved(sandward_home()))
    for name in filter(_PASSED.fullmatch, os.environ):
        found.set_variable(name, os.environ[name])
    find_toolchains(found, os.environ)
    find_caches(found, os.environ)
    find_identity(found)
    find_repository(found)

    policy = Policy(filesystem=Filesystem(staged=True, checkpoints=Filesystem.CHECKPOINTS_AUTO))
    if shutil.which("git"):
        policy.filesystem.review = Filesystem.REVIEW_GIT
    if effective.network.mode == Network.MODE_ALLOWLIST:
        policy.network.unlisted = Network.UNLISTED_ASK
    # A folder such as /workspace/app can't have its own path inside.
    if not any(overlap(found.workspace, each) for each in RESERVED):
        policy.filesystem.workspace_path = Filesystem.WORKSPACE_PATH_HOST
    policy.MergeFrom(given)
    _add_paths(policy.filesystem, effective.filesystem, found)

    def with_found(reference: re.Match[str]) -> str:
        return found.environment.get(reference[1] or "", reference[0])

    policy.environment.update(found.environment)
    for name, value in effective.environment.items():
        policy.environment[name] = re.sub(VARIABLE_REFERENCE, with_found, value)
    return policy


def _add_paths(filesystem: Filesystem, own: Filesystem, found: Findings) -> None:
    """Where the user's own policy names a place, that decides."""
    writable = [*own.read_write.values, *own.copy_on_write.values]
    copied: list[str] = []
    for path in outermost(found.copy_on_write):
        others = (*writable, *copied)
        if any(overlap(os.path.realpath(path), os.path.realpath(each)) for each in others):
            found.read_only.add(path)
        elif path not in own.read_only.values:
            copied.append(path)
    shown = [each for each in found.read_only if not any(within(each, one) for one in (*writable, *copied))]
    for name, paths in (("read_only", outermost(shown)), ("copy_on_write", copied), ("denied", found.denied)):
        if paths:
            getattr(filesystem, name).values[:] = sorted({*getattr(own, name).values, *paths})
