"""What the built-in agents share: the task's sandbox, with service rights in the task's tenant."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from sandward.agent.v1.action_pb2 import Action, Result
from sandward.client import (
    AsyncClient,
    AsyncSandbox,
    NotFoundError,
    ResourceExhaustedError,
    SandwardError,
    UnavailableError,
)
from sandward.escalation.v1.handler_pb2 import HandleRequest
from sandward.handlers.functions import Agent, AgentError, Defer, Task
from sandward.master.v1.sandbox_pb2 import Sandbox
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.errors import Reason


def defer_if_held(action: Action) -> None:
    if action.state == Action.STATE_PENDING_APPROVAL:
        raise Defer(f"approval of ticket {action.ticket_id}")


class BuiltInAgent(Agent):
    """Each of its actions has a request_id that begins with the attempt's key, so none runs twice."""

    def __init__(self, master: str, key_of: Callable[[str], str]) -> None:
        self._master = master
        self._key_of = key_of

    @contextlib.asynccontextmanager
    async def client(self, task: Task) -> AsyncIterator[AsyncClient]:
        """An outage or an unfinished erasure defers the attempt, which then holds no worker."""
        try:
            async with AsyncClient(self._master, self._key_of(task.tenant), reconnect_timeout=0) as client:
                yield client
        except (UnavailableError, ResourceExhaustedError) as error:
            raise Defer(f"the sandbox: {error}") from None
        except SandwardError as error:
            outcome = Defer if error.reason == Reason.CHAT_BEING_ERASED.name else AgentError
            raise outcome(f"the sandbox: {error}") from None

    @contextlib.asynccontextmanager
    async def sandbox(self, task: Task) -> AsyncIterator[AsyncSandbox]:
        wanted = (chat_of(task), task.agent_id, task.profile, task.idempotency_key, task.requester)
        async with self.client(task) as client, await lease_for_task(client, *wanted) as sandbox:
            await sandbox.renew()
            keep = bool(task.chat_id)
            try:
                await _bring_files(client, sandbox, task)
                yield sandbox
            except (Defer, UnavailableError, ResourceExhaustedError, asyncio.CancelledError):
                keep = True
                raise
            finally:
                if keep:
                    # With its client closed, the lease is not revoked, and the next delivery finds it.
                    await client.close()

    async def abandon(self, request: HandleRequest) -> None:
        task = Task.from_request(request)
        with contextlib.suppress(NotFoundError):
            async with (
                AsyncClient(self._master, self._key_of(task.tenant), reconnect_timeout=0) as client,
                await client.connect(chat_of(task)) as sandbox,
            ):
                for action in await sandbox.list_actions(live_only=True):
                    if action.request_id.startswith(f"{task.idempotency_key}/"):
                        await (await sandbox.attach(action.action_id, snapshot=True)).kill()


def chat_of(task: Task) -> str:
    return task.chat_id or f"task-{task.id}"


async def lease_for_task(
    client: AsyncClient, chat_id: str, agent_id: str, profile: str, request_id: str, requester: str = ""
) -> AsyncSandbox:
    """The chat's own sandbox if it has one that fits the task, whatever its workspace."""
    with contextlib.suppress(NotFoundError):
        live = await client.get(chat_id)
        fits = agent_id in ("", live.agent_id) and profile in ("", live.policy.profile)
        if fits and live.state != Sandbox.STATE_FAILED:
            if live.state != Sandbox.STATE_RUNNING:
                await client.start(chat_id)
            return await client.connect(chat_id, request_id=request_id, requester=requester)
    return await client.create(
        chat_id,
        agent_id=agent_id,
        policy=Policy(profile=profile),
        request_id=request_id,
        requester=requester,
    )


async def _bring_files(client: AsyncClient, sandbox: AsyncSandbox, task: Task) -> None:
    """Those of its conversation with a person.

    One that is there stays, as an agent may have worked on it. One that an earlier delivery of this attempt
    brought, under the same lease, stays gone: the agent has moved or deleted it.
    """
    for path, file_id in (each for message in task.messages for each in message.files.items()):
        try:
            await sandbox.files.lstat(path)
        except NotFoundError:
            brought = (sandbox.lease.lease_id, f"write {path}", Result.OUTCOME_EXITED)
            actions = await sandbox.list_actions()
            if brought in ((each.lease_id, each.summary, each.result.outcome) for each in actions):
                continue
            content = b"".join([part async for part in client.read_task_file(task.id, file_id)])
            await sandbox.files.write(path, content, callers_file=True)


async def find_action(sandbox: AsyncSandbox, request_id: str) -> Action | None:
    return next((each for each in await sandbox.list_actions() if each.request_id == request_id), None)
