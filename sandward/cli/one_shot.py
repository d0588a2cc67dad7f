"""run."""

import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import Iterator

from sandward.cli.foreground import run_in_foreground
from sandward.cli.sandboxes import requested_policy
from sandward.client import FailedPreconditionError, Sandbox
from sandward.client.blocking import sandbox_at
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.home import config_file, sandward_home


def run(arguments: Namespace) -> int:
    with throwaway_sandbox(requested_policy(arguments), arguments.workspace) as sandbox:
        return run_in_foreground(sandbox, arguments)


@contextlib.contextmanager
def throwaway_sandbox(policy: Policy, workspace: str = "") -> Iterator[Sandbox]:
    if sys.platform != "linux":
        raise FailedPreconditionError(
            "sandboxes need Linux; set SANDWARD_ADDRESS to a master that runs on it"
        )
    from master_service.adapter.one_shot import one_shot_sandbox

    folder = workspace and os.path.join(os.getcwd(), workspace)
    with (
        one_shot_sandbox(sandward_home(), config_file(), policy, folder) as agent,
        sandbox_at(agent.address, agent.token) as sandbox,
    ):
        yield sandbox
