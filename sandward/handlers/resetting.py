"""For a chain with `reset_files`: gives each agent the chat's files as the first one got them.

Named checkpoints record how far it has come, so a delivery that is repeated changes nothing.
"""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from sandward.client import AsyncClient, SandwardError
from sandward.handlers.functions import Save, Task
from sandward.handlers.sandboxed import BuiltInAgent, chat_of, lease_for_task

_START = re.compile(r"task-(\w+)-start-\d+")
_ENDED = ("COMPLETED", "FAILED", "CANCELLED")


class FileResetter(BuiltInAgent):
    async def run(self, task: Task, save: Save) -> Mapping[str, Any]:
        chat, position = chat_of(task), int(task.idempotency_key.split("-")[-2])
        first, own = (f"task-{task.id}-start-{each}" for each in (1, position))
        async with (
            self.client(task) as client,
            await lease_for_task(client, chat, task.agent_id, task.profile, "", task.requester) as sandbox,
        ):
            names = [each.name for each in await client.list_checkpoints(chat)]
            if own in names:
                return {}
            if first in names:
                if (left := f"task-{task.id}-{task.history[-1].agent}") not in names:
                    await client.checkpoint(chat, left)
                await client.undo(chat, to=first)
            await client.checkpoint(chat, own)
            await _forget_ended(client, sandbox.info.chat_id, names)
        return {}


async def _forget_ended(client: AsyncClient, chat: str, names: list[str]) -> None:
    """Retention drops no named checkpoint, and these would pile up."""
    for match in filter(None, map(_START.fullmatch, names)):
        with contextlib.suppress(SandwardError):
            if (await client.get_task(match[1])).status in _ENDED:
                await client.delete_checkpoint(chat, match[0])
