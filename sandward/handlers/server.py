"""Serves a function as TaskHandlerService and SteppedHandlerService."""

import asyncio
import contextlib
import hmac
import sys
from collections.abc import AsyncIterator, Mapping
from typing import Any

from sandward.escalation.v1 import handler_pb2
from sandward.handlers.functions import CURRENT_STEP, FunctionAgent, HandlerFunction, HandlerObject
from sandward.wire.errors import Reason, Refusal
from sandward.wire.serving import Context, bearer_token, build_server


class _Servicer:
    def __init__(self, function: HandlerFunction | HandlerObject, token: str | None) -> None:
        self._agent = FunctionAgent(function)
        self._token = token

    async def Handle(
        self, request: handler_pb2.HandleRequest, context: Context
    ) -> handler_pb2.HandleResponse:
        self._check_token(context)
        return await self._agent.answer(request, _no_steps)

    async def HandleInSteps(self, request: handler_pb2.HandleRequest, context: Context) -> None:
        self._check_token(context)
        steps: asyncio.Queue[str | None] = asyncio.Queue()

        async def answer() -> handler_pb2.HandleResponse:
            try:
                return await self._agent.answer(request, lambda saved: steps.put(saved[CURRENT_STEP]))
            finally:
                steps.put_nowait(None)

        # Only this task writes: one that is cancelled in the middle would break the stream.
        async with asyncio.TaskGroup() as group:
            answering = group.create_task(answer())
            while (step := await steps.get()) is not None:
                await context.write(handler_pb2.HandleEvent(step=step))
        await context.write(handler_pb2.HandleEvent(answer=answering.result()))

    def _check_token(self, context: Context) -> None:
        if self._token is not None and not hmac.compare_digest(
            bearer_token(context).encode(), self._token.encode()
        ):
            raise Refusal(Reason.TOKEN_INVALID, "the token is not this handler's")


async def _no_steps(checkpoint: Mapping[str, Any]) -> None:
    """Its caller has not asked for them."""


@contextlib.asynccontextmanager
async def serving(
    function: HandlerFunction | HandlerObject, address: str, *, token: str | None = None
) -> AsyncIterator[int]:
    """Serve while the body runs, giving it the port. With `token`, only a caller who has it is served."""
    server = await build_server(
        dict.fromkeys(handler_pb2.DESCRIPTOR.services_by_name.values(), _Servicer(function, token))
    )
    try:
        port = server.add_insecure_port(address)
    except RuntimeError:
        raise OSError(f"can't bind {address}: it is in use, or is not this machine's HOST:PORT") from None
    await server.start()
    try:
        yield port
    finally:
        await server.stop(None)


def serve(function: HandlerFunction | HandlerObject, address: str, *, token: str | None = None) -> None:
    """Serve until interrupted."""

    async def forever() -> None:
        async with serving(function, address, token=token):
            print(f"The handler is serving on {address}", file=sys.stderr)
            await asyncio.Event().wait()

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(forever())
