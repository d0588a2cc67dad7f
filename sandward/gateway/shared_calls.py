"""Lets the callers in a burst wait for one answer, in place of each asking for it."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class SharedCalls:
    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Task[Any]] = {}

    async def result(self, key: Hashable, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Of the call that runs under this key, or else of a new one. It outlives a caller who leaves."""

        def forget(task: asyncio.Task[Any]) -> None:
            del self._running[key]
            if not task.cancelled():
                task.exception()  # Else asyncio logs it, if every caller has left.

        if key not in self._running:
            self._running[key] = asyncio.create_task(call())
            self._running[key].add_done_callback(forget)
        result: T = await asyncio.shield(self._running[key])
        return result

    async def aclose(self) -> None:
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)
