"""exec, ps, logs and kill."""

import contextlib
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator

from sandward.agent.v1.action_pb2 import Action, Result
from sandward.cli.foreground import copy_output, run_in_foreground
from sandward.cli.printing import local_time, print_list, shortened, warn
from sandward.client import Client, Sandbox, SandwardError
from sandward.client.descriptions import describe_finding
from sandward.master.v1.approval_pb2 import Ticket
from sandward.policy.v1.policy_pb2 import Network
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
def leased(chat_id: str, *scopes: str, requester: str = "") -> Iterator[Sandbox]:
    with Client() as client, client.connect(chat_id, scopes=scopes, requester=requester) as sandbox:
        yield sandbox


def execute(arguments: Namespace) -> int:
    with leased(arguments.chat, "execute", requester=arguments.requester) as sandbox:
        network = sandbox.info.policy.network
        if network.unlisted == Network.UNLISTED_ASK or any(
            each.ask.values for each in network.upstreams.values
        ):
            threading.Thread(target=_tell_of_the_proxys_tickets, args=(arguments.chat,), daemon=True).start()
        return run_in_foreground(sandbox, arguments)


def _tell_of_the_proxys_tickets(chat_id: str) -> None:
    """Else a command that waits on one would only seem to hang."""
    told = set()
    with contextlib.suppress(SandwardError), Client() as client:
        for ticket in (each.ticket for each in client.watch_tickets()):
            waits = ticket.state == Ticket.STATE_PENDING and ticket.action.HasField("request")
            if waits and ticket.chat_id == chat_id and ticket.ticket_id not in told:
                told.add(ticket.ticket_id)
                finding = describe_finding(ticket.action.verdict.finding)
                warn(f"waiting for approval of ticket {ticket.ticket_id} ({finding})")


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
