"""chats list, show, set, reset and erase."""

from argparse import Namespace
from collections.abc import Callable

from sandward.cli.printing import local_time, print_json, print_list, print_rows, shortened
from sandward.client import Client
from sandward.master.v1.chat_pb2 import Chat
from sandward.wire.text import visible


def _labels(chat: Chat) -> str:
    return ", ".join(map("=".join, sorted(chat.labels.items())))


_COLUMNS: dict[str, Callable[[Chat], str]] = {
    "CHAT": lambda chat: chat.chat_id,
    "CREATED": lambda chat: local_time(chat.create_time),
    "TASKS": lambda chat: str(chat.task_count),
    "SANDBOX": lambda chat: chat.sandbox_id,
    "TITLE": lambda chat: "(being erased)" if chat.erasing else chat.title,
    "LABELS": lambda chat: shortened(_labels(chat)),
}


def ls(arguments: Namespace) -> None:
    with Client() as client:
        print_list(client.list_chats(labels=dict(arguments.label)), _COLUMNS, as_json=arguments.json)


def show(arguments: Namespace) -> None:
    with Client() as client:
        _print(client.get_chat(arguments.chat), arguments)


def update(arguments: Namespace) -> None:
    if arguments.title is None and not (arguments.label or arguments.remove_label):
        arguments.parser.error("give --title, --label or --remove-label")
    with Client() as client:
        labels = None
        if arguments.label or arguments.remove_label:
            had = client.get_chat(arguments.chat).labels
            labels = {name: had[name] for name in had if name not in arguments.remove_label}
            labels.update(arguments.label)
        _print(client.update_chat(arguments.chat, title=arguments.title, labels=labels), arguments)


def reset(arguments: Namespace) -> None:
    with Client() as client:
        client.reset_chat(arguments.chat)
    print(f"agents will not be given what was said in {visible(arguments.chat)} so far")


def erase(arguments: Namespace) -> None:
    with Client() as client:
        client.erase_chat(arguments.chat)
    print(f"erased {visible(arguments.chat)}")


def _print(chat: Chat, arguments: Namespace) -> None:
    if arguments.json:
        print_json(chat)
        return
    details = {name.lower(): cell(chat) for name, cell in _COLUMNS.items()}
    details |= {"labels": _labels(chat), "reset": local_time(chat.reset_time)}
    print_rows(row for row in details.items() if row[1])
