"""Work that goes on for as long as the service does."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from master_service.usecase.background import log_setback

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Jobs:
    stack: contextlib.AsyncExitStack

    def start(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        self.stack.push_async_callback(asyncio.wait, [task])
        self.stack.callback(task.cancel)
        return task

    def repeat(self, job: Callable[[], Awaitable[object]], interval: float) -> None:
        async def rounds() -> None:
            while True:
                await asyncio.sleep(interval)
                await logging_failure(job)

        self.start(rounds())


async def logging_failure(job: Callable[[], Awaitable[object]]) -> None:
    try:
        await job()
    except Exception as error:
        log_setback(logger, "a background job failed, and will run again", error)
