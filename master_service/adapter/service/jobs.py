"""Work that lasts as long as the service. A job that dies is started again, and health tells of it."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

from master_service.usecase.background import TaskOwner, log_setback
from sandward.wire.errors import Refusal

_RESTART_SECONDS = 1
# A job that was started again counts as alive once it has lasted this long.
_RECOVERY_SECONDS = 5

logger = logging.getLogger(__name__)


class Jobs:
    def __init__(self, stack: contextlib.AsyncExitStack, clock: Callable[[], float] = time.monotonic) -> None:
        self._stack = stack
        self._clock = clock
        self._dead_until: dict[str, float] = {}

    def dead(self) -> list[str]:
        return [name for name, until in self._dead_until.items() if until > self._clock()]

    async def start(self, name: str, job: Callable[[], Awaitable[object]]) -> None:
        """For a job that runs until it is cancelled. The last to begin is the first to end."""

        async def keep_running() -> None:
            while True:
                try:
                    await job()
                    logger.error("the job %r ended, and is started again", name)
                except Exception as error:
                    log_setback(logger, f"the job {name!r} died, and is started again", error)
                self._dead_until[name] = self._clock() + _RESTART_SECONDS + _RECOVERY_SECONDS
                await asyncio.sleep(_RESTART_SECONDS)

        (await self._stack.enter_async_context(TaskOwner())).start(keep_running)

    async def repeat(self, name: str, job: Callable[[], Awaitable[object]], interval: float) -> None:
        """It counts as dead from a round that crashes until one that doesn't."""

        async def rounds() -> None:
            last_setback = ""
            while True:
                await asyncio.sleep(interval)
                try:
                    await job()
                    last_setback = ""
                    self._dead_until.pop(name, None)
                except Exception as error:
                    if last_setback != repr(error):
                        log_setback(logger, f"the job {name!r} failed, and will run again", error)
                    last_setback = repr(error)
                    # These come from outside the master, which is no less able to serve for them.
                    self._dead_until[name] = 0 if isinstance(error, Refusal | OSError) else float("inf")

        await self.start(name, rounds)
