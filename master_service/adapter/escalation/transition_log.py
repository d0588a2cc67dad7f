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
from sandward.wire.logs import TRANSITIONS_LOGGER

_LOGGED_CHARACTERS = 200
_TASK_ID = re.compile(rb'"task_id": "([^"]*)"')

logger = logging.getLogger(TRANSITIONS_LOGGER)


class TransitionLog:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        if path:
            path.touch(0o600)

    def write(self, task: Task, transition: Transition) -> None:
        line = {
            "time": datetime.fromtimestamp(task.update_time, UTC).isoformat(timespec="milliseconds"),
            "task_id": task.id,
            "agent": transition.agent,
            "status": transition.status,
            "duration": round(transition.duration, 3),
            "error": transition.error[:_LOGGED_CHARACTERS],
            "input": as_text(task.input)[:_LOGGED_CHARACTERS],
        }
        if task.trace_parent:
            line["trace_id"] = task.trace_parent.split("-")[1]
        if self._path is None:
            logger.info("%s", json.dumps(line))
            return
        try:
            with self._path.open("a") as file:  # Opened each time, so that it can be rotated.
                file.write(json.dumps(line) + "\n")
        except OSError as error:
            logger.warning("%s", json.dumps({**line, "log_error": str(error)}))

    async def erase(self, task_ids: Collection[str]) -> None:
        """Blank the words in these tasks' lines."""
        if self._path and task_ids:
            await asyncio.to_thread(_blank, self._path, {each.encode() for each in task_ids})


def _blank(path: Path, task_ids: set[bytes]) -> None:
    """Each line keeps its place and length, as other workers may be appending."""
    with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
        offset = 0
        for line in file:
            if (match := _TASK_ID.search(line)) and match[1] in task_ids:
                try:
                    kept = json.dumps({**json.loads(line), "error": "", "input": ""}).encode()
                except ValueError:  # A full disk cut it short.
                    kept = b""
                os.pwrite(file.fileno(), kept.ljust(len(line) - 1), offset)
            offset += len(line)
        os.fsync(file.fileno())
