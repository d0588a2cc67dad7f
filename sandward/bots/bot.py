"""Runs a bot: sorts what the platform delivers into queues, and passes on what Sandward reports."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from sandward.bots.config import BotConfig
from sandward.bots.conversations import COMMANDS, Conversations
from sandward.bots.files import Files
from sandward.bots.operators import Operators
from sandward.bots.outbox import Outbox
from sandward.bots.platform import Attachment, Event, Platform
from sandward.bots.store import Queue, Store
from sandward.bots.text import parse_command
from sandward.bots.workers import persist
from sandward.client import AsyncClient
from sandward.wire.text import whole

_MAX_QUEUED = 100
# A stream can't tell a quiet server from a dead connection, so it is opened afresh this often.
_WATCH_SECONDS = 300
_DAY_SECONDS = 86400

logger = logging.getLogger(__name__)


class Bot:
    def __init__(
        self,
        config: BotConfig,
        platform: Platform,
        store: Store,
        service: AsyncClient,
        operator: AsyncClient | None,
        group: asyncio.TaskGroup,
    ) -> None:
        self._config = config
        self._platform = platform
        self._store = store
        self._service = service
        self._group = group
        self._outbox = outbox = Outbox(config, store, platform, group)
        files = Files(config, service, platform, outbox)
        self._users = Conversations(config, service, store, outbox, files, group)
        self._workers = {Queue.REQUESTS: self._users.requests, Queue.COMMANDS: self._users.commands}
        self._operators = None
        if config.operators and operator:
            self._operators = Operators(config, config.operators, operator, store, outbox, platform, group)
            self._workers[Queue.OPERATORS] = self._operators.workers

    def start(self) -> None:
        """It goes on until its task group is cancelled."""
        for queue, workers in self._workers.items():
            for chat in self._store.chats(queue):
                workers.wake(chat)
        self._keep("receiving", lambda: self._platform.listen(self._store.setting("cursor"), self._accept))
        self._keep("watching tasks", self._watch_tasks, _WATCH_SECONDS)
        self._keep("watching tickets", self._watch_tickets, _WATCH_SECONDS)
        self._keep("pruning", self._prune)

    def _keep(self, what: str, work: Callable[[], Awaitable[None]], seconds: float | None = None) -> None:
        async def for_ever() -> None:
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await persist(what, work)

        self._group.create_task(for_ever())

    def _accept(self, events: Sequence[Event], cursor: str) -> None:
        with self._store.atomic():
            for event in map(_storable, events):
                if not self._store.has_seen(event) and (queue := self._queue_for(event)):
                    self._store.add(queue, event)
                    self._workers[queue].wake(event.chat)
                    self._users.look_again(self._config.qualified(event.chat))
            self._store.set("cursor", cursor)

    def _queue_for(self, event: Event) -> Queue | None:
        config = self._config
        if config.is_operators_chat(event.chat):
            return Queue.OPERATORS if event.target else None
        if event.choice:
            return None
        if not config.admits(event.user, event.chat):
            logger.info("user %s in chat %s is not listed", event.user, event.chat)
            ids = f"user {event.user} or chat {event.chat}"
            self._turn_away(
                event, _DAY_SECONDS, "unlisted", f"I work only for those listed. Ask to have {ids} added."
            )
        elif self._store.count_recent(event, 60) >= config.messages_per_minute:
            limit = f"I take {config.messages_per_minute} messages a minute from each person"
            self._turn_away(
                event, 60, f"fast/{event.user}", f"{limit}, and skip the rest. Send them again later."
            )
        elif not (event.text.strip() or event.attachments):
            self._turn_away(event, 60, "unreadable", "I can read only text and files, and nothing encrypted.")
        elif parse_command(event.text)[0] in COMMANDS and not event.attachments:
            return Queue.COMMANDS
        elif len(self._store.entries(Queue.REQUESTS, event.chat)) >= _MAX_QUEUED:
            self._turn_away(
                event, 60, "full", f"{_MAX_QUEUED} requests are waiting, so I skip any more for now."
            )
        else:
            return Queue.REQUESTS
        return None

    def _turn_away(self, event: Event, seconds: int, why: str, text: str) -> None:
        """Says so once in so many seconds, so that a flood in is no flood out."""
        self._outbox.say(event.chat, f"{why}/{event.chat}/{event.time // seconds:.0f}", text)

    async def _watch_tasks(self) -> None:
        waiting, cursor = await self._service.list_tasks(states=["human_working"])
        self._users.look_again()
        if self._operators:
            for task in waiting:
                self._operators.show_task(task)
            await self._operators.catch_up("task")
        async with contextlib.aclosing(self._service.watch_tasks(cursor)) as events:
            async for event in events:
                self._users.look_again(event.task.chat_id)
                if self._operators:
                    self._operators.show_task(event.task)

    async def _watch_tickets(self) -> None:
        if self._operators:
            await self._operators.catch_up("ticket")
        async with contextlib.aclosing(self._service.watch_tickets()) as events:
            async for event in events:
                self._users.show_ticket(event.ticket)
                if self._operators:
                    self._operators.show_ticket(event.ticket)

    async def _prune(self) -> None:
        self._store.prune(time.time())
        await asyncio.sleep(_DAY_SECONDS)


def _storable(event: Event) -> Event:
    attachments = tuple(
        Attachment(whole(each.name), whole(each.source), each.size) for each in event.attachments
    )
    return dataclasses.replace(
        event, text=whole(event.text), target=whole(event.target), attachments=attachments
    )
