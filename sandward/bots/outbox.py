"""Sends what the bot owes each chat: in order, at the platform's pace, and once for each key."""

import asyncio
import logging

from sandward.bots.config import BotConfig
from sandward.bots.platform import Outgoing, Platform, PlatformError
from sandward.bots.store import Store
from sandward.bots.text import split
from sandward.bots.workers import Workers, is_final, persist

_FILE_TRIES = 8

logger = logging.getLogger(__name__)


class Outbox:
    def __init__(self, config: BotConfig, store: Store, platform: Platform, group: asyncio.TaskGroup) -> None:
        self._config = config
        self._store = store
        self._platform = platform
        self.workers = Workers("a message", self._send_next, group)
        for chat in store.owed_chats():
            self.workers.wake(chat)

    def say(self, chat: str, key: str, text: str, *, subject: str = "", buttons: bool = False) -> None:
        """`subject` is what a reply to it is about. Buttons go below the last part."""
        if self._store.knows(f"{key}/1"):
            return
        parts = split(text, self._platform.max_text)
        with self._store.atomic():
            for number, part in enumerate(parts, 1):
                last = number == len(parts)
                self._store.owe(Outgoing(f"{key}/{number}", chat, part, buttons=buttons and last), subject)
        self.workers.wake(chat)

    def send_file(self, chat: str, key: str, name: str, content: bytes) -> None:
        self._store.owe(Outgoing(key, chat, name, content), "")
        self.workers.wake(chat)

    async def _send_next(self, chat: str) -> bool:
        if (message := self._store.next_owed(chat)) is None:
            return False

        async def send() -> str:
            async with self._platform.pace.turn(chat):
                return await self._platform.send(message)

        def give_up(error: Exception, failures: int) -> bool:
            if message.content is not None and failures >= _FILE_TRIES:
                return True
            # The bot may not have been added to the operators' chat yet, and their posts must not be lost.
            return is_final(error) and not self._config.is_operators_chat(chat)

        try:
            message_id = await persist(f"a message to chat {chat}", send, give_up)
        except PlatformError as error:
            logger.warning("chat %s refused a message, which is dropped: %s", chat, error)
            message_id = ""
            if message.content is not None:
                self.say(chat, f"{message.key}/unsent", f"I could not send {message.text}: {error}")
        self._store.sent(message, message_id)
        return True
