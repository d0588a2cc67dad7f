"""One change at a time for each chat. The database's constraints back this up."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

T = TypeVar("T")


class ChatLocks:
    def __init__(self) -> None:
        self._locks: weakref.WeakValueDictionary[tuple[str, str], asyncio.Lock] = (
            weakref.WeakValueDictionary()
        )
        self._running: set[asyncio.Future[Any]] = set()

    async def run(self, tenant: str, chat_id: str, change: Callable[[], Awaitable[T]]) -> T:
        """Once the change has begun it runs to its end, even if its caller is cancelled."""
        lock = self._locks.setdefault((tenant, chat_id), asyncio.Lock())
        await lock.acquire()

        def finish(task: "asyncio.Future[Any]") -> None:
            self._running.discard(task)
            lock.release()
            if not task.cancelled():
                task.exception()  # Its caller may be gone; the sandbox's record tells what happened.

        task = asyncio.ensure_future(change())
        self._running.add(task)
        task.add_done_callback(finish)
        return await asyncio.shield(task)

    def is_held(self, tenant: str, chat_id: str) -> bool:
        lock = self._locks.get((tenant, chat_id))
        return lock is not None and lock.locked()

    async def drain(self) -> None:
        while self._running:
            await asyncio.wait(self._running)
