"""What callers and operators do with tasks."""

import copy
import hashlib
import json
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from master_service.domain.identity import Key, new_id
from master_service.domain.quotas import Quotas
from master_service.domain.tasks import MAX_DATA_BYTES, AgentLimits, Chain, Stage, Task, json_size
from master_service.usecase.background import wait_at_most
from master_service.usecase.escalation.ports import TaskPage, TaskStore
from master_service.usecase.escalation.worker import POLL_SECONDS, Worker
from sandward.wire import fields
from sandward.wire.errors import Reason, Refusal, field_refusal

DEFAULT_CHAIN = "default"
MAX_ATTEMPTS = 20


@dataclass(frozen=True)
class Submission:
    input: Any
    chat_id: str = ""
    agent_id: str = ""
    profile: str = ""
    chain: str = ""
    max_attempts: int = 0
    human_timeout: float | None = None
    request_id: str = ""


@dataclass(frozen=True)
class Tasks:
    store: TaskStore
    chains: Mapping[str, Chain]
    limits: Mapping[str, AgentLimits]
    worker: Worker
    clock: Callable[[], float]
    # By tenant.
    quotas: Mapping[str, Quotas]

    async def submit(
        self, caller: Key, request: Submission, task_id: str = "", *, trace_parent: str = ""
    ) -> Task:
        if request.input in (None, ""):
            raise field_refusal("input", "is required")
        fields.check_size("input", json_size(request.input), MAX_DATA_BYTES)
        if not 0 <= request.max_attempts <= MAX_ATTEMPTS:
            raise field_refusal("max_attempts", f"must be from 1 to {MAX_ATTEMPTS}")
        name, chains = request.chain or DEFAULT_CHAIN, {DEFAULT_CHAIN: Chain(), **self.chains}
        digest = hashlib.sha256(json.dumps(asdict(request), sort_keys=True).encode()).hexdigest()

        def submit(page: TaskPage) -> Task:
            if request.request_id and (earlier := page.by_request(caller.tenant, request.request_id)):
                if earlier.request_digest != digest:
                    raise field_refusal(
                        "request_id", f"was used for another task, {earlier.id}", Reason.REQUEST_ID_REUSED
                    )
                return earlier
            if name not in chains:
                raise field_refusal("chain", f"there is no chain {name!r}; use {', '.join(sorted(chains))}")
            if (quotas := self.quotas.get(caller.tenant, Quotas())).open_tasks is not None:
                quotas.admit_task(page.open_tasks(caller.tenant))
            stages = tuple(
                Stage(each, request.max_attempts or self.limits[each].max_attempts)
                for each in chains[name].agents
            )
            now = self.clock()
            task = Task(task_id or _new_task_id(now), caller.tenant, request.input, name, stages, now, now)
            task.chat_id, task.agent_id, task.profile = request.chat_id, request.agent_id, request.profile
            task.request_id, task.request_digest, task.trace_parent = request.request_id, digest, trace_parent
            task.human_timeout = request.human_timeout or chains[name].human_timeout
            task.begin(now)
            page.save(task)
            return task

        return await self.store.write(submit)

    async def get(self, caller: Key, task_id: str) -> Task:
        return _callers_own(await self.store.get(task_id), caller, task_id)

    async def watch(
        self, caller: Key, task_id: str, after: int
    ) -> AsyncIterator[list[tuple[int, str, Task]]]:
        if task_id:
            await self.get(caller, task_id)
        if after:
            fields.check_cursor(after, (await self.store.page(caller.tenant, (), "", after=0, size=0))[1])
        while True:
            changed = self.store.next_change()
            if found := await self.store.transitions(caller.tenant, task_id, after):
                after = found[-1][0]
                yield found
            else:
                await wait_at_most(POLL_SECONDS, changed())  # Another worker's show only by looking.

    async def follow_up(self, caller: Key, task_id: str, text: str, request_id: str) -> Task:
        if not text.strip():
            raise field_refusal("text", "is required")
        return await self._change(caller, task_id, lambda task, now: task.follow_up(text, now, request_id))

    async def claim(self, caller: Key, task_id: str, *, take_over: bool) -> Task:
        return await self._change(
            caller, task_id, lambda task, now: task.take(caller.name, now, take_over=take_over)
        )

    async def conclude(
        self,
        caller: Key,
        task_id: str,
        result: Mapping[str, Any] | None,
        reason: str = "",
        on_behalf_of: str = "",
    ) -> Task:
        if result is None and not reason.strip():
            raise field_refusal("reason", "is required")
        if result is not None and not any(str(value).strip() for value in result.values()):
            raise field_refusal("result", "is empty")
        fields.check_size("result", json_size(result), MAX_DATA_BYTES)
        return await self._change(
            caller, task_id, lambda task, now: task.conclude(caller.name, now, result, reason, on_behalf_of)
        )

    async def cancel(self, caller: Key, task_id: str, reason: str) -> Task:
        interrupted = []

        def cancel(task: Task, now: float) -> None:
            interrupted.extend([copy.copy(task)] if task.progress else [])
            task.cancel(now, ": ".join(filter(None, (f"cancelled by {caller.name}", reason))))

        task = await self._change(caller, task_id, cancel)
        for each in interrupted:
            await self.worker.abandon(each)
        return task

    async def recover(self, caller: Key, task_id: str) -> Task:
        return await self._change(caller, task_id, Task.recover)

    async def _change(self, caller: Key, task_id: str, change: Callable[[Task, float], None]) -> Task:
        def apply(page: TaskPage) -> Task:
            task = _callers_own(page.get(task_id), caller, task_id)
            change(task, self.clock())
            page.save(task)
            return task

        return await self.store.write(apply)


def _new_task_id(now: float) -> str:
    """Ids that begin with the time lie together in an index, so a large table costs no more to add to."""
    return f"{int(now) % 2**32:08x}{new_id()[:12]}"


def _callers_own(task: Task | None, caller: Key, task_id: str) -> Task:
    if task is None or task.tenant != caller.tenant:
        raise Refusal(Reason.TASK_NOT_FOUND, f"there is no task {task_id!r}")
    return task
