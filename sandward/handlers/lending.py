"""For an outside agent with `lease: true`: a lease on the chat's sandbox comes with each delivery.

It is the attempt's own lease, beside the one that keeps the chat's sandbox. It is renewed while the call
runs, and stays through a deferral, so that a held action can wait. It is revoked when the attempt ends.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from sandward.client import AsyncClient, AsyncSandbox, NotFoundError
from sandward.escalation.v1.handler_pb2 import Deferral, Failure, HandleRequest, HandleResponse
from sandward.handlers.functions import AgentError, Defer, Task
from sandward.handlers.sandboxed import BuiltInAgent, chat_of


class LeaseLender(BuiltInAgent):
    async def lend(
        self, request: HandleRequest, call: Callable[[HandleRequest], Awaitable[HandleResponse]]
    ) -> HandleResponse:
        task, response = Task.from_request(request), None
        try:
            async with self.sandbox(task), self._own_lease(task, request) as lent:
                request.sandbox.CopyFrom(lent.info)
                request.lease.CopyFrom(lent.lease)
                if (response := await call(request)).HasField("deferral"):
                    raise Defer(response.deferral.reason)  # Which keeps both leases.
                return response
        except Defer as wait:
            return HandleResponse(deferral=Deferral(reason=str(wait))) if response is None else response
        except AgentError as error:
            return HandleResponse(failure=Failure(message=str(error)))

    async def abandon(self, request: HandleRequest) -> None:
        task = Task.from_request(request)
        async with self.client(task) as client:
            with contextlib.suppress(NotFoundError):
                async with await _connect(client, task, request) as lent:
                    for action in await lent.list_actions(live_only=True):
                        if action.lease_id == lent.lease.lease_id:
                            await (await lent.attach(action.action_id, snapshot=True)).kill()

    @contextlib.asynccontextmanager
    async def _own_lease(self, task: Task, request: HandleRequest) -> AsyncIterator[AsyncSandbox]:
        async with self.client(task) as client, await _connect(client, task, request) as lent:
            await lent.renew()
            try:
                yield lent
            except (Defer, asyncio.CancelledError):
                await client.close()  # So the lease is not revoked, and the next delivery finds it.
                raise


async def _connect(client: AsyncClient, task: Task, request: HandleRequest) -> AsyncSandbox:
    return await client.connect(
        chat_of(task), request_id=f"{task.idempotency_key}/lent", requester=request.task.requester
    )
