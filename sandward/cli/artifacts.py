"""artifacts put, list, get, link and rm."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from sandward.cli.printing import local_time, print_json, print_list
from sandward.cli.saving import save
from sandward.client import Client
from sandward.master.v1.artifact_pb2 import Artifact

_COLUMNS: dict[str, Callable[[Artifact], str]] = {
    "ID": lambda each: each.artifact_id,
    "TIME": lambda each: local_time(each.create_time),
    "CHAT": lambda each: each.chat_id,
    "BYTES": lambda each: str(each.size_bytes),
    "SHA-256": lambda each: each.sha256[:16],
    "PATH": lambda each: each.path,
}


def put(arguments: Namespace) -> None:
    with Client() as client:
        kept = client.create_artifact(arguments.chat, arguments.path)
    print_json(kept) if arguments.json else print(kept.artifact_id)


def ls(arguments: Namespace) -> None:
    with Client() as client:
        print_list(client.list_artifacts(arguments.chat), _COLUMNS, as_json=arguments.json)


def get(arguments: Namespace) -> None:
    with Client() as client:
        if (target := None if arguments.file == "-" else Path(arguments.file)) and target.is_dir():
            target /= Path(client.get_artifact(arguments.id).path).name
        save(client.read_artifact(arguments.id), target)


def link(arguments: Namespace) -> None:
    with Client() as client:
        made = client.link_artifact(arguments.id, ttl=arguments.ttl)
    print_json(made) if arguments.json else print(arguments.gateway.rstrip("/") + made.path)


def rm(arguments: Namespace) -> None:
    with Client() as client:
        client.delete_artifact(arguments.id)
