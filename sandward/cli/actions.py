"""exec, ps, logs and kill."""

import contextlib
from argparse import Namespace
from collections.abc import Callable, Iterator

from sandward.agent.v1.action_pb2 import Action, Result
from sandward.cli.foreground import copy_output, run_in_foreground
from sandward.cli.printing import local_time, print_list, shortened
from sandward.client import Client, Sandbox
from sandward.wire.text import enum_word

_COLUMNS: dict[str, Callable[[Action], str]] = {
    "ACTION": lambda action: action.action_id,
    "STATE": lambda action: enum_word(Action.State, action.state),
    "RESULT": lambda action: _result(action),
    "CREATED": lambda action: local_time(action.create_time),
    "OUTPUT": lambda action: str(action.output_bytes),
    "COMMAND": lambda action: shortened(action.summary),
}


@contextlib.contextmanager
def leased(chat_id: str, *scopes: str) -> Iterator[Sandbox]:
    with Client() as client, client.connect(chat_id, scopes=scopes) as sandbox:
        yield sandbox


def execute(arguments: Namespace) -> int:
    with leased(arguments.chat, "execute") as sandbox:
        return run_in_foreground(sandbox, arguments)


def ps(arguments: Namespace) -> None:
    with leased(arguments.chat, "read") as sandbox:
        print_list(sandbox.list_actions(), _COLUMNS, as_json=arguments.json)


def logs(arguments: Namespace) -> None:
    with leased(arguments.chat, "read") as sandbox:
        copy_output(sandbox.attach(arguments.action, offset=arguments.offset, snapshot=not arguments.follow))


def kill(arguments: Namespace) -> None:
    with leased(arguments.chat, "execute") as sandbox:
        process = sandbox.attach(arguments.action, snapshot=True)
        process.detach()
        process.signal(arguments.signal)


def _result(action: Action) -> str:
    if not action.HasField("result"):
        return action.ticket_id and f"ticket {action.ticket_id}"
    return f"{enum_word(Result.Outcome, action.result.outcome)} {action.result.exit_code}"
