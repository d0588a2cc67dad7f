"""The Handler port: a gRPC server, or code in this process."""

import functools
import os
from collections.abc import Awaitable, Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import grpc

from master_service.adapter.escalation.config import ChainAgentConfig
from master_service.adapter.escalation.messages import handle_request, outcome_of
from master_service.domain.tasks import Deferral, Failure, Success, Task
from master_service.usecase.escalation.ports import Delivery, Handler
from sandward.escalation.v1 import handler_pb2
from sandward.escalation.v1.handler_pb2 import HandleRequest, HandleResponse
from sandward.escalation.v1.handler_pb2_grpc import SteppedHandlerServiceStub, TaskHandlerServiceStub
from sandward.wire.endpoint import Endpoint
from sandward.wire.errors import field_refusal
from sandward.wire.json_values import from_message
from sandward.wire.tracing import trace_headers

# So that the worker's own timeout comes first, and names the cause.
_DEADLINE_SLACK_SECONDS = 1
_STEP_CHARACTERS = 200


class LocalCode(Protocol):
    """What sandward.handlers provides."""

    async def answer(
        self, request: HandleRequest, save: Callable[[Mapping[str, Any]], Awaitable[None]]
    ) -> HandleResponse: ...

    async def abandon(self, request: HandleRequest) -> None: ...


class Lender(Protocol):
    """Puts a lease on the task's sandbox into a request, for as long as its attempt lasts."""

    async def lend(
        self, request: HandleRequest, call: Callable[[HandleRequest], Awaitable[HandleResponse]]
    ) -> HandleResponse: ...

    async def abandon(self, request: HandleRequest) -> None: ...


class LocalHandler:
    def __init__(self, code: LocalCode) -> None:
        self._code = code

    async def handle(self, delivery: Delivery) -> Success | Failure | Deferral:
        return outcome_of(
            await self._code.answer(handle_request(delivery.task, delivery.earlier), delivery.save)
        )

    async def abandon(self, task: Task) -> None:
        await self._code.abandon(handle_request(task, []))


@dataclass(frozen=True)
class ResettingHandler:
    """In the chains that ask for it, has the chat's files put right before the agent sees them."""

    agent: Handler
    reset: Handler
    # Each with its tenant's name first.
    chains: Container[tuple[str, str]]

    async def handle(self, delivery: Delivery) -> Success | Failure | Deferral:
        # A person who hands a task back has seen the files as they are.
        if (delivery.task.tenant, delivery.task.chain) in self.chains and not delivery.task.hand_backs:
            outcome = await self.reset.handle(delivery)
            if not isinstance(outcome, Success):
                return outcome
        return await self.agent.handle(delivery)

    async def abandon(self, task: Task) -> None:
        await self.agent.abandon(task)


class RemoteHandler:
    def __init__(self, config: ChainAgentConfig, lender: Lender | None = None) -> None:
        self._lender = lender
        token = os.environ.get(config.token_env, "").strip()
        if config.token_env and not token:
            raise field_refusal("token_env", f"{config.token_env} is not set")
        self._credentials = (("authorization", f"Bearer {token}"),) if token else ()
        self._channel = Endpoint(
            config.address, config.ca_file.read_bytes() if config.ca_file else None
        ).open()
        self._stub = TaskHandlerServiceStub(self._channel)
        self._stepped = SteppedHandlerServiceStub(self._channel) if config.steps else None

    async def handle(self, delivery: Delivery) -> Success | Failure | Deferral:
        request, ask = handle_request(delivery.task, delivery.earlier), functools.partial(self._ask, delivery)
        return outcome_of(await (self._lender.lend(request, ask) if self._lender else ask(request)))

    async def _ask(self, delivery: Delivery, request: HandleRequest) -> HandleResponse:
        seconds = delivery.seconds + _DEADLINE_SLACK_SECONDS
        metadata = (*self._credentials, *trace_headers())
        try:
            if self._stepped:
                call = self._stepped.HandleInSteps(request, metadata=metadata, timeout=seconds)
                return await _follow_steps(call, from_message(request.checkpoint), delivery)
            response: HandleResponse = await self._stub.Handle(request, metadata=metadata, timeout=seconds)
            return response
        except grpc.aio.AioRpcError as error:
            # gRPC gives this code to an oversized message too, which no wait will mend.
            if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" not in (
                error.details() or ""
            ):
                return HandleResponse(deferral=handler_pb2.Deferral(reason=f"capacity: {error.details()}"))
            return HandleResponse(
                failure=handler_pb2.Failure(message=f"{error.code().name}: {error.details()}")
            )

    async def abandon(self, task: Task) -> None:
        """Its server sees the call cancelled."""
        if self._lender:
            await self._lender.abandon(handle_request(task, []))

    async def aclose(self) -> None:
        await self._channel.close()


async def _follow_steps(call: Any, checkpoint: Mapping[str, Any], delivery: Delivery) -> HandleResponse:
    try:
        async for event in call:
            if event.HasField("answer"):
                answer: HandleResponse = event.answer
                return answer
            await delivery.save({**checkpoint, "current_step": event.step[:_STEP_CHARACTERS]})
    finally:
        call.cancel()
    return HandleResponse()
