"""Shows a chat that an agent is at work: as typing, and with `show_steps` as a message that changes."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from sandward.bots.outbox import Outbox
from sandward.bots.platform import Event, Outgoing, PlatformError
from sandward.escalation.v1.task_pb2 import Task
from sandward.wire.text import visible

# A quick answer needs no sign; and each platform shows typing for about five seconds.
_FIRST_SECONDS, _REPEAT_SECONDS = 1, 4


class Progress:
    """Nothing of it is stored or tried again, as it is stale within seconds."""

    def __init__(self, outbox: Outbox, group: asyncio.TaskGroup, *, show_steps: bool) -> None:
        self._outbox = outbox
        self._group = group
        self._show_steps = show_steps

    @contextlib.contextmanager
    def shown(self, request: Event) -> Iterator[Callable[[Task], None]]:
        """Gives a function to call with the task as it changes."""
        latest = Task()
        showing = self._group.create_task(self._show(request, latest))
        try:
            yield latest.CopyFrom
        finally:
            showing.cancel()

    async def _show(self, request: Event, task: Task) -> None:
        message_id = shown = ""
        await asyncio.sleep(_FIRST_SECONDS)
        while True:
            if task.state == Task.STATE_AGENT_WORKING:
                with contextlib.suppress(PlatformError):
                    if self._show_steps and (step := task.step) not in ("", shown):
                        key, text = f"{request.id}/step/{time.time()}", f"Step: {visible(step)}"
                        message = Outgoing(
                            key, request.chat, text, thread=request.thread, replaces=message_id
                        )
                        sent = await self._outbox.send_now(message)
                        message_id, shown = message_id or sent, step
                with contextlib.suppress(PlatformError):
                    if not task.waiting_for:
                        await self._outbox.show_typing(request.chat, request.thread)
            await asyncio.sleep(_REPEAT_SECONDS)
