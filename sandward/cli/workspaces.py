"""workspaces list and rm."""

from argparse import Namespace
from collections.abc import Callable

from tqdm import tqdm

from sandward.cli.printing import local_time, print_list
from sandward.client import Client
from sandward.master.v1.workspace_pb2 import Workspace

_COLUMNS: dict[str, Callable[[Workspace], str]] = {
    "CHAT": lambda each: each.chat_id,
    "SIZE": lambda each: tqdm.format_sizeof(each.size_bytes, "B") if each.HasField("size_bytes") else "?",
    "IDLE SINCE": lambda each: local_time(each.idle_time) or "in use",
    "EXPIRES": lambda each: local_time(each.expire_time),
}


def ls(arguments: Namespace) -> None:
    with Client() as client:
        found = sorted(client.list_workspaces(), key=lambda each: -each.size_bytes)
    print_list(found, _COLUMNS, as_json=arguments.json)


def rm(arguments: Namespace) -> None:
    with Client() as client:
        client.delete_workspace(arguments.chat)
