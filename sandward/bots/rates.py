"""Keeping to a platform's rate limits."""

import asyncio
import collections
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import NamedTuple

_LONGEST_WINDOW_SECONDS = 60


class Rate(NamedTuple):
    calls: int
    seconds: float


class Pace:
    def __init__(
        self,
        overall: Sequence[Rate] = (),
        for_chat: Callable[[str], Sequence[Rate]] = lambda _: (),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._overall = overall
        self._for_chat = for_chat
        self._clock = clock
        # A call counts from its end, as the platform may have seen it at any time until then.
        self._ended: collections.deque[tuple[float, str]] = collections.deque()
        self._under_way: list[str] = []

    def delay(self, chat: str) -> float:
        now = self._clock()
        while self._ended and self._ended[0][0] < now - _LONGEST_WINDOW_SECONDS:
            self._ended.popleft()
        calls = [*self._ended, *((now, each) for each in self._under_way)]
        own = [call for call in calls if call[1] == chat]
        free_times = [
            counted[-count][0] + seconds
            for rates, counted in ((self._overall, calls), (self._for_chat(chat), own))
            for count, seconds in rates
            if len(counted) >= count
        ]
        return max([now, *free_times]) - now

    @contextlib.asynccontextmanager
    async def turn(self, chat: str) -> AsyncIterator[None]:
        while delay := self.delay(chat):
            await asyncio.sleep(delay)
        self._under_way.append(chat)
        try:
            yield
        finally:
            self._under_way.remove(chat)
            self._ended.append((self._clock(), chat))
