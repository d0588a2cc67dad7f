"""Lets an operator read the sandbox of a task that is with a person."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from master_service.domain.identity import Key
from master_service.domain.sandbox import Scope
from master_service.domain.tasks import Task
from master_service.usecase.checkpoints import Checkpoints
from master_service.usecase.leases import Grant
from master_service.usecase.sandboxes import Sandboxes, SandboxRequest
from sandward.wire.errors import Reason, Refusal

_LEASE_SECONDS = 600


@dataclass(frozen=True)
class Inspection:
    get_task: Callable[[Key, str], Awaitable[Task]]
    sandboxes: Sandboxes
    checkpoints: Checkpoints

    async def inspect(self, caller: Key, task_id: str, on_behalf_of: str) -> Grant:
        task = await self.get_task(caller, task_id)
        task.require_person()
        chat_id = task.own_chat_id
        latest = await self.sandboxes.store.latest(caller.tenant, chat_id)
        if not (latest and (latest.live or await self.checkpoints.chats.get(caller.tenant, chat_id))):
            raise Refusal(
                Reason.SANDBOX_NOT_FOUND, f"no sandbox has worked on task {task_id}, or its files are gone"
            )
        if not latest.live:
            # A task can wait for days. The plan is admitted afresh, as the config may have changed.
            plan = latest.plan
            again = SandboxRequest(
                chat_id,
                latest.agent_id,
                plan.workspace,
                plan.policy,
                _LEASE_SECONDS,
                labels=latest.labels,
                env=plan.env or {},
            )
            await self.sandboxes.create(caller, again)
        elif not latest.is_up:
            await self.sandboxes.start(caller, chat_id)
        grant = await self.sandboxes.leases.create(caller, chat_id, [Scope.READ], _LEASE_SECONDS, "")
        facts = {"task_id": task_id, "requester": task.requester, "on_behalf_of": on_behalf_of}
        await self.checkpoints.audit(caller, chat_id, "task_inspected", decider=caller.name, **facts)
        return grant
