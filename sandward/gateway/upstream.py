"""Passes one call on to the master, escalation or an agent, with its caller's credentials."""

import asyncio
import contextlib
import re
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from grpc_health.v1 import health_pb2

from sandward.client.sandbox import agent_endpoint, not_running
from sandward.gateway.routes import AGENT, ESCALATION, MASTER
from sandward.master.v1 import sandbox_pb2
from sandward.wire import fields
from sandward.wire.endpoint import Endpoint
from sandward.wire.errors import Reason, Refusal
from sandward.wire.serving import token_in
from sandward.wire.status import code_of, status_in, status_of
from sandward.wire.tokens import claimed_sandbox_id, token_hash

_GET_SANDBOX = sandbox_pb2.DESCRIPTOR.services_by_name["SandboxService"].methods_by_name["GetSandbox"]
_CHECK_HEALTH: Any = health_pb2.DESCRIPTOR.services_by_name["Health"].methods_by_name["Check"]
_LOOKUP_SECONDS = 5
_ADDRESS_FRESH_SECONDS = 2
_KNOWN_ADDRESSES = 10_000
_HEADER_VALUE = re.compile("[ -~]{1,1024}")
_OUTAGES = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


class Failed(Exception):
    """How the call ended upstream."""

    def __init__(self, status: Status) -> None:
        self.status = status


@dataclass(frozen=True)
class Caller:
    token: str
    trace: tuple[tuple[str, str], ...] = ()
    # On the monotonic clock.
    deadline: float | None = None

    @classmethod
    def of(cls, headers: Mapping[str, Any], timeout: float | None) -> "Caller":
        token = token_in(headers.get("authorization", ""))
        if not _HEADER_VALUE.fullmatch(token):
            raise Refusal(Reason.TOKEN_INVALID, "the token is too long, or is not ASCII")
        trace = ((name, headers.get(name, "")) for name in ("traceparent", "tracestate"))
        deadline = None if timeout is None else time.monotonic() + timeout
        return cls(token, tuple(each for each in trace if _HEADER_VALUE.fullmatch(each[1])), deadline)

    def within(self, seconds: float) -> "Caller":
        return replace(self, deadline=min(self.deadline or float("inf"), time.monotonic() + seconds))


class Answers:
    """What one call sends back, as it comes. Raises Failed."""

    def __init__(self, call: Any) -> None:
        self._call = call
        # What was wrong with a request after the first.
        self.broken_by: Exception | None = None

    async def opened(self) -> None:
        await self._call.initial_metadata()

    async def next(self) -> Any:
        """None at the end."""
        try:
            message = await self._call.read()
        except asyncio.CancelledError:
            if self.broken_by and not asyncio.current_task().cancelling():  # type: ignore[union-attr]
                raise self.broken_by from None
            raise
        except grpc.aio.AioRpcError as error:
            status = status_in(error.trailing_metadata())
            status.code, status.message = error.code().value[0], error.details() or ""
            raise Failed(status) from None
        return None if message is grpc.aio.EOF else _marked(message)

    async def only(self) -> Any:
        """For a method with one answer."""
        answer = await self.next()
        await self.next()  # Else leaving would cancel a call that has yet to send its status.
        return answer


class Upstream:
    def __init__(self, master: Endpoint, escalation: Endpoint) -> None:
        self._endpoints = {MASTER: master, ESCALATION: escalation}
        self._channels = {each: each.open() for each in (master, escalation)}
        # By lease and chat: what the master last said, and when.
        self._agents: OrderedDict[tuple[str, str], tuple[Endpoint, float]] = OrderedDict()

    async def aclose(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    @contextlib.asynccontextmanager
    async def call(
        self, method: MethodDescriptor, caller: Caller, first: Any, rest: AsyncIterator[Any] | None = None
    ) -> AsyncIterator[Answers]:
        """Leaving cancels the call."""
        package = method.containing_service.file.package
        if package != AGENT:
            async with self._service_call(package, method, caller, first, rest) as answers:
                yield answers
            return
        key = (token_hash(caller.token), fields.chat_id(first.chat_id))
        # A channel of its own, so that nothing one sandbox does can hold up another's calls.
        async with (await self._find_agent(caller, key)).open() as channel:
            try:
                async with _started(channel, method, caller, first, rest) as answers:
                    yield answers
            except Failed as failure:
                if not _is_outage(failure):
                    raise
                self._agents.pop(key, None)
                raise Refusal(Reason.AGENT_UNREACHABLE, "the sandbox's agent does not answer") from None

    async def check_health(self) -> None:
        """Raises unless the master and escalation both serve."""
        for package in self._endpoints:
            caller, request = Caller("").within(_LOOKUP_SECONDS), health_pb2.HealthCheckRequest()
            async with self._service_call(package, _CHECK_HEALTH, caller, request) as answers:
                await answers.next()

    @contextlib.asynccontextmanager
    async def _service_call(
        self,
        package: str,
        method: MethodDescriptor,
        caller: Caller,
        first: Message,
        rest: AsyncIterator[Any] | None = None,
    ) -> AsyncIterator[Answers]:
        endpoint = self._endpoints[package]
        try:
            async with _started(self._channels[endpoint], method, caller, first, rest) as answers:
                yield answers
        except Failed as failure:
            if not _is_outage(failure):
                raise
            # The old channel would fail every call until its backoff had passed.
            self._channels[endpoint] = endpoint.open()
            name = "escalation" if package == ESCALATION else "the master"
            raise Failed(status_of(Refusal(Reason.SERVICE_UNREACHABLE, f"{name} does not answer"))) from None

    async def _find_agent(self, caller: Caller, key: tuple[str, str]) -> Endpoint:
        if not claimed_sandbox_id(caller.token):
            # An agent is not trusted with an API key.
            raise Refusal(Reason.TOKEN_INVALID, "this method needs a lease token, which create gives")
        known, asked = self._agents.get(key, (None, 0.0))
        if known and time.monotonic() - asked < _ADDRESS_FRESH_SECONDS:
            return known
        request = sandbox_pb2.GetSandboxRequest(chat_id=key[1])
        try:
            async with self.call(_GET_SANDBOX, caller.within(_LOOKUP_SECONDS), request) as answers:
                sandbox = await answers.next()
        except Failed as failure:
            # The agent checks the lease itself, so work goes on while the master is away.
            if not known or code_of(failure.status) not in _OUTAGES:
                self._agents.pop(key, None)
                raise
        else:
            self._agents.pop(key, None)
            if not sandbox.address:
                raise not_running(sandbox)
            known = agent_endpoint(sandbox)
        self._agents[key] = (known, time.monotonic())
        if len(self._agents) > _KNOWN_ADDRESSES:
            self._agents.popitem(last=False)
        return known


@contextlib.asynccontextmanager
async def _started(
    channel: Any, method: MethodDescriptor, caller: Caller, first: Message, rest: AsyncIterator[Any] | None
) -> AsyncIterator[Answers]:
    async def requests(more: AsyncIterator[Any]) -> AsyncIterator[Any]:
        yield first
        try:
            async for request in more:
                yield request
        except Exception as error:
            # Ending the requests here would pass a broken upload for a whole one.
            answers.broken_by = error
            call.cancel()

    # On the wire, one answer is a stream of one.
    start = (channel.stream_stream if rest else channel.unary_stream)(
        f"/{method.containing_service.full_name}/{method.name}",
        request_serializer=type(first).SerializeToString,
        response_deserializer=message_factory.GetMessageClass(method.output_type).FromString,
    )
    call = start(
        requests(rest) if rest else first,
        metadata=(("authorization", f"Bearer {caller.token}"), *caller.trace),
        timeout=caller.deadline and max(caller.deadline - time.monotonic(), 1e-6),
    )
    answers = Answers(call)
    try:
        yield answers
    finally:
        call.cancel()


def _is_outage(failure: Failed) -> bool:
    """gRPC's own error, whose text names addresses that are none of the caller's business."""
    return code_of(failure.status) == grpc.StatusCode.UNAVAILABLE and not failure.status.details


def _marked(message: Any) -> Any:
    """Tells the SDK to call each sandbox in the answer through this gateway."""
    if isinstance(message, sandbox_pb2.Sandbox):
        message.relayed = True
    for field in message.DESCRIPTOR.fields:
        if field.message_type is sandbox_pb2.Sandbox.DESCRIPTOR:
            value = getattr(message, field.name)
            for sandbox in value if field.is_repeated else [value] * message.HasField(field.name):
                sandbox.relayed = True
    return message
