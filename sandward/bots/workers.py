"""Work that goes on through outages: one worker for each chat that has any."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sandward.bots.platform import PlatformError
from sandward.client import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    SandwardError,
)
from sandward.wire.errors import Refusal

T = TypeVar("T")

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 30
_FINAL = (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
)

logger = logging.getLogger(__name__)


def is_final(error: Exception) -> bool:
    """Whether asking again is of no use. A wrong key can be mended, so work waits for that."""
    if isinstance(error, PlatformError):
        return error.final
    return isinstance(error, _FINAL) and error.reason != "ROLE_MISSING"


async def persist(
    what: str,
    attempt: Callable[[], Awaitable[T]],
    give_up: Callable[[Exception, int], bool] = lambda error, failures: False,
) -> T:
    """Try until it works, or `give_up` says so, or it raises a Refusal, which is about the bot's set-up."""
    clock, failures, pause = asyncio.get_running_loop().time, 0, _FIRST_PAUSE_SECONDS
    while True:
        started = clock()
        try:
            return await attempt()
        except Exception as error:
            asked = error.retry_after if isinstance(error, PlatformError) else 0
            failures += not asked
            if isinstance(error, Refusal) or give_up(error, failures):
                raise
            expected = isinstance(error, PlatformError | SandwardError)
            logger.warning("%s failed, and will be tried again: %s", what, error, exc_info=not expected)
        if clock() - started > _LONGEST_PAUSE_SECONDS:
            pause = _FIRST_PAUSE_SECONDS
        await asyncio.sleep(asked or pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


class Workers:
    """Calls `step` for a chat until it says that nothing was left. A step must be safe to repeat."""

    def __init__(self, what: str, step: Callable[[str], Awaitable[bool]], group: asyncio.TaskGroup) -> None:
        self._what = what
        self._step = step
        self._group = group
        self._running: dict[str, asyncio.Task[None]] = {}

    def wake(self, chat: str) -> None:
        if chat not in self._running:
            self._running[chat] = self._group.create_task(self._work(chat))

    def restart(self, chat: str) -> None:
        earlier = self._running.get(chat)
        if earlier:
            earlier.cancel()
        self._running[chat] = self._group.create_task(self._work(chat, earlier))

    async def rest(self, chat: str, seconds: float) -> None:
        """Wait, for at most so long, until the chat has no work."""
        if worker := self._running.get(chat):
            await asyncio.wait([worker], timeout=seconds)

    async def _work(self, chat: str, earlier: asyncio.Task[None] | None = None) -> None:
        if earlier:
            await asyncio.wait([earlier])
        while await persist(f"{self._what} of chat {chat}", lambda: self._step(chat)):
            pass
        if self._running[chat] is asyncio.current_task():  # Else its own last step restarted it.
            del self._running[chat]
