"""task."""

import codecs
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from sandward.agent.v1.file_pb2 import FileInfo
from sandward.cli.printing import local_time, print_json, print_list, shortened, warn
from sandward.cli.saving import save
from sandward.cli.task_files import find_file, read_to_send
from sandward.client import Client
from sandward.client.descriptions import describe_action, describe_entry, describe_message, describe_task
from sandward.client.tasks import is_overdue
from sandward.escalation.v1.task_pb2 import Task, TaskMessage
from sandward.wire.json_values import as_text, from_message
from sandward.wire.text import visible_lines

_COLUMNS: dict[str, Callable[[Task], str]] = {
    "TASK": lambda task: task.task_id,
    "STATUS": lambda task: task.status,
    "CHAT": lambda task: task.chat_id,
    "ATTEMPTS": lambda task: str(len(task.history)),
    "UPDATED": lambda task: local_time(task.update_time),
    "INPUT": lambda task: shortened(as_text(from_message(task.input))),
}


def submit(arguments: Namespace) -> int:
    options = {name: getattr(arguments, name) for name in ("agent_id", "profile", "chain", "request_id")}
    with Client() as client:
        task = client.submit_task(arguments.text, chat_id=arguments.chat, requester=arguments.user, **options)
        if arguments.wait:
            warn(f"waiting for task {task.task_id}")
            task = client.wait_for_task(task.task_id, until_human=True)
            if task.state == Task.STATE_HUMAN_WORKING:
                warn(
                    "it is with a person, who settles it in `sandward console` or by `sandward task resolve`"
                )
                task = client.wait_for_task(task.task_id, on_change=_reply_printer())
    if arguments.wait or arguments.json:
        _print(task, arguments)
    else:
        print(task.task_id)
    return int(task.state in (Task.STATE_FAILED, Task.STATE_CANCELLED) and arguments.wait)


def ls(arguments: Namespace) -> None:
    with Client() as client:
        tasks, _ = client.list_tasks(
            states=arguments.state or ["human_working"] * bool(arguments.overdue), chat_id=arguments.chat
        )
    if arguments.overdue:
        tasks = [each for each in tasks if is_overdue(each, arguments.overdue, time.time())]
    print_list(tasks, _COLUMNS, as_json=arguments.json)


def change(arguments: Namespace) -> None:
    with Client() as client:
        calls: dict[str, Callable[[str], Task]] = {
            "show": client.get_task,
            "claim": lambda task_id: client.claim_task(
                task_id, take_over=arguments.take_over, on_behalf_of=arguments.user
            ),
            "release": lambda task_id: client.release_task(task_id, on_behalf_of=arguments.user),
            "resolve": lambda task_id: client.resolve_task(
                task_id, arguments.text, on_behalf_of=arguments.user
            ),
            "fail": lambda task_id: client.fail_task(task_id, arguments.reason, on_behalf_of=arguments.user),
            "cancel": client.cancel_task,
            "recover": client.recover_task,
        }
        _print(calls[arguments.subcommand](arguments.id), arguments)


def say(arguments: Namespace) -> None:
    # All are read first, so that a mistyped name uploads nothing.
    files = [(path.name, read_to_send(path)) for path in arguments.file]
    with Client() as client:
        calls: dict[str, Callable[..., Task]] = {
            "reply": client.reply_to_task,
            "follow-up": client.add_follow_up,
            "hand-back": lambda *what, **how: client.hand_back_task(*what, agent=arguments.agent, **how),
        }
        file_ids = [client.upload_task_file(arguments.id, name, data).file_id for name, data in files]
        how = {"file_ids": file_ids, "request_id": arguments.request_id, "on_behalf_of": arguments.user}
        _print(calls[arguments.subcommand](arguments.id, arguments.text or "", **how), arguments)


def download(arguments: Namespace) -> None:
    with Client() as client:
        file = find_file(client.get_task(arguments.id), arguments.name)
        if (target := None if arguments.file == "-" else Path(arguments.file)) and target.is_dir():
            target /= file.name
        save(client.read_task_file(arguments.id, file.file_id), target)


def look(arguments: Namespace) -> None:
    with Client() as client, client.look_into(arguments.id, on_behalf_of=arguments.user) as sandbox:
        if sandbox.files.stat(path := arguments.path or ".").type == FileInfo.TYPE_DIRECTORY:
            lines = [describe_entry(each) for each in sandbox.files.list_folder(path)]
            if not arguments.path and (actions := sandbox.list_actions()):
                lines += ["", *map(describe_action, actions)]
            sys.stdout.writelines(f"{line}\n" for line in lines)
        elif sys.stdout.isatty():
            for part in codecs.iterdecode(sandbox.files.stream(path), "utf-8", "replace"):
                sys.stdout.write(visible_lines(part.expandtabs(4)))
        else:
            save(sandbox.files.stream(path), None)


def rm(arguments: Namespace) -> None:
    with Client() as client:
        client.delete_task(arguments.id)


def _reply_printer() -> Callable[[Task], None]:
    seen = 0

    def print_new(task: Task) -> None:
        nonlocal seen
        for message in task.messages[seen:]:
            if message.kind == TaskMessage.KIND_REPLY:
                warn(
                    f"{describe_message(message)}\nanswer with `sandward task follow-up {task.task_id} TEXT`"
                )
        seen = max(seen, len(task.messages))

    return print_new


def _print(task: Task, arguments: Namespace) -> None:
    if arguments.json:
        print_json(task)
    else:
        sys.stdout.write(describe_task(task))
