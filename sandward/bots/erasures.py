"""Removes from the bot's store the words of each chat that Sandward has erased."""

import contextlib
from collections.abc import Callable

from sandward.bots.config import BotConfig
from sandward.bots.store import Store
from sandward.client import AsyncClient
from sandward.client.errors import UnimplementedError


class Erasures:
    def __init__(
        self, config: BotConfig, client: AsyncClient, store: Store, on_erased: Callable[[str], None]
    ) -> None:
        self._config = config
        self._client = client
        self._store = store
        self._on_erased = on_erased
        self._after = 0

    async def catch_up(self) -> None:
        erasures = []
        try:
            with contextlib.suppress(UnimplementedError):  # An older master erases nothing.
                erasures = await self._client.list_erasures(after=self._after)
        except Exception:
            self._after = 0  # The master may come back from a backup, and count from lower down.
            raise
        for erasure in erasures:
            subjects = [f"task/{each}" for each in erasure.task_ids]
            subjects += [f"ticket/{each}" for each in erasure.ticket_ids]
            chat = self._config.own_chat(erasure.chat_id)
            when = erasure.erase_time.ToMicroseconds() / 1e6
            if self._store.erase(erasure.chat_id, chat, subjects, when):
                self._on_erased(chat)
            self._after = erasure.sequence
        self._store.scrub()
