"""Tickets and audit records, kept until the master has stored them."""

import asyncio
import collections
import contextlib
import os
import time

from sandward.agent.v1.control_pb2 import AgentEvent, PullEventsRequest, PullEventsResponse
from sandward.wire.errors import Reason, Refusal

_BATCH_BYTES = 2**20
# Roughly what an event costs in memory beside its content.
_EVENT_OVERHEAD_BYTES = 128
# A batch is one durable commit at the master, so records wait a moment for others. Tickets don't.
_GATHER_SECONDS = 0.1


class Outbox:
    def __init__(self, capacity_bytes: int) -> None:
        self.boot_id = os.urandom(16).hex()
        self._capacity = capacity_bytes
        self._events: collections.deque[bytes] = collections.deque()
        self._bytes = 0
        self._acknowledged = 0
        self.sealed = False
        self._any, self._urgent = asyncio.Event(), asyncio.Event()

    def check_room(self) -> None:
        """Before each new action: nothing runs unrecorded."""
        if self.sealed:
            raise Refusal(Reason.WRONG_STATE, "the sandbox is stopping")
        if self._bytes >= self._capacity:
            raise Refusal(
                Reason.AUDIT_BUFFER_FULL,
                "the audit buffer is full; actions can go on once the master is back",
            )

    def add(self, event: AgentEvent) -> None:
        event.sequence = self._acknowledged + len(self._events) + 1
        event.time.FromNanoseconds(time.time_ns())
        self._events.append(event.SerializeToString())
        self._bytes += len(self._events[-1]) + _EVENT_OVERHEAD_BYTES
        self._any.set()
        if event.ticket_id or self._bytes > self._capacity // 4:
            self._urgent.set()

    async def pull(self, request: PullEventsRequest) -> PullEventsResponse:
        while (
            self._events and request.boot_id == self.boot_id and self._acknowledged < request.stored_sequence
        ):
            self._bytes -= len(self._events.popleft()) + _EVENT_OVERHEAD_BYTES
            self._acknowledged += 1
        if request.wait and not self._events:
            self._any.clear()
            self._urgent.clear()
            await self._any.wait()
        if request.wait:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_GATHER_SECONDS):
                    await self._urgent.wait()
        self._urgent.clear()
        response, size = PullEventsResponse(boot_id=self.boot_id), 0
        for event in self._events:
            if size > _BATCH_BYTES:
                response.more = True
                self._urgent.set()
                break
            response.events.add().MergeFromString(event)
            size += len(event)
        return response
