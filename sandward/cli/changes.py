"""changes."""

import contextlib
import itertools
import json
import os
import re
import stat
import sys
from argparse import Namespace
from collections.abc import Iterator

from sandward.cli.printing import print_json, warn
from sandward.client import (
    Client,
    FailedPreconditionError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
)
from sandward.client.descriptions import change_line, describe_ticket
from sandward.master.v1.approval_pb2 import Ticket
from sandward.master.v1.change_pb2 import Change
from sandward.wire.text import ignored_files, visible


def changes(arguments: Namespace) -> int:
    chat, paths = arguments.chat, arguments.paths
    chosen = {"exclude": arguments.exclude, "include_ignored": arguments.ignored}
    if arguments.merge and not arguments.apply:
        arguments.parser.error("--merge goes with --apply")
    with Client() as client:
        if unstaged := _is_unstaged(client, chat):
            # Silence would read as "nothing has changed", or as "all is undone".
            warn("the sandbox was made without --staged, so its changes are already in its folder")
        if arguments.discard:
            return _discard(client, arguments) or int(unstaged)
        if arguments.apply or arguments.branch:
            asked = client.apply_changes(
                chat,
                *paths,
                **chosen,
                merge=arguments.merge,
                branch=arguments.branch or "",
                requester=arguments.requester,
            )
            for warning in asked.changes.warnings:
                warn(f"warning: {warning}")
            ticket = _decided(client, asked)
            print_json(ticket) if arguments.json else sys.stdout.write(describe_ticket(ticket))
            return int(not ticket.changes.applied)
        found = client.list_changes(
            chat, *paths, omit_diffs=arguments.stat or bool(arguments.patch), **chosen
        )
        if arguments.patch:
            write_patch(client.export_patch(chat, *paths, **chosen), arguments.patch)
        else:
            show_changes(found, arguments)
        for path in paths:
            if not client.list_changes(chat, path, omit_diffs=True, **chosen):
                warn(f"{_shown(path)} matches no change; to leave paths out, use --exclude PATTERN")
        if found.ignored_files:
            warn(f"{ignored_files(found.ignored_files)} left out; to take such in, use --ignored")
        if found.refs_changed:
            warn(
                "the sandbox has changed the repository's refs; --branch NAME brings the commits of its HEAD"
            )
    return 0


def write_patch(parts: Iterator[bytes], path: str) -> None:
    """The file is opened only once there is something for it."""
    first = next(parts)
    with contextlib.nullcontext(sys.stdout.buffer) if path == "-" else open(path, "wb") as file:
        file.writelines(itertools.chain([first], parts))


def _discard(client: Client, arguments: Namespace) -> int:
    chat, paths = arguments.chat, arguments.paths
    if unchanged := [_shown(path) for path in paths if _is_unchanged(client, chat, path)]:
        # Else a mistyped path would pass for dropped, and be applied with the rest.
        warn(f"nothing has changed at {', '.join(unchanged)}, so nothing was discarded")
        return 1
    try:
        client.discard_changes(chat, *paths, exclude=arguments.exclude, keep_running=True)
    except FailedPreconditionError as error:
        if error.reason != "RESTART_NEEDED":
            raise
        warn(f"{error}, which ends its processes")
        client.discard_changes(chat, *paths, exclude=arguments.exclude)
    return 0


def _shown(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _is_unstaged(client: Client, chat_id: str) -> bool:
    try:
        return not client.get(chat_id).policy.filesystem.staged
    except NotFoundError:  # Staged changes outlive their sandbox.
        return False


def _is_unchanged(client: Client, chat_id: str, path: str) -> bool:
    try:
        found = client.list_changes(chat_id, path, omit_diffs=True, include_ignored=True)
        return not (found or ".git" in path.split("/"))
    except ResourceExhaustedError:  # Too deep to list, for which discarding is the remedy.
        return False


def _decided(client: Client, ticket: Ticket) -> Ticket:
    """An operator's asking is the approval. Anyone else waits for one."""
    with contextlib.suppress(PermissionDeniedError):
        return client.approve(ticket.ticket_id)
    warn(f"waiting for approval of ticket {ticket.ticket_id}")
    return client.wait_for_ticket(ticket.ticket_id)


def show_changes(found: list[Change], arguments: Namespace) -> None:
    if arguments.json:
        print_json(found)
        return
    for change, following in zip(found, [*found[1:], Change()], strict=False):
        only_folder = all(not mode or stat.S_ISDIR(mode) for mode in (change.old_mode, change.new_mode))
        # As in git, a folder goes without saying if its files come next.
        if (
            only_folder
            and change.kind != Change.KIND_MODIFIED
            and following.path.startswith(f"{change.path}/")
        ):
            continue
        if arguments.stat or only_folder or change.caution or change.conflict:
            print(change_line(change) if arguments.stat else f"# {change_line(change)}")
        if not (arguments.stat or only_folder):
            for part in _halves(change):
                print(*_patch(part), sep="\n")


def _halves(change: Change) -> list[Change]:
    """To git, a change of type is a deletion and an addition."""
    if change.kind != Change.KIND_MODIFIED or stat.S_IFMT(change.old_mode) == stat.S_IFMT(change.new_mode):
        return [change]
    gone, come, *_ = *re.split("(?m)^(?=@@ -0,0 )", change.diff), ""
    halves = (
        Change(path=change.path, kind=Change.KIND_DELETED, old_mode=change.old_mode, diff=gone),
        Change(path=change.path, kind=Change.KIND_ADDED, new_mode=change.new_mode, diff=come),
    )
    return [each for each in halves if not stat.S_ISDIR(each.old_mode | each.new_mode)]


def _patch(change: Change) -> list[str]:
    old, new = (_quoted(f"{side}/{change.path}") for side in "ab")
    old_mode, new_mode = (
        f"{mode & ~0o777 if stat.S_ISLNK(mode) else mode:06o}" for mode in (change.old_mode, change.new_mode)
    )
    lines = [f"diff --git {old} {new}"]
    if change.kind == Change.KIND_ADDED:
        lines.append(f"new file mode {new_mode}")
    elif change.kind == Change.KIND_DELETED:
        lines.append(f"deleted file mode {old_mode}")
    elif old_mode != new_mode:
        lines += [f"old mode {old_mode}", f"new mode {new_mode}"]
    if change.diff.startswith("@@"):
        lines += [
            f"--- {old if change.old_mode else '/dev/null'}",
            f"+++ {new if change.new_mode else '/dev/null'}",
        ]
    # A tab stays one. Any other control character could hide a line from its reader.
    return lines + ["\t".join(map(visible, line.split("\t"))) for line in change.diff.split("\n")[:-1]]


def _quoted(path: str) -> str:
    return path if path.isprintable() and not set(path) & set('"\\') else json.dumps(path)
