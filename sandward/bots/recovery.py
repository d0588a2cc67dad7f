"""Takes up the bot's tasks that no request in its store is following, so that their answers reach the chat.

A restored backup leaves such tasks. The bot's own store may have forgotten the request, or the master's may
have brought back to life a task that the bot saw end.
"""

import contextlib

from sandward.bots.config import BotConfig
from sandward.bots.conversations import Conversations, answer_key
from sandward.bots.platform import Event
from sandward.bots.store import Queue, Store
from sandward.client import AsyncClient, InvalidArgumentError, NotFoundError, SandwardError
from sandward.client.tasks import ENDED_STATES
from sandward.escalation.v1.task_pb2 import Task

_CURSOR = "tasks' cursor"


class Recovery:
    def __init__(self, config: BotConfig, client: AsyncClient, store: Store, users: Conversations) -> None:
        self._config = config
        self._client = client
        self._store = store
        self._users = users

    async def watch(self) -> None:
        """From where the store last was, which after a restore is as far back as its backup."""
        live, now = await self._client.list_tasks(states=["init", "agent_working", "human_working"])
        if not (cursor := self._store.setting(_CURSOR)):
            self._store.set(_CURSOR, cursor := now)
        for task in live:
            await self._take_up(task)
        try:
            async with contextlib.aclosing(self._client.watch_tasks(cursor)) as events:
                async for event in events:
                    await self._take_up(event.task)
                    cursor = event.cursor
        except SandwardError as error:
            if error.reason != "CURSOR_PAST_HEAD" and not isinstance(error, InvalidArgumentError):
                raise
            cursor = now
        finally:
            self._store.set(_CURSOR, cursor)

    async def _take_up(self, seen: Task) -> None:
        chat, user = self._config.own_chat(seen.chat_id), self._config.own_chat(seen.requester)
        if not (chat and user) or self._is_in_hand(chat, seen):
            return
        try:
            task = await self._client.get_task(seen.task_id)
        except NotFoundError:
            return
        if not self._is_in_hand(chat, task):
            event = Event(f"recovered/{task.task_id}", chat, user, task.create_time.ToMicroseconds() / 1e6)
            self._store.recover(event, task.input.string_value, task.task_id)
            self._users.requests.restart(chat)

    def _is_in_hand(self, chat: str, task: Task) -> bool:
        if task.state in ENDED_STATES and self._store.knows(f"{answer_key(task)}/1"):
            return True
        # A task can be heard of before the call that submitted it has answered.
        return any(
            each.task_id == task.task_id or (not each.task_id and each.input == task.input.string_value)
            for each in self._store.entries(Queue.REQUESTS, chat)
        )
