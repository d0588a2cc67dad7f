"""Runs a bot: sorts what the platform delivers into queues, and passes on what Sandward reports."""

import asyncio
import contextlib
import dataclasses
import functools
import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from sandward.bots.addresses import Addresses
from sandward.bots.config import BotConfig
from sandward.bots.conversations import Conversations, is_command
from sandward.bots.erasures import Erasures
from sandward.bots.files import Files
from sandward.bots.metrics import Metrics
from sandward.bots.operators import Operators
from sandward.bots.outbox import Outbox, To
from sandward.bots.platform import Attachment, Event, Platform
from sandward.bots.recovery import Recovery
from sandward.bots.store import Queue, Store
from sandward.bots.workers import persist
from sandward.client import AsyncClient, SandwardError
from sandward.wire.text import whole

_MAX_QUEUED = 100
# A stream can't tell a quiet server from a dead connection, so it is opened afresh this often.
_WATCH_SECONDS = 300
_DAY_SECONDS = 86400
_ERASURES_SECONDS, _REMINDERS_SECONDS = 3, 30

logger = logging.getLogger(__name__)


class Bot:
    def __init__(
        self,
        config: BotConfig,
        platform: Platform,
        store: Store,
        service: AsyncClient,
        operator: AsyncClient | None,
        metrics: Metrics,
        group: asyncio.TaskGroup,
    ) -> None:
        self._config = config
        self._platform = platform
        self._store = store
        self._service = service
        self._group = group
        self._metrics = metrics
        self._addresses = Addresses(config, store, self._on_move)
        self._erasures = Erasures(config, service, store, self._on_erased)
        self._outbox = outbox = Outbox(config, store, platform, self._addresses, metrics, group)
        files = Files(config, service, platform, store, outbox)
        self._users = Conversations(config, service, store, outbox, files, self._erasures, group)
        self._workers = {Queue.REQUESTS: self._users.requests, Queue.COMMANDS: self._users.commands}
        self._posts = None
        if config.operators and operator:
            operators = Operators(config, config.operators, operator, store, outbox, files, platform, group)
            self._posts, self._workers[Queue.OPERATORS] = operators.posts, operators.workers

    async def start(self) -> None:
        """It goes on until its task group is cancelled."""
        with contextlib.suppress(SandwardError):  # First, so that nothing of an erased chat is sent.
            await self._erasures.catch_up()
        for chat in self._store.owed_chats():
            self._outbox.workers.wake(chat)
        for queue, workers in self._workers.items():
            for chat in self._store.chats(queue):
                workers.wake(chat)
        self._keep("receiving", lambda: self._platform.listen(self._store.setting("cursor"), self._accept))
        self._keep("watching tasks", self._watch_tasks, _WATCH_SECONDS)
        self._keep("watching tickets", self._watch_tickets, _WATCH_SECONDS)
        recovery = Recovery(self._config, self._service, self._store, self._users)
        self._keep("recovering", recovery.watch, _WATCH_SECONDS)
        self._keep("erasing", self._erasures.catch_up, pause=_ERASURES_SECONDS)
        self._keep("pruning", self._prune, pause=_DAY_SECONDS)
        if self._posts and self._config.operators and (after := self._config.operators.remind_after):
            remind = functools.partial(self._posts.remind, after)
            self._keep("reminding", remind, pause=min(after / 2, _REMINDERS_SECONDS))

    def _keep(
        self, what: str, work: Callable[[], Awaitable[None]], seconds: float | None = None, pause: float = 0
    ) -> None:
        async def counted() -> None:
            try:
                await work()
            except Exception:
                self._metrics.count_error(what.replace(" ", "_"))
                raise

        async def for_ever() -> None:
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await persist(what, counted)
                await asyncio.sleep(pause)

        self._group.create_task(for_ever())

    def _accept(self, events: Sequence[Event], cursor: str) -> None:
        with self._store.atomic():
            for event in map(_storable, events):
                event = dataclasses.replace(event, chat=self._addresses.first(event.chat))
                if event.moved_to:
                    self._addresses.move(event.chat, event.moved_to)
                elif not self._store.has_seen(event) and (queue := self._queue_for(event)):
                    self._store.add(queue, event)
                    self._metrics.count_message("received")
                    self._workers[queue].wake(event.chat)
                    self._users.look_again(self._config.qualified(event.chat))
            self._store.set("cursor", cursor)

    def _on_move(self, chat: str) -> None:
        """The open posts stay behind in the old chat, where nobody can answer them."""
        if (posts := self._posts) and self._config.is_operators_chat(chat):
            for subject in self._store.open_subjects():
                posts.start_afresh(subject)
            for kind in ("task", "ticket"):
                self._group.create_task(persist("posting again", functools.partial(posts.catch_up, kind)))

    def _on_erased(self, chat: str) -> None:
        self._outbox.measure()
        if chat:
            self._users.requests.restart(chat)

    def _is_for_the_bot(self, event: Event) -> bool:
        replies = any(self._store.post(event.chat, each) for each in (event.target, event.thread))
        return not event.overheard or replies or is_command(event.text)

    def _queue_for(self, event: Event) -> Queue | None:
        config = self._config
        if event.notice:
            self._outbox.say(To(event.chat), event.id, event.notice)
            return None
        if config.is_operators_chat(event.chat):
            return Queue.OPERATORS if event.target else None
        # A platform's times may be in whole seconds.
        was_erased = event.time + 1 < self._store.erased_at(config.qualified(event.chat))
        if event.choice or was_erased or not self._is_for_the_bot(event):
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
        elif event.undecrypted:
            self._turn_away(event, 60, "undecrypted", "I could not decrypt a message. Send it again.")
        elif not (event.text.strip() or event.attachments):
            self._turn_away(event, 60, "unreadable", "I can read only text and files.")
        elif is_command(event.text) and not event.attachments:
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
        self._outbox.say(
            To(event.chat, event.thread), f"{why}/{event.chat}/{event.time // seconds:.0f}", text
        )

    async def _watch_tasks(self) -> None:
        waiting, cursor = await self._service.list_tasks(states=["human_working"])
        self._users.look_again()
        if self._posts:
            for task in waiting:
                await self._posts.show_waiting(task)
            await self._posts.catch_up("task")
        async with contextlib.aclosing(
            self._service.watch_tasks(cursor, steps=self._config.show_steps)
        ) as events:
            async for event in events:
                self._users.look_again(event.task.chat_id)
                if self._posts:
                    await self._posts.show_task(event.task)

    async def _watch_tickets(self) -> None:
        if self._posts:
            await self._posts.catch_up("ticket")
        async with contextlib.aclosing(self._service.watch_tickets()) as events:
            async for event in events:
                self._users.show_ticket(event.ticket)
                if self._posts:
                    self._posts.show_ticket(event.ticket)

    async def _prune(self) -> None:
        self._store.prune(time.time())


def _storable(event: Event) -> Event:
    attachments = tuple(
        Attachment(whole(each.name), whole(each.source), each.size) for each in event.attachments
    )
    return dataclasses.replace(
        event,
        text=whole(event.text),
        thread=whole(event.thread),
        target=whole(event.target),
        attachments=attachments,
    )
