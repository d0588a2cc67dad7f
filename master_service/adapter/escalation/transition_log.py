"""One JSON line for each transition, on stderr or in a file."""

import asyncio
import contextlib
import json
import logging
import os
import re
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

from master_service.domain.tasks import Task, Transition
from sandward.wire.json_values import as_text
from sandward.wire.logs import Fields

_LOGGED_CHARACTERS = 200
_TASK_ID = re.compile(rb'"task_id": "([^"]*)"')

logger = logging.getLogger("sandward.transitions")


class TransitionLog:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        if path:
            path.touch(0o600)

    def write(self, task: Task, transition: Transition) -> None:
        line = {
            "time": datetime.fromtimestamp(task.update_time, UTC).isoformat(timespec="milliseconds"),
            "task_id": task.id,
            **_owner(task.tenant, task.own_chat_id),
            "agent": transition.agent,
            "status": transition.status,
            "duration": round(transition.duration, 3),
            "error": transition.error[:_LOGGED_CHARACTERS],
            "input": as_text(task.input)[:_LOGGED_CHARACTERS],
        }
        if task.trace_parent:
            line["trace_id"] = task.trace_parent.split("-")[1]
        if self._path is None:
            logger.info(Fields(line))
            return
        try:
            with self._path.open("a") as file:  # Opened each time, so that it can be rotated.
                file.write(json.dumps(line) + "\n")
        except OSError as error:
            logger.warning(Fields(line, log_error=str(error)))

    async def erase(self, task_ids: Collection[str], chat: tuple[str, str] | None = None) -> bool:
        """Blank the words in these tasks' lines, and in that tenant's chat's. Gives whether there were any.

        The chat finds the lines of tasks that retention has forgotten.
        """
        if not (self._path and (task_ids or chat)):
            return False
        # No text within a line can pass for this, as its quotes are escaped.
        owner = json.dumps(_owner(*chat))[1:-1].encode() if chat else None
        return await asyncio.to_thread(_blank, self._path, {each.encode() for each in task_ids}, owner)


def _owner(tenant: str, chat_id: str) -> dict[str, str]:
    return {"tenant": tenant, "chat_id": chat_id}


def _blank(path: Path, task_ids: set[bytes], owner: bytes | None) -> bool:
    """Each line keeps its place and length, as other workers may be appending."""
    changed = False
    with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
        offset = 0
        for line in file:
            if (owner and owner in line) or ((match := _TASK_ID.search(line)) and match[1] in task_ids):
                try:
                    kept = json.dumps({**json.loads(line), "error": "", "input": ""}).encode()
                except ValueError:  # A full disk cut it short.
                    kept = b""
                changed |= kept != line.rstrip()
                os.pwrite(file.fileno(), kept.ljust(len(line) - 1), offset)
            offset += len(line)
        os.fsync(file.fileno())
    return changed
