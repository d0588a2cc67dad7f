"""A chat whose id changes, as a Telegram group's does when it becomes a supergroup.

The bot and Sandward go on knowing it by its first id, so it keeps its sandbox, its memory and its queue. Only
what comes from the platform and what goes to it has the new one. The config may list either.
"""

import logging
from collections.abc import Callable

from sandward.bots.config import BotConfig
from sandward.bots.store import Store

logger = logging.getLogger(__name__)


class Addresses:
    def __init__(self, config: BotConfig, store: Store, on_move: Callable[[str], None]) -> None:
        self._config = config
        self._store = store
        self._on_move = on_move
        self._current: dict[str, str] = {}
        self._first: dict[str, str] = {}
        for first, current in store.moves():
            self._note(first, current)

    def first(self, chat: str) -> str:
        return self._first.get(chat, chat)

    def current(self, chat: str) -> str:
        return self._current.get(chat, chat)

    def move(self, chat: str, new_id: str) -> None:
        if self.current(chat) != new_id:
            logger.info("chat %s has the id %s from now on", chat, new_id)
            with self._store.atomic():
                self._store.move(chat, new_id)
                self._note(chat, new_id)
                self._on_move(chat)

    def _note(self, first: str, current: str) -> None:
        self._current[first], self._first[current] = current, first
        config = self._config
        if current in config.chats:
            config.chats.append(first)
        if config.operators and config.operators.chat == current:
            config.operators.chat = first
