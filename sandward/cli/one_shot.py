"""run."""

import contextlib
import logging
import os
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sandward.agent.v1.verdict_pb2 import HeldAction
from sandward.cli.foreground import run_in_foreground
from sandward.cli.printing import warn
from sandward.cli.questions import ask, has_terminal
from sandward.cli.sandboxes import with_dev
from sandward.client import FailedPreconditionError, Sandbox
from sandward.client.blocking import sandbox_at
from sandward.client.descriptions import describe_finding, describe_held
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.home import config_file, sandward_home

if TYPE_CHECKING:
    from master_service.adapter.one_shot import OneShotSandbox

_YES = ("y", "yes")
_NOT_APPROVED = "you did not approve it"
_POLL_SECONDS = 0.05


def run(arguments: Namespace) -> int:
    policy, workspace = with_dev(arguments, _effective)
    if keeping := arguments.staged or arguments.apply or arguments.patch:
        if not workspace:
            arguments.parser.error("--staged, --apply and --patch need --workspace or --dev")
        policy.filesystem.staged = True
    with throwaway_sandbox(policy, workspace) as (sandbox, one_shot):
        if not (workspace and one_shot.policy.staged):
            return run_with_approvals(sandbox, one_shot, arguments)
        from sandward.cli.staged_run import run_staged

        return run_staged(
            one_shot,
            arguments,
            lambda: run_with_approvals(sandbox, one_shot, arguments),
            keeping or arguments.dev,
        )


def _pull(source: str) -> None:
    from sandward.cli.images import pull_with_no_master

    pull_with_no_master(source)


def _effective(policy: Policy) -> Policy:
    from master_service.adapter.settings.local import effective_policy

    return effective_policy(sandward_home(), config_file(), policy)


def run_with_approvals(sandbox: Sandbox, one_shot: "OneShotSandbox", arguments: Namespace) -> int:
    # There is no ticket for anyone else to see.
    logging.getLogger("sandward.client").setLevel(logging.ERROR)
    with _answering_the_proxy(one_shot) if one_shot.policy.proxy_asks else contextlib.nullcontext():
        return run_in_foreground(sandbox, arguments, lambda ticket_id: one_shot.decide(ticket_id, _ask))


def _ask(action: HeldAction) -> str | None:
    if not has_terminal():
        return f"there is no terminal to ask on ({describe_finding(action.verdict.finding)})"
    answer = ask(f"sandward: this needs your approval\n{describe_held(action)}Run it? [y/N] ")
    return None if answer in _YES else _NOT_APPROVED


@contextlib.contextmanager
def _answering_the_proxy(one_shot: "OneShotSandbox") -> Iterator[None]:
    ended = threading.Event()

    def decide(held: HeldAction) -> tuple[str | None, bool]:
        if not has_terminal():
            warn(f"refused, with no terminal to ask on: {describe_finding(held.verdict.finding)}")
            return f"there is no terminal to ask on, and it {held.verdict.finding.reason}", False
        is_host = not held.request.upstream
        choices = "[y: once, a: for this run, N]" if is_host else "[y/N]"
        answer = ask(
            f"\nsandward: this needs your approval\n{describe_held(held)}Allow it? {choices} ", ended.is_set
        )
        always = is_host and answer in ("a", "always")
        return None if always or answer in _YES else _NOT_APPROVED, always

    def follow() -> None:
        answered: set[str] = set()
        while not ended.wait(_POLL_SECONDS):
            one_shot.decide_for_proxy(answered, decide)

    (thread := threading.Thread(target=follow, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@contextlib.contextmanager
def throwaway_sandbox(policy: Policy, workspace: str = "") -> Iterator[tuple[Sandbox, "OneShotSandbox"]]:
    if sys.platform != "linux":
        raise FailedPreconditionError(
            "sandboxes need Linux; set SANDWARD_ADDRESS to a master that runs on it"
        )
    from master_service.adapter.one_shot import one_shot_sandbox

    folder = workspace and os.path.join(os.getcwd(), workspace)
    with (
        one_shot_sandbox(sandward_home(), config_file(), policy, folder, _pull) as one_shot,
        sandbox_at(one_shot.address, one_shot.token, one_shot.tls) as sandbox,
    ):
        yield sandbox, one_shot
