"""run."""

import contextlib
import logging
import os
import signal
import sys
import termios
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sandward.agent.v1.verdict_pb2 import HeldAction
from sandward.cli.foreground import run_in_foreground
from sandward.cli.sandboxes import with_dev
from sandward.client import FailedPreconditionError, Sandbox
from sandward.client.blocking import sandbox_at
from sandward.client.descriptions import describe_finding, describe_held
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.home import config_file, sandward_home

if TYPE_CHECKING:
    from master_service.adapter.one_shot import AgentAccess


def run(arguments: Namespace) -> int:
    with throwaway_sandbox(*with_dev(arguments, _effective)) as (sandbox, agent):
        return run_with_approvals(sandbox, agent, arguments)


def _effective(policy: Policy) -> Policy:
    from master_service.adapter.settings.local import effective_policy

    return effective_policy(sandward_home(), config_file(), policy)


def run_with_approvals(sandbox: Sandbox, agent: "AgentAccess", arguments: Namespace) -> int:
    # There is no ticket for anyone else to see.
    logging.getLogger("sandward.client").setLevel(logging.ERROR)
    return run_in_foreground(sandbox, arguments, lambda ticket_id: agent.decide(ticket_id, _ask))


def _ask(action: HeldAction) -> str | None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return f"there is no terminal to ask on ({describe_finding(action.verdict.finding)})"
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed ahead is no answer.
    print(
        f"sandward: this needs your approval\n{describe_held(action)}Run it? [y/N] ",
        end="",
        file=sys.stderr,
        flush=True,
    )
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        answer = os.read(sys.stdin.fileno(), 1024)
    finally:
        signal.signal(signal.SIGINT, previous)
    return None if answer.strip().lower() in (b"y", b"yes") else "you did not approve it"


@contextlib.contextmanager
def throwaway_sandbox(policy: Policy, workspace: str = "") -> Iterator[tuple[Sandbox, "AgentAccess"]]:
    if sys.platform != "linux":
        raise FailedPreconditionError(
            "sandboxes need Linux; set SANDWARD_ADDRESS to a master that runs on it"
        )
    from master_service.adapter.one_shot import one_shot_sandbox

    folder = workspace and os.path.join(os.getcwd(), workspace)
    with (
        one_shot_sandbox(sandward_home(), config_file(), policy, folder) as agent,
        sandbox_at(agent.address, agent.token, agent.tls) as sandbox,
    ):
        yield sandbox, agent
