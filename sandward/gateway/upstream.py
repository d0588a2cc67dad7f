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
from sandward.gateway.connections import share_of_descriptors_used
from sandward.gateway.routes import AGENT, ESCALATION, MASTER
from sandward.gateway.shared_calls import SharedCalls
from sandward.master.v1 import sandbox_pb2
from sandward.wire import fields, heartbeats
from sandward.wire.endpoint import INTERRUPTED, Endpoint, is_broken_connection, keep_status, was_never_sent
from sandward.wire.errors import Reason, Refusal
from sandward.wire.serving import token_in
from sandward.wire.status import code_of, status_in, status_of
from sandward.wire.tokens import claimed_sandbox_id, token_hash

_GET_SANDBOX = sandbox_pb2.DESCRIPTOR.services_by_name["SandboxService"].methods_by_name["GetSandbox"]
_CHECK_HEALTH: Any = health_pb2.DESCRIPTOR.services_by_name["Health"].methods_by_name["Check"]
_HEALTH_SECONDS = 5
_DIAL_SECONDS = 10
# How long a call waits for the master: briefly if the address that it gave before will do.
_REFRESH_SECONDS, _LOOKUP_SECONDS = 5, 30
_ADDRESS_FRESH_SECONDS = 2
_KNOWN_ADDRESSES = 10_000
_HEADER_VALUE = re.compile("[ -~]{1,1024}")
_OUTAGES = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
_LATE = Status(code=grpc.StatusCode.DEADLINE_EXCEEDED.value[0], message="Deadline Exceeded")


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
    def of(cls, method: MethodDescriptor, headers: Mapping[str, Any], timeout: float | None) -> "Caller":
        token = "none" if _holds_its_proof(method) else token_in(headers.get("authorization", ""))
        if not _HEADER_VALUE.fullmatch(token):
            raise Refusal(Reason.TOKEN_INVALID, "the token is too long, or is not ASCII")
        trace = ((name, headers.get(name, "")) for name in ("traceparent", "tracestate"))
        deadline = None if timeout is None else time.monotonic() + timeout
        return cls(token, tuple(each for each in trace if _HEADER_VALUE.fullmatch(each[1])), deadline)

    def within(self, seconds: float) -> "Caller":
        return replace(self, deadline=time.monotonic() + seconds)

    def seconds_left(self) -> float | None:
        return self.deadline and max(self.deadline - time.monotonic(), 1e-6)


class Answers:
    """What one call sends back, as it comes. Raises Failed."""

    def __init__(self, call: Any, heartbeat: Message | None) -> None:
        self._call = call
        self._heartbeat = heartbeat
        # What was wrong with a request after the first.
        self.broken_by: Exception | None = None

    async def opened(self) -> None:
        await self._call.initial_metadata()

    async def next(self) -> Any:
        """None at the end."""
        try:
            message = await self._call.read()
            while self._heartbeat is not None and message == self._heartbeat:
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
        self._shared = SharedCalls()
        self._agent_channels = 0

    async def aclose(self) -> None:
        await self._shared.aclose()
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
        async with self._dialled(await self._find_agent(caller, key), caller) as channel:
            try:
                async with _started(channel, method, caller, first, rest) as answers:
                    yield answers
            except Failed as failure:
                if not _is_outage(failure):
                    raise
                self._agents.pop(key, None)
                raise Refusal(Reason.AGENT_UNREACHABLE, "the sandbox's agent does not answer") from None

    async def check_health(self) -> None:
        """Raises Failed unless the master and escalation both say that they serve."""
        await self._shared.result("health", self._check_health)

    async def _check_health(self) -> None:
        for package in (MASTER, ESCALATION)[: len(self._channels)]:
            caller, request = Caller("").within(_HEALTH_SECONDS), health_pb2.HealthCheckRequest()
            try:
                async with self._service_call(package, _CHECK_HEALTH, caller, request) as answers:
                    answer = await answers.only()
            except Failed:
                raise _unavailable(package, "does not answer") from None
            if answer.status != answer.SERVING:
                raise _unavailable(package, "says that it is not serving")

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
        channel = self._channels[endpoint]
        try:
            async with _started(channel, method, caller, first, rest) as answers:
                yield answers
        except Failed as failure:
            if not _is_outage(failure):
                raise
            if self._channels[endpoint] is channel:
                # The old channel would fail every call until its backoff had passed.
                self._channels[endpoint] = endpoint.open()
            metadata = {} if was_never_sent(failure.status.message) else {INTERRUPTED: "true"}
            raise _unavailable(package, "does not answer", **metadata) from None

    @contextlib.asynccontextmanager
    async def _dialled(self, agent: Endpoint, caller: Caller) -> AsyncIterator[Any]:
        """A channel for one call, so that nothing one sandbox does can hold up another's calls."""
        self._agent_channels += 1
        try:
            await asyncio.sleep(0)  # So that all who shared a lookup are counted.
            async with agent.open() as channel:
                # The others may be about to connect too. If they take the last descriptors, this one must
                # wait for one, or its agent would pass for unreachable.
                if share_of_descriptors_used(self._agent_channels) > 1 / 3:
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(
                            min(_DIAL_SECONDS, caller.seconds_left() or _DIAL_SECONDS)
                        ):
                            await channel.channel_ready()
                yield channel
        finally:
            self._agent_channels -= 1

    async def _find_agent(self, caller: Caller, key: tuple[str, str]) -> Endpoint:
        if not claimed_sandbox_id(caller.token):
            # An agent is not trusted with an API key.
            raise Refusal(Reason.TOKEN_INVALID, "this method needs a lease token, which create gives")
        known, asked = self._agents.get(key, (None, 0.0))
        if known and time.monotonic() - asked < _ADDRESS_FRESH_SECONDS:
            return known
        try:
            async with asyncio.timeout(caller.seconds_left()):
                return await self._shared.result(key, lambda: self._look_up(caller, key, known))
        except TimeoutError:
            raise Failed(_LATE) from None

    async def _look_up(self, caller: Caller, key: tuple[str, str], known: Endpoint | None) -> Endpoint:
        """Others may be waiting for it too, so it doesn't have this caller's deadline."""
        caller = caller.within(_REFRESH_SECONDS if known else _LOOKUP_SECONDS)
        try:
            async with self.call(
                _GET_SANDBOX, caller, sandbox_pb2.GetSandboxRequest(chat_id=key[1])
            ) as answers:
                sandbox = await answers.only()
        except Failed as failure:
            # The agent checks the lease itself, so work goes on while the master is away.
            if not known or code_of(failure.status) not in _OUTAGES:
                self._agents.pop(key, None)
                if code_of(failure.status) == grpc.StatusCode.DEADLINE_EXCEEDED:
                    raise _unavailable(MASTER, "does not answer") from None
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

    answer_type = message_factory.GetMessageClass(method.output_type)
    # There may be a proxy before the master too. An agent is dialled directly.
    wants_heartbeats = method.server_streaming and method.containing_service.file.package != AGENT
    headers = [*caller.trace, *[heartbeats.request_header()] * wants_heartbeats]
    # On the wire, one answer is a stream of one.
    start = (channel.stream_stream if rest else channel.unary_stream)(
        f"/{method.containing_service.full_name}/{method.name}",
        request_serializer=type(first).SerializeToString,
        response_deserializer=answer_type.FromString,
    )
    call = start(
        requests(rest) if rest else first,
        metadata=(("authorization", f"Bearer {caller.token}"), *headers),
        timeout=caller.seconds_left(),
    )
    if rest:
        keep_status(call)
    answers = Answers(call, answer_type() if wants_heartbeats else None)
    try:
        yield answers
    finally:
        call.cancel()


def _holds_its_proof(method: MethodDescriptor) -> bool:
    """A link, a signature or a code is its own credential."""
    return not {"link_token", "signature", "sign_in_code"}.isdisjoint(method.input_type.fields_by_name)


def _unavailable(package: str, problem: str, **metadata: str) -> Failed:
    name = "escalation" if package == ESCALATION else "the master"
    return Failed(status_of(Refusal(Reason.SERVICE_UNREACHABLE, f"{name} {problem}", **metadata)))


def _is_outage(failure: Failed) -> bool:
    """gRPC's own error, whose text names addresses that are none of the caller's business."""
    return (
        is_broken_connection(code_of(failure.status), failure.status.message) and not failure.status.details
    )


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
