"""checkpoint, checkpoints, undo and fork."""

from argparse import Namespace
from collections.abc import Callable

from sandward.cli.changes import show_changes
from sandward.cli.printing import local_time, print_json, print_list, shortened
from sandward.client import Client
from sandward.master.v1.checkpoint_pb2 import Checkpoint
from sandward.wire.text import visible

_CAUSES = {Checkpoint.CAUSE_REQUEST: "(asked for)", Checkpoint.CAUSE_FOUND: "(the files as found)"}
_COLUMNS: dict[str, Callable[[Checkpoint], str]] = {
    "ID": lambda each: each.checkpoint_id,
    "TIME": lambda each: local_time(each.create_time),
    "NAME": lambda each: each.name or ("(held)" if each.held else ""),
    "MADE BY": lambda each: shortened(each.summary) or _CAUSES.get(each.cause, ""),
    "CHANGED": lambda each: shortened(_changed(each)),
}


def checkpoint(arguments: Namespace) -> None:
    with Client() as client:
        taken = client.checkpoint(arguments.chat, arguments.name)
    print_json(taken) if arguments.json else print(taken.checkpoint_id)


def checkpoints(arguments: Namespace) -> None:
    if (arguments.base or arguments.stat) and not arguments.diff:
        arguments.parser.error("--base and --stat go with --diff")
    with Client() as client:
        if arguments.delete:
            client.delete_checkpoint(arguments.chat, arguments.delete)
        elif arguments.diff:
            found = client.diff_checkpoints(
                arguments.chat, arguments.diff, base=arguments.base, omit_diffs=arguments.stat
            )
            show_changes(found, arguments)
        else:
            print_list(client.list_checkpoints(arguments.chat), _COLUMNS, as_json=arguments.json)


def undo(arguments: Namespace) -> None:
    with Client() as client:
        undone = client.undo(arguments.chat, to=arguments.to or "", requester=arguments.requester)
    if arguments.json:
        print_json(undone)
    else:
        print(visible(undone.after.summary), visible(_changed(undone.after)), sep="\n")
        print(f"to take this back, undo --to {undone.before.checkpoint_id}")


def fork(arguments: Namespace) -> None:
    with Client() as client:
        made = client.fork(
            arguments.chat,
            arguments.new_chat,
            checkpoint=arguments.checkpoint or "",
            ttl=arguments.ttl,
            requester=arguments.requester,
        )
    if arguments.json:
        print_json(made.info)
    else:
        print(f"forked {visible(arguments.new_chat)}; it lives until {local_time(made.info.expire_time)}")


def _changed(checkpoint: Checkpoint) -> str:
    counts = {"added": checkpoint.added, "modified": checkpoint.modified, "deleted": checkpoint.deleted}
    if not any(counts.values()):
        return "nothing"
    said = ", ".join(f"{count} {how}" for how, count in counts.items() if count)
    return f"{said}: {', '.join(checkpoint.paths)}" + (
        ", ..." if sum(counts.values()) > len(checkpoint.paths) else ""
    )
