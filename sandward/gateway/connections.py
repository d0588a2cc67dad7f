"""Accepts connections, and closes those that hold a descriptor without asking for anything.

A connection is *in use* while the gateway works on a whole request of its. At any other time it is *waiting*,
whether in a TLS handshake, in a head, in a body or between requests, and has a deadline that only a steady
flow of bytes moves. When descriptors run short, the one that has waited longest is closed for a new one.
"""

import asyncio
import contextlib
import logging
import os
import resource
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Sized
from typing import Any

from sandward.wire.piping import Stream

REQUEST_SECONDS = 10
_SLOWEST_BYTES_PER_SECOND = 1024
# However short descriptors are, a connection has this long to send its request.
_GRACE_SECONDS = 1
# Shares of the limit on descriptors. Past the first, new connections are let in slowly; past the second, only
# in another's place. The rest is for calls to agents, and for a master in the same process.
_SHORT, _NEARLY_OUT = 3 / 4, 7 / 8
_SHORTAGE_PAUSE_SECONDS, _CLOSING_SECONDS = 0.05, 0.001
# Enough to tell HTTP/2 from HTTP/1.
_OPENING_BYTES = 4

logger = logging.getLogger(__name__)

# Given a connection and its first bytes, makes the protocol that serves it.
Sorter = Callable[["Connection", bytes], asyncio.Protocol]


class Connection(asyncio.Protocol):
    """Keeps the deadline, and passes all else on to the protocol that its first bytes call for."""

    def __init__(self, sort: Sorter, waiting: dict["Connection", float]) -> None:
        self._sort = sort
        self._waiting = waiting
        self._loop = asyncio.get_running_loop()
        self._opening = b""
        self._inner: asyncio.Protocol | None = None
        self._former: asyncio.Protocol | None = None
        self._transport: Any = None
        self._task: asyncio.Task[Any] | None = None
        self._lost = asyncio.Event()
        self._calls = 0
        self._deadline = 0.0
        self._wait(REQUEST_SECONDS)

    async def serve(self, peer: socket.socket, tls: ssl.SSLContext | None) -> None:
        """Until it is closed."""
        self._task = asyncio.current_task()
        try:
            with contextlib.suppress(OSError):  # A handshake that failed.
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                await self._loop.connect_accepted_socket(lambda: self, peer, ssl=tls)
                await self._lost.wait()
        except Exception:
            logger.exception("a connection to the gateway failed")  # The others go on.
        finally:
            self._lost.set()
            self._stop_waiting()
            if self._transport:
                self._transport.abort()

    @contextlib.contextmanager
    def in_use(self, idle_seconds: float = 0) -> Iterator[None]:
        """It has no deadline while the body runs, and afterwards may idle for at least so long."""
        self._calls += 1
        self._stop_waiting()
        try:
            yield
        finally:
            self._calls -= 1
            if not self._calls and not self._lost.is_set():
                self._wait(max(idle_seconds, REQUEST_SECONDS))

    def take_over(self) -> Stream:
        """After an upgrade, the bytes are the caller's. The protocol before then only hears of the close."""
        reader = asyncio.StreamReader()
        self._former, self._inner = self._inner, (protocol := asyncio.StreamReaderProtocol(reader))
        protocol.connection_made(self._transport)
        self._transport.resume_reading()
        return reader, asyncio.StreamWriter(self._transport, protocol, reader, self._loop)

    def drop(self) -> None:
        self._stop_waiting()
        if self._task:
            self._task.cancel()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        earned = self._deadline + len(data) / _SLOWEST_BYTES_PER_SECOND
        self._deadline = max(self._deadline, min(earned, time.monotonic() + REQUEST_SECONDS))
        if self._inner is None:
            data = self._opening = self._opening + data
            if len(data) < _OPENING_BYTES:
                return
            self._inner, self._opening = self._sort(self, data), b""
            self._inner.connection_made(self._transport)
        self._inner.data_received(data)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received() if self._inner else None

    def pause_writing(self) -> None:
        if self._inner:
            self._inner.pause_writing()

    def resume_writing(self) -> None:
        if self._inner:
            self._inner.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self._transport = None  # asyncio raises if one is aborted that closed while it had bytes to send.
        self._lost.set()
        for protocol in filter(None, (self._inner, self._former)):
            protocol.connection_lost(error)

    def _wait(self, seconds: float) -> None:
        self._waiting[self] = time.monotonic()
        self._deadline = self._waiting[self] + seconds
        self._timer = self._loop.call_later(seconds, self._expire)

    def _stop_waiting(self) -> None:
        self._waiting.pop(self, None)
        self._timer.cancel()

    def _expire(self) -> None:
        if (left := self._deadline - time.monotonic()) > 0:
            self._timer = self._loop.call_later(left, self._expire)
        elif self._transport:
            self._transport.close()  # A slow reader still gets the end of its last answer.
        else:
            self.drop()


async def accept_connections(listener: socket.socket, tls: ssl.SSLContext | None, sort: Sorter) -> None:
    """Until it is cancelled, which closes them all."""
    loop = asyncio.get_running_loop()
    # Since when each has waited, longest first.
    waiting: dict[Connection, float] = {}
    serving: set[asyncio.Task[None]] = set()
    listener.setblocking(False)
    async with asyncio.TaskGroup() as group:
        while True:
            try:
                peer, _ = await loop.sock_accept(listener)
            except OSError as error:
                logger.warning("the gateway could not accept a connection: %s", error.strerror)
                await _drop_one(waiting)
                continue
            serving.add(task := group.create_task(Connection(sort, waiting).serve(peer, tls)))
            task.add_done_callback(serving.discard)
            await asyncio.sleep(0)  # In a flood, accepting never waits.
            await _make_room(waiting, serving)


async def _make_room(waiting: dict[Connection, float], connections: Sized) -> None:
    """Meanwhile, new connections stay in the kernel's queue."""
    while (used := share_of_descriptors_used(len(connections))) > _SHORT:
        logger.warning("the gateway is short of descriptors, and closes connections that only wait")
        if not await _drop_one(waiting) and used < _NEARLY_OUT:
            return


async def _drop_one(waiting: dict[Connection, float]) -> bool:
    """If none has waited long enough, it pauses."""
    oldest = next(iter(waiting), None)
    if oldest is None or time.monotonic() - waiting[oldest] < _GRACE_SECONDS:
        await asyncio.sleep(_SHORTAGE_PAUSE_SECONDS)
        return False
    oldest.drop()
    await asyncio.sleep(_CLOSING_SECONDS)
    return True


def share_of_descriptors_used(connections: int) -> float:
    """Counting them takes time, so it is taken as 0 while the caller's own connections are few."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit == resource.RLIM_INFINITY or connections < limit // 16:
        return 0
    try:
        return len(os.listdir("/dev/fd")) / limit
    except OSError:
        return 1
