"""Work that outlasts the call that began it, and the means by which one slow piece delays no other."""

import asyncio
import contextlib
import contextvars
import errno
import functools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from sandward.wire.errors import Reason, Refusal

T = TypeVar("T")

_PATIENCE_SECONDS = 2
# Threads are made as they are needed. This many would have to hang before any work had to wait for one.
_MOST_THREADS = 4096


class TaskOwner:
    """No task outlives its `async with`, and a task's failure ends no other: it goes to whoever awaits it."""

    def __init__(self) -> None:
        self._group = asyncio.TaskGroup()
        self._cancellable: set[asyncio.Task[None]] = set()
        self._closing = False

    async def __aenter__(self) -> Self:
        await self._group.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing = True
        for task in self._cancellable:
            task.cancel()
        await self._group.__aexit__(None, None, None)

    def start(self, work: Callable[[], Awaitable[T]]) -> "asyncio.Future[T]":
        """Until the owner closes, or the future is cancelled."""
        # With an empty context, or all that it ever logged would bear the trace of the call that began it.
        task, outcome = self._spawn(work, contextvars.Context())
        self._cancellable.add(task)
        task.add_done_callback(self._cancellable.discard)
        outcome.add_done_callback(lambda _: task.cancel())
        if self._closing:
            task.cancel()
        return outcome

    def run_to_its_end(self, work: Callable[[], Awaitable[T]]) -> "asyncio.Future[T]":
        """Even if the future is cancelled. The owner waits for it before it closes."""
        return self._spawn(work, None)[1]

    def _spawn(
        self, work: Callable[[], Awaitable[T]], context: contextvars.Context | None
    ) -> tuple["asyncio.Task[None]", "asyncio.Future[T]"]:
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        async def run() -> None:
            try:
                result = await work()
                if not outcome.done():
                    outcome.set_result(result)
            except Exception as error:
                if not outcome.done():
                    outcome.set_exception(error)

        task = self._group.create_task(run(), context=context)
        task.add_done_callback(lambda _: outcome.cancel())
        return task, outcome


class Slots:
    """Lets a few pieces of work go at once. One that takes long gives up its place, and goes on."""

    def __init__(self, count: int) -> None:
        self._free = asyncio.Semaphore(count)

    @contextlib.asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        await self._free.acquire()
        with contextlib.ExitStack() as held:
            held.callback(self._free.release)
            held.callback(asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, held.close).cancel)
            yield


class Threads:
    """For one kind of blocking work, so that it can't use up the threads of any other."""

    def __init__(self, name: str, at_once: int) -> None:
        self._pool = ThreadPoolExecutor(_MOST_THREADS, name)
        self._slots = Slots(at_once)

    async def run(self, work: Callable[..., T], *arguments: Any, seconds: float | None = None) -> T:
        """Raises TimeoutError if it runs for longer than `seconds`, though nothing can stop its thread."""
        async with self._slots.place():
            in_context = functools.partial(contextvars.copy_context().run, work, *arguments)
            try:
                async with asyncio.timeout(seconds) as deadline:
                    return await asyncio.wrap_future(self._pool.submit(in_context))
            except TimeoutError:
                if deadline.expired():
                    raise TimeoutError(
                        errno.ETIMEDOUT, f"a file system gave no answer in {seconds:g} s"
                    ) from None
                raise


async def wait_at_most(seconds: float, event: Awaitable[object]) -> bool:
    """Whether it came in time."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event
            return True
    return False


def log_setback(logger: logging.Logger, what: str, error: Exception) -> None:
    """A refusal was foreseen, and needs no traceback. The database logs its own outages."""
    if isinstance(error, Refusal) and error.reason == Reason.DATABASE_UNAVAILABLE:
        return
    logger.warning("%s: %s", what, error, exc_info=None if isinstance(error, Refusal) else error)
