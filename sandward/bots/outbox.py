"""Sends what the bot owes each chat: in order, at the platform's pace, and once for each key."""

import asyncio
import logging
from dataclasses import replace
from typing import NamedTuple

from sandward.bots.addresses import Addresses
from sandward.bots.config import BotConfig
from sandward.bots.metrics import Metrics
from sandward.bots.platform import ChatMoved, Outgoing, Platform, PlatformError
from sandward.bots.store import Store
from sandward.bots.text import split
from sandward.bots.workers import Workers, is_final, persist

_FILE_TRIES = 8

logger = logging.getLogger(__name__)


class To(NamedTuple):
    """Where a message goes, and what it belongs to."""

    chat: str
    thread: str = ""
    # What a reply to it is about: `task/ID` or `ticket/ID`.
    subject: str = ""
    # The subject whose words it quotes, if that is not `subject`. It is erased with that.
    quotes: str = ""


class Outbox:
    def __init__(
        self,
        config: BotConfig,
        store: Store,
        platform: Platform,
        addresses: Addresses,
        metrics: Metrics,
        group: asyncio.TaskGroup,
    ) -> None:
        self._config = config
        self._store = store
        self._platform = platform
        self._addresses = addresses
        self._metrics = metrics
        self.workers = Workers("a message", self._send_next, group)
        self.measure()

    def say(self, to: To, key: str, text: str, *, buttons: bool = False, markdown: bool = False) -> None:
        """Buttons go below the last part."""
        if self._store.knows(f"{key}/1"):
            return
        if markdown:
            from sandward.bots.markup import render

            parts = render(text, self._platform.max_html)
        else:
            parts = [(part, "") for part in split(text, self._platform.max_text)]
        with self._store.atomic():
            for number, (part, html) in enumerate(parts, 1):
                last = number == len(parts)
                self._owe(to, Outgoing(f"{key}/{number}", to.chat, part, buttons=buttons and last, html=html))

    def send_file(self, to: To, key: str, name: str, content: bytes) -> None:
        self._owe(to, Outgoing(key, to.chat, name, content))

    async def send_now(self, message: Outgoing) -> str:
        """One try, ahead of what is owed."""
        chat = self._addresses.current(message.chat)
        try:
            async with self._platform.pace.turn(chat):
                message_id = await self._platform.send(replace(message, chat=chat))
        except PlatformError as error:
            if isinstance(error, ChatMoved):
                self._addresses.move(message.chat, error.new_id)
            self._metrics.count_error("sending")
            raise
        self._metrics.count_message("sent")
        return message_id

    async def show_typing(self, chat: str, thread: str) -> None:
        await self._platform.show_typing(self._addresses.current(chat), thread)

    def measure(self) -> None:
        self._metrics.backlog = self._store.backlog()

    def _owe(self, to: To, message: Outgoing) -> None:
        self._store.owe(replace(message, thread=to.thread), to.subject, to.quotes or to.subject)
        self.measure()
        self.workers.wake(to.chat)

    async def _send_next(self, chat: str) -> bool:
        if (message := self._store.next_owed(chat)) is None:
            return False

        async def send() -> str:
            if not self._store.is_owed(message):  # It was erased while it waited for another try.
                return ""
            try:
                return await self.send_now(message)
            except PlatformError as error:
                if not (message.html and error.final):
                    raise
            return await self.send_now(replace(message, html=""))

        def give_up(error: Exception, failures: int) -> bool:
            if message.content is not None and failures >= _FILE_TRIES:
                return True
            # The bot may not have been added to the operators' chat yet, and their posts must not be lost.
            return is_final(error) and (
                message.content is not None or not self._config.is_operators_chat(chat)
            )

        try:
            message_id = await persist(f"a message to chat {chat}", send, give_up)
        except PlatformError as error:
            logger.warning("chat %s refused a message, which is dropped: %s", chat, error)
            message_id = ""
            if message.content is not None:
                text = f"I could not send {message.text}: {error}"
                self.say(To(chat, message.thread), f"{message.key}/unsent", text)
        self._store.sent(message, message_id)
        self.measure()
        return True
