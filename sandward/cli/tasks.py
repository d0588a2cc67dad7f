"""task."""

import sys
from argparse import Namespace
from collections.abc import Callable

from sandward.cli.printing import local_time, print_json, print_list, shortened, warn
from sandward.client import Client
from sandward.client.descriptions import describe_task
from sandward.escalation.v1.task_pb2 import Task
from sandward.wire.json_values import as_text, from_message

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
        task = client.submit_task(arguments.text, chat_id=arguments.chat, **options)
        if arguments.wait:
            warn(f"waiting for task {task.task_id}")
            task = client.wait_for_task(task.task_id, until_human=True)
            if task.state == Task.STATE_HUMAN_WORKING:
                warn(
                    "it is with a person, who settles it in `sandward console` or by `sandward task resolve`"
                )
                task = client.wait_for_task(task.task_id)
    if arguments.wait or arguments.json:
        _print(task, arguments)
    else:
        print(task.task_id)
    return int(task.state in (Task.STATE_FAILED, Task.STATE_CANCELLED) and arguments.wait)


def ls(arguments: Namespace) -> None:
    with Client() as client:
        tasks, _ = client.list_tasks(states=arguments.state or (), chat_id=arguments.chat)
    print_list(tasks, _COLUMNS, as_json=arguments.json)


def change(arguments: Namespace) -> None:
    with Client() as client:
        calls: dict[str, Callable[[str], Task]] = {
            "show": client.get_task,
            "claim": lambda task_id: client.claim_task(task_id, take_over=arguments.take_over),
            "resolve": lambda task_id: client.resolve_task(task_id, arguments.text),
            "fail": lambda task_id: client.fail_task(task_id, arguments.reason),
            "cancel": client.cancel_task,
            "recover": client.recover_task,
        }
        _print(calls[arguments.subcommand](arguments.id), arguments)


def _print(task: Task, arguments: Namespace) -> None:
    if arguments.json:
        print_json(task)
    else:
        sys.stdout.write(describe_task(task))
