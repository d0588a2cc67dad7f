"""The two ways of waiting, behind one interface.

The SDK's logic is written once, as coroutines. On `BlockingTransport` they never suspend, so `complete`
runs them with no event loop and no thread.
"""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar

import grpc

T = TypeVar("T")

# Does one round of a job, and gives the seconds until the next, or None to end it.
Round = Callable[[], Coroutine[Any, Any, float | None]]


class Transport(Protocol):
    # The module that makes channels: grpc or grpc.aio.
    channels: Any

    async def result(self, call: Any) -> Any:
        """What a method of a channel answers."""

    def messages(self, call: Any) -> AsyncGenerator[Any, None]: ...

    async def sleep(self, seconds: float) -> None: ...

    def repeat(self, job: Round, delay: float) -> Callable[[], object]:
        """Run rounds in the background until the function that this returns is called."""


class AsyncTransport:
    channels: Any = grpc.aio

    async def result(self, call: Awaitable[T]) -> T:
        return await call

    async def messages(self, call: Any) -> AsyncGenerator[Any, None]:
        while (message := await call.read()) is not grpc.aio.EOF:
            yield message

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def repeat(self, job: Round, delay: float) -> Callable[[], object]:
        async def rounds(pause: float | None) -> None:
            while pause is not None:
                await asyncio.sleep(pause)
                pause = await job()

        return asyncio.create_task(rounds(delay)).cancel


class BlockingTransport:
    channels: Any = grpc

    async def result(self, call: T) -> T:
        return call

    async def messages(self, call: Any) -> AsyncGenerator[Any, None]:
        for message in call:
            yield message

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def repeat(self, job: Round, delay: float) -> Callable[[], object]:
        stopped = threading.Event()

        def rounds(pause: float | None) -> None:
            while pause is not None and not stopped.wait(pause):
                pause = complete(job())

        threading.Thread(target=rounds, args=(delay,), daemon=True).start()
        return stopped.set


def complete(step: Awaitable[T]) -> T:
    try:
        next(step.__await__())
    except StopIteration as finished:
        value: T = finished.value
        return value
    raise RuntimeError("a blocking call tried to wait for an event loop")
