"""create, ls, show, start, stop, pause, resume and rm."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable

from sandward.cli.printing import local_time, print_json, print_list, print_rows
from sandward.client import Client
from sandward.master.v1.sandbox_pb2 import Sandbox
from sandward.policy.v1.policy_pb2 import Commands, Filesystem, Isolation, Network, Policy
from sandward.wire.image_sources import with_whole_path
from sandward.wire.text import enum_word, visible

_COLUMNS: dict[str, Callable[[Sandbox], str]] = {
    "CHAT": lambda sandbox: sandbox.chat_id,
    "STATE": lambda sandbox: enum_word(Sandbox.State, sandbox.state),
    "AGENT": lambda sandbox: sandbox.agent_id,
    "BACKEND": lambda sandbox: sandbox.backend,
    "EXPIRES": lambda sandbox: local_time(sandbox.expire_time),
    "WORKSPACE": lambda sandbox: sandbox.volume_host_path,
    "REASON": lambda sandbox: sandbox.reason,
}


def requested_policy(arguments: Namespace) -> Policy:
    policy = Policy()
    if arguments.policy:
        from sandward.wire.policy_file import read_policy

        policy = read_policy(arguments.policy)
    policy.profile = arguments.profile or policy.profile
    return policy


def with_dev(arguments: Namespace, effective: Callable[[Policy], Policy]) -> tuple[Policy, str]:
    """The policy and the workspace, for a command that has --dev. `effective` fills in a policy's profile."""
    policy = requested_policy(arguments)
    if image := getattr(arguments, "image", None):
        policy.image = with_whole_path(image)
        if not (policy.backend or policy.isolation):
            policy.backend = "process"
    if getattr(arguments, "writable_root", False):
        policy.filesystem.writable_root = True
    if not arguments.dev:
        return policy, arguments.workspace
    from sandward.cli.dev.policy import dev_policy

    # So that a list of hosts needs no `mode` beside it.
    policy.network.mode = policy.network.mode or Network.MODE_ALLOWLIST
    workspace = arguments.workspace or os.getcwd()
    return dev_policy(workspace, policy, effective(policy)), workspace


def create(arguments: Namespace) -> None:
    with Client() as client:
        policy, workspace = with_dev(arguments, lambda given: client.explain_policy(given).policy)
        if arguments.staged:
            policy.filesystem.staged = True
        if arguments.image and policy.backend == "process":
            from sandward.cli.images import pull_if_missing

            pull_if_missing(client, policy.image)
        sandbox = client.create(
            arguments.chat,
            agent_id=arguments.agent_id,
            workspace=workspace,
            policy=policy,
            ttl=arguments.ttl,
            labels=dict(arguments.label),
            timeout=arguments.timeout,
            requester=arguments.requester,
        )
    if arguments.json:
        print_json(sandbox.info)
    else:
        verb, until = "reused" if sandbox.reused else "created", local_time(sandbox.info.expire_time)
        print(f"{verb} the sandbox of {visible(arguments.chat)}; it lives until {until}")


def ls(arguments: Namespace) -> None:
    with Client() as client:
        labels = dict(arguments.label)
        for sandbox in client.watch_sandboxes(labels=labels) if arguments.watch else ():
            _print_state(sandbox, arguments)
            sys.stdout.flush()
        print_list(
            client.list_sandboxes(show_ended=arguments.all, labels=labels), _COLUMNS, as_json=arguments.json
        )


def show(arguments: Namespace) -> None:
    with Client() as client:
        sandbox = (client.look_up if arguments.id else client.get)(arguments.chat)
    if arguments.json:
        print_json(sandbox)
        return
    policy = sandbox.policy
    details = {
        **{name.lower(): cell(sandbox) for name, cell in _COLUMNS.items()},
        "id": sandbox.sandbox_id,
        "labels": ", ".join(map("=".join, sorted(sandbox.labels.items()))),
        "address": sandbox.address,
        "created": local_time(sandbox.create_time),
        "profile": policy.profile,
        "isolation": enum_word(Isolation, policy.isolation),
        "image": policy.image,
        "commands": enum_word(Commands.Mode, policy.commands.mode),
        "network": enum_word(Network.Mode, policy.network.mode),
        "allowed": ", ".join(policy.network.allow.values),
        "unlisted": "ask" if policy.network.unlisted == Network.UNLISTED_ASK else "",
        "limits": ", ".join(f"{field.name}={value}" for field, value in policy.limits.ListFields()),
        "root": "writable" if policy.filesystem.writable_root else "",
        "staged": "yes" if policy.filesystem.staged else "no",
        "review": "git" if policy.filesystem.review == Filesystem.REVIEW_GIT else "",
        "checkpoints": enum_word(
            Filesystem.Checkpoints, policy.filesystem.checkpoints or Filesystem.CHECKPOINTS_MANUAL
        ),
        "on-expiry": enum_word(Policy.OnExpiry, policy.on_expiry or Policy.ON_EXPIRY_DELETE),
        "read-only": ", ".join(policy.filesystem.read_only.values),
        "read-write": ", ".join(policy.filesystem.read_write.values),
        "copy-on-write": ", ".join(policy.filesystem.copy_on_write.values),
        "denied": ", ".join(policy.filesystem.denied.values),
    }
    print_rows(row for row in details.items() if row[1])


def start(arguments: Namespace) -> None:
    with Client() as client:
        _print_state(client.start(arguments.chat), arguments)


def stop(arguments: Namespace) -> None:
    with Client() as client:
        _print_state(client.stop(arguments.chat), arguments)


def pause(arguments: Namespace) -> None:
    with Client() as client:
        _print_state(client.pause(arguments.chat), arguments)


def resume(arguments: Namespace) -> None:
    with Client() as client:
        _print_state(client.resume(arguments.chat), arguments)


def rm(arguments: Namespace) -> None:
    with Client() as client:
        client.delete(arguments.chat)


def _print_state(sandbox: Sandbox, arguments: Namespace) -> None:
    if arguments.json:
        print_json(sandbox)
    else:
        print(f"the sandbox of {visible(sandbox.chat_id)} is {_COLUMNS['STATE'](sandbox)}")
