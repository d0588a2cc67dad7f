"""Runs blocking calls to PostgreSQL in threads, each under a deadline.

A paused server's kernel still acknowledges TCP, so no socket option notices it, and it enforces no timeout of
its own. So the event loop keeps the time. At the deadline it shuts down the sockets that the call is using,
which wakes the thread and makes the server roll back.

Calls that name the same lane run one at a time, in the order that they were made. Those that want the same
lock share a lane, and so only one of them takes up a thread and a connection while someone else holds it.
"""

import asyncio
import contextlib
import contextvars
import os
import socket
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

# To get a turn, and then to finish. With one deadline for both, each call in a long lane would begin just in
# time to be cut, and leave behind a backend that still waits for the lock.
QUEUE_SECONDS, CALL_SECONDS = 5.0, 10.0
_CANCEL_GRACE_SECONDS = 1


class NoAnswerError(Exception):
    pass


class Call:
    """The sockets of one call. They are duplicates, so the driver can't close one and reuse its number."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._sockets: list[socket.socket] = []
        self._is_cut = False
        self.start_time: float | None = None

    def watch(self, driver_connection: Any) -> None:
        with self._guard:
            if self._is_cut:
                raise NoAnswerError("the call was given up")
            try:
                self._sockets.append(socket.socket(fileno=os.dup(driver_connection.fileno())))
            except OSError as error:
                raise NoAnswerError(error) from error

    def stop_watching(self) -> None:
        """Must come before a connection goes back to the pool, where it is another call's to use."""
        with self._guard:
            while self._sockets:
                self._sockets.pop().close()

    def cut(self) -> None:
        with self._guard:
            self._is_cut = True
            for each in self._sockets:
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)


current_call: contextvars.ContextVar[Call] = contextvars.ContextVar("current_call")


class _Lane(asyncio.Lock):
    last_success = 0.0


class DeadlineThreads:
    def __init__(self, count: int, name: str) -> None:
        self._threads = ThreadPoolExecutor(count, name)
        self._lanes: weakref.WeakValueDictionary[str, _Lane] = weakref.WeakValueDictionary()
        self._no_lane = _Lane()
        self._calls: set[Call] = set()

    async def run(
        self,
        work: Callable[[], T],
        *,
        lane: str = "",
        then: Callable[[T], None] | None = None,
        seconds: float | None = None,
    ) -> T:
        """Raises NoAnswerError at the deadline.

        If its caller is cancelled, the work gets a moment to finish and is then cut. Either way it is over
        when the cancellation goes on, and so can't overtake what that caller does next.
        """
        call = Call()
        running = asyncio.create_task(self._run(call, work, lane, then))
        self._calls.add(call)
        try:
            await asyncio.wait([running], timeout=QUEUE_SECONDS)
            # A queue that moves is only long, and one caller's burst must not fail those behind it.
            while (
                not (call.start_time or running.done())
                and (left := self._last_success(lane) + QUEUE_SECONDS - time.monotonic()) > 0
            ):
                await asyncio.wait([running], timeout=left)
            if call.start_time and not running.done():
                deadline = call.start_time + (seconds or CALL_SECONDS)
                await asyncio.wait([running], timeout=deadline - time.monotonic())
        except asyncio.CancelledError:
            await asyncio.wait([running], timeout=_CANCEL_GRACE_SECONDS)
            raise
        finally:
            self._calls.discard(call)
            running.cancel()  # For one that has failed, this also marks its error as seen.
            call.cut()
        if not running.done():
            raise NoAnswerError(
                "it gave no answer in time" if call.start_time else "earlier calls still wait for it"
            )
        return running.result()

    def _last_success(self, lane: str) -> float:
        return (self._lanes.get(lane) or self._no_lane).last_success

    def close(self) -> None:
        for call in self._calls:
            call.cut()
        self._threads.shutdown(cancel_futures=True)

    async def _run(self, call: Call, work: Callable[[], T], lane: str, then: Callable[[T], None] | None) -> T:
        def in_thread() -> T:
            call.start_time = time.monotonic()
            current_call.set(call)
            try:
                return work()
            finally:
                call.stop_watching()

        queue = self._lanes.setdefault(lane, _Lane()) if lane else self._no_lane
        async with queue if lane else contextlib.nullcontext():
            result = await asyncio.get_running_loop().run_in_executor(self._threads, in_thread)
            queue.last_success = self._no_lane.last_success = time.monotonic()
        if then:
            then(result)
        return result
