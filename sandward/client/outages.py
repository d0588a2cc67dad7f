"""How a waiting call rides out a restart of the master, of escalation or of the gateway.

A broken stream doesn't say whether it ever reached its server, and a quiet one doesn't say that it has. So
after a failure, a cheap call that changes nothing is repeated until it is answered. Only then is the waiting
call made again, and each outage has the whole of the connection's `reconnect_timeout`.
"""

import contextlib
import logging
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from google.protobuf.message import Message

from sandward.agent.v1.agent_pb2 import ListActionsRequest, ListActionsResponse
from sandward.client.connection import Connection
from sandward.client.errors import DeadlineExceededError, SandwardError, UnavailableError
from sandward.escalation.v1.escalation_pb2 import ListTasksRequest, ListTasksResponse
from sandward.escalation.v1.task_pb2 import Task
from sandward.master.v1.approval_pb2 import ListTicketsRequest, ListTicketsResponse
from sandward.wire.endpoint import INTERRUPTED

T = TypeVar("T")

# The first is gRPC's own error, which has no reason.
_OUTAGE_REASONS = ("", "SERVICE_UNREACHABLE", "DATABASE_UNAVAILABLE")
_PROBE_SECONDS = 10
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 1
# A call that fails sooner than this met a connection that was dead already.
_WAITING_SECONDS = 0.2
_RELAPSE_SECONDS = 1

logger = logging.getLogger("sandward.client")


@dataclass
class Patience:
    _connection: Connection
    # The method, the request and the answer's type of the call that shows whether the server is there.
    _probe: tuple[str, Message, type[Message]]
    # Of the outage in hand. It goes on if the call fails again at once, as it does while only writes fail.
    _deadline: float = 0
    _pause: float = 0
    _answer_time: float = -math.inf

    def covers(self, error: SandwardError) -> bool:
        return self._connection.reconnect_timeout > 0 and _is_outage(error)

    async def outlast(self, error: SandwardError) -> None:
        """Return when the server answers again. Raises `error` if it is no outage, or it lasts too long."""
        if not self.covers(error):
            raise error
        seconds = self._connection.reconnect_timeout
        if time.monotonic() > self._answer_time + _RELAPSE_SECONDS:
            self._deadline, self._pause = time.monotonic() + seconds, _FIRST_PAUSE_SECONDS
        while time.monotonic() < self._deadline:
            if self._pause == 2 * _FIRST_PAUSE_SECONDS:
                logger.warning("%s; trying again for up to %g s", error, seconds)
            await self._connection.transport.sleep(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
            if await self._answers():
                self._answer_time = time.monotonic()
                return
        raise UnavailableError(f"{error}; gave up after {seconds:g} s", error.reason) from None

    async def call(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """For a call that is safe to repeat, to a server that has answered before."""
        while True:
            try:
                return await attempt()
            except UnavailableError as error:
                await self.outlast(error)

    async def finish(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """As `call`, if the server went while it was working on it. With no server, it fails at once."""
        started = time.monotonic()
        try:
            return await attempt()
        except UnavailableError as error:
            if INTERRUPTED not in error.metadata or time.monotonic() - started < _WAITING_SECONDS:
                raise
            await self.outlast(error)
        return await self.call(attempt)

    async def stream(self, open_stream: Callable[[], AsyncGenerator[T, None]]) -> AsyncGenerator[T, None]:
        """`open_stream` must go on from where its last stream broke."""
        if self._connection.reconnect_timeout and not self._connection.was_answered:
            await self.probe()  # A server that was never there is not restarting.
        while True:
            try:
                async with contextlib.aclosing(open_stream()) as messages:
                    async for message in messages:
                        yield message
                return
            except UnavailableError as error:
                await self.outlast(error)

    async def probe(self, timeout: float | None = None) -> None:
        await self._connection.call(*self._probe, timeout)

    async def _answers(self) -> bool:
        try:
            await self.probe(_PROBE_SECONDS)
        except SandwardError as error:
            # A refusal is an answer, and the waiting call will get its own.
            return not (_is_outage(error) or isinstance(error, DeadlineExceededError))
        return True


def with_master(master: Connection) -> Patience:
    return Patience(master, ("ListTickets", ListTicketsRequest(page_size=1), ListTicketsResponse))


def with_escalation(escalation: Connection) -> Patience:
    request = ListTasksRequest(page_size=1, states=[Task.STATE_INIT])
    return Patience(escalation, ("ListTasks", request, ListTasksResponse))


def with_agent(agent: Connection, chat_id: str) -> Patience:
    """It waits only for a gateway in between: a sandbox agent that has gone doesn't come back."""
    request = ListActionsRequest(chat_id=chat_id, page_size=1, live_only=True)
    return Patience(agent, ("ListActions", request, ListActionsResponse))


def _is_outage(error: SandwardError) -> bool:
    return isinstance(error, UnavailableError) and error.reason in _OUTAGE_REASONS
