"""policy learn."""

import contextlib
import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator

import yaml

from master_service.adapter.settings.local import effective_policy, local_settings
from master_service.domain.paths import within
from sandward.cli.learning import STRACE, Needs, holds_credentials, needs_in
from sandward.cli.one_shot import run_with_approvals, throwaway_sandbox
from sandward.cli.printing import warn
from sandward.cli.sandboxes import requested_policy
from sandward.client import FailedPreconditionError, NotFoundError
from sandward.policy.v1.policy_pb2 import Network, Policy, StringList
from sandward.wire.home import config_file, sandward_home
from sandward.wire.hosts import host_and_port, is_inner_address
from sandward.wire.policy_file import policy_document
from sandward.wire.text import visible

_TRACE = "/tmp/.refused-calls"
_MAX_TRACE_BYTES = 256 * 2**20


def learn(arguments: Namespace) -> None:
    if not shutil.which("strace", path="/usr/local/bin:/usr/bin:/bin"):
        raise FailedPreconditionError("this needs strace; install your system's package of that name")
    given = requested_policy(arguments)
    policy = effective_policy(sandward_home(), config_file(), given)
    watched = Policy(backend="process")
    watched.MergeFrom(given)
    if policy.network.mode == Network.MODE_NONE:
        # An empty list lets nothing through either, and its proxy hears what was asked for.
        watched.network.mode = Network.MODE_ALLOWLIST
    command = ["bash", "-c", arguments.script] if arguments.script else arguments.argv
    arguments.script, arguments.argv = "", [*STRACE, "-o", _TRACE, "--", *command]

    with throwaway_sandbox(watched, arguments.workspace) as (sandbox, agent), _stdout_as_stderr():
        code = run_with_approvals(sandbox, agent, arguments)
        try:
            trace = sandbox.files.read(_TRACE, limit=_MAX_TRACE_BYTES).decode(errors="replace")
        except NotFoundError:
            raise FailedPreconditionError("the command did not run, so there is nothing to learn") from None
        hosts = agent.refused_destinations()
    private = local_settings(sandward_home(), config_file())[0].private_paths
    needs = needs_in(trace, policy.filesystem.denied.values, private)

    for note in _notes(needs, hosts, policy):
        print(f"# {visible(note)}")
    _widen(given.filesystem.read_write, policy.filesystem.read_write.values, needs.read_write)
    read_only = [each for each in policy.filesystem.read_only.values if each not in needs.read_write]
    if needs.read_only or len(read_only) < len(policy.filesystem.read_only.values):
        given.filesystem.read_only.values[:] = sorted({*read_only, *needs.read_only})
        given.filesystem.read_only.SetInParent()
    _widen(given.network.allow, policy.network.allow.values, hosts)
    if hosts:
        given.network.mode = Network.MODE_ALLOWLIST
    sys.stdout.write(yaml.safe_dump(policy_document(given), sort_keys=False))
    if code and (hosts or needs.read_only or needs.read_write):
        warn("the command may have stopped at its first refusal; learn again with this as --policy")
    elif code:
        warn(f"the command failed with exit code {code}, and there was nothing to add to the policy")


def _widen(field: StringList, inherited: Iterable[str], learned: Iterable[str]) -> None:
    """A list replaces its profile's, so it has to repeat that."""
    if learned:
        field.values[:] = sorted({*inherited, *learned})


def _notes(needs: Needs, hosts: set[str], policy: Policy) -> Iterator[str]:
    for path in (*needs.read_only, *needs.read_write):
        if holds_credentials(path):
            yield f"Look twice: {path} may hold credentials."
        elif path in needs.read_write and any(
            within(path, each) for each in ("/usr", "/etc", "/lib", "/bin")
        ):
            yield f"Look twice: writing to {path} changes the host's system."
    for host in sorted(hosts):
        if host in policy.network.allow.values:
            yield f"{host} leads to an address that is not public. List that address too, to allow it."
        elif is_inner_address(host_and_port(host)[0]):
            yield f"Look twice: {host} is the host itself, or in its own network."
    for path in needs.withheld:
        yield f"Not granted: {path} is denied, or is Sandward's own."
    if needs.went_direct:
        yield "It also tried to connect without the proxy. To allow that, list the address and its port."


@contextlib.contextmanager
def _stdout_as_stderr() -> Iterator[None]:
    """stdout is for the policy alone."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
