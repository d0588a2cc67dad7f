"""Keeps a quiet stream alive behind a proxy.

A server's HTTP/2 pings do that for every caller, but only at the proxy next to it, which answers them itself.
A heartbeat goes the whole way: it is an empty message of the stream's type. A caller that knows nothing of
them would take one for an event, and therefore gets none unless it sends the header.
"""

import asyncio
import contextlib
import re
from typing import Any

from sandward.wire.errors import field_refusal

HEADER = "sandward-heartbeat"
# A quarter of the silence that nginx allows by default.
SECONDS = 15
_MAX_SECONDS = 3600
# A caller that is suspended answers no ping, and is not to be cut off for that.
_UNANSWERED_MS = 2 * 3600_000


def ping_options() -> list[tuple[str, int]]:
    """For a server. It pings only connections that have a call."""
    return [
        ("grpc.keepalive_time_ms", SECONDS * 1000),
        ("grpc.keepalive_timeout_ms", _UNANSWERED_MS),
        ("grpc.http2.ping_timeout_ms", _UNANSWERED_MS),
    ]


def request_header() -> tuple[str, str]:
    return HEADER, str(SECONDS)


def interval(value: str) -> int:
    if not re.fullmatch("[0-9]{1,4}", value) or not 0 < int(value) <= _MAX_SECONDS:
        raise field_refusal(HEADER, f"must be a whole number of seconds, from 1 to {_MAX_SECONDS}")
    return int(value)


class BeatingContext:
    """Stands in for a call's context, and writes `heartbeat` after each `seconds` of silence.

    It begins once the method has sent its metadata or a message, so a caller that is refused gets none.
    gRPC takes one write at a time: whatever else writes or ends the stream must `pause` it first.
    """

    def __init__(self, context: Any, heartbeat: object, seconds: float) -> None:
        self._context = context
        self._heartbeat = heartbeat
        self._seconds = seconds
        self._loop = asyncio.get_running_loop()
        # None while paused. A busy stream only moves this, and touches no timer.
        self._due: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._beat: asyncio.Task[None] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    async def write(self, message: object) -> None:
        await self.pause()
        await self._context.write(message)
        self.resume()

    async def send_initial_metadata(self, metadata: Any) -> None:
        await self._context.send_initial_metadata(metadata)
        self.resume()

    async def abort(self, *status: Any) -> None:
        await self.pause()
        await self._context.abort(*status)

    async def pause(self) -> None:
        self._due = None
        if self._beat:
            await asyncio.wait([self._beat])

    def resume(self) -> None:
        self._due = self._loop.time() + self._seconds
        self._timer = self._timer or self._loop.call_at(self._due, self._wake)

    def close(self) -> None:
        self._due = None
        for pending in (self._timer, self._beat):
            if pending:
                pending.cancel()

    def _wake(self) -> None:
        self._timer = None
        if self._due is not None and self._due > self._loop.time():
            self._timer = self._loop.call_at(self._due, self._wake)
        elif self._due is not None:
            self._beat = self._loop.create_task(self._write_heartbeat())

    async def _write_heartbeat(self) -> None:
        with contextlib.suppress(Exception):  # The caller has left, which also cancels the method.
            await self._context.write(self._heartbeat)
            if self._due is not None:
                self.resume()
        self._beat = None
