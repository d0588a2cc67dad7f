"""What callers and operators do with tasks."""

import asyncio
import copy
import hashlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from master_service.domain.conversation import File, Message, MessageKind
from master_service.domain.identity import Key, new_id
from master_service.domain.quotas import Quotas
from master_service.domain.tasks import (
    DELETED,
    LONE_CHAT_PREFIX,
    MAX_DATA_BYTES,
    AgentLimits,
    Chain,
    ChainEntry,
    Task,
    json_size,
    pool_of,
)
from master_service.domain.tickets import AuditEntry
from master_service.usecase.background import wait_at_most
from master_service.usecase.escalation.ports import TaskStore, TaskTransaction
from master_service.usecase.escalation.worker import POLL_SECONDS, Worker
from sandward.wire import fields
from sandward.wire.errors import Reason, Refusal, field_refusal

DEFAULT_CHAIN = "default"
MAX_ATTEMPTS = 20
_DELETED_AT_ONCE = 100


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
    requester: str = ""

    def digest(self) -> str:
        """Without the requester, so that it is what an earlier release stored for the same request."""
        content = {name: value for name, value in vars(self).items() if name != "requester"}
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Tasks:
    store: TaskStore
    chains: Mapping[str, Chain]
    limits: Mapping[str, AgentLimits]
    worker: Worker
    clock: Callable[[], float]
    # By tenant.
    quotas: Mapping[str, Quotas]
    own_chains: Mapping[str, Mapping[str, Chain]]
    # Removes the words of these tasks, and of a tenant's chat, from the log of transitions, if it has any.
    erase_logged: Callable[[Collection[str], tuple[str, str] | None], Awaitable[bool]]

    async def submit(
        self, caller: Key, request: Submission, task_id: str = "", *, trace_parent: str = ""
    ) -> Task:
        if request.input in (None, ""):
            raise field_refusal("input", "is required")
        fields.check_size("input", json_size(request.input), MAX_DATA_BYTES)
        if not 0 <= request.max_attempts <= MAX_ATTEMPTS:
            raise field_refusal("max_attempts", f"must be from 1 to {MAX_ATTEMPTS}")
        name, digest = request.chain or DEFAULT_CHAIN, request.digest()
        chains = {DEFAULT_CHAIN: Chain(), **self.chains, **self.own_chains.get(caller.tenant, {})}

        def submit(transaction: TaskTransaction) -> Task:
            if request.request_id and (earlier := transaction.by_request(caller.tenant, request.request_id)):
                if earlier.request_digest != digest or earlier.requester not in ("", request.requester):
                    raise field_refusal(
                        "request_id", f"was used for another task, {earlier.id}", Reason.REQUEST_ID_REUSED
                    )
                return earlier
            if name not in chains:
                raise field_refusal("chain", f"there is no chain {name!r}; use {', '.join(sorted(chains))}")
            if (quotas := self.quotas.get(caller.tenant, Quotas())).open_tasks is not None:
                quotas.admit_task(transaction.open_tasks(caller.tenant))
            entries = tuple(
                ChainEntry(
                    each,
                    request.max_attempts
                    or self.limits[pool_of(self.limits, caller.tenant, each)].max_attempts,
                )
                for each in chains[name].agents
            )
            now = self.clock()
            task = Task(task_id or _new_task_id(now), caller.tenant, request.input, name, entries, now, now)
            task.chat_id, task.agent_id, task.profile = request.chat_id, request.agent_id, request.profile
            task.request_id, task.request_digest, task.trace_parent = request.request_id, digest, trace_parent
            task.human_timeout = request.human_timeout or chains[name].human_timeout
            task.requester = request.requester
            task.begin(now)
            transaction.save(task)
            return task

        return await self.store.write(submit)

    async def get(self, caller: Key, task_id: str) -> Task:
        return _callers_own(await self.store.get(task_id), caller, task_id)

    async def watch(
        self, caller: Key, task_id: str, after: int, *, steps: bool = False
    ) -> AsyncIterator[list[tuple[int, str, Task]]]:
        if task_id:
            await self.get(caller, task_id)
        if after:
            fields.check_cursor(after, (await self.store.page(caller.tenant, (), "", after=0, size=0))[1])
        while True:
            changed = self.store.next_change()
            if found := await self.store.transitions(caller.tenant, task_id, after, steps=steps):
                after = found[-1][0]
                yield found
                if task_id and found[-1][1] == DELETED:
                    raise Refusal(Reason.TASK_NOT_FOUND, f"task {task_id} was deleted")
            else:
                await wait_at_most(POLL_SECONDS, changed())  # Another worker's show only by looking.

    async def say(self, caller: Key, task_id: str, message: Message) -> Task:
        if not (message.text.strip() or message.file_ids):
            raise field_refusal("text", "is required")
        deed = "task_replied" if message.kind == MessageKind.REPLY else ""
        return await self._change(
            caller, task_id, lambda task, now: task.say(message, now), deed, message.on_behalf_of
        )

    async def hand_back(self, caller: Key, task_id: str, message: Message, agent: str = "") -> Task:
        return await self._change(
            caller,
            task_id,
            lambda task, now: task.hand_back(message, now, agent),
            "task_handed_back",
            message.on_behalf_of,
        )

    async def add_file(self, caller: Key, task_id: str, name: str, data: bytes) -> File:
        file = await asyncio.to_thread(File.of, name, data)

        def add(transaction: TaskTransaction) -> None:
            if (task := _callers_own(transaction.get(task_id), caller, task_id)).add_file(file):
                transaction.save(task)
                transaction.save_file(task_id, file.id, data)

        await self.store.write(add)
        return file

    async def read_file(self, caller: Key, task_id: str, file_id: str) -> AsyncIterator[bytes]:
        missing = Refusal(Reason.FILE_NOT_FOUND, f"task {task_id} has no file {file_id!r}")
        sizes = {each.id: each.size for each in (await self.get(caller, task_id)).files}
        if (left := sizes.get(file_id)) is None:
            raise missing
        part = 0
        while left > 0:
            if (data := await self.store.file_part(task_id, file_id, part)) is None:
                raise missing  # The task was deleted meanwhile.
            yield data
            left, part = left - len(data), part + 1

    async def claim(self, caller: Key, task_id: str, *, take_over: bool, on_behalf_of: str = "") -> Task:
        def claim(task: Task, now: float) -> None:
            task.claim_for_operator(caller.name, now, take_over=take_over, on_behalf_of=on_behalf_of)

        return await self._change(caller, task_id, claim, "task_claimed", on_behalf_of)

    async def release(self, caller: Key, task_id: str, on_behalf_of: str = "") -> Task:
        return await self._change(
            caller,
            task_id,
            lambda task, now: task.release_from_operator(caller.name, now, on_behalf_of),
            "task_released",
            on_behalf_of,
        )

    async def resolve_or_fail(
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
            caller,
            task_id,
            lambda task, now: task.resolve_or_fail(caller.name, now, result, reason, on_behalf_of),
            "task_failed" if result is None else "task_resolved",
            on_behalf_of,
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

    async def delete(self, caller: Key, task_id: str) -> None:
        def delete(transaction: TaskTransaction) -> Task:
            task, now = _callers_own(transaction.get(task_id), caller, task_id), self.clock()
            transaction.audit(task.tenant, _audit_entry("task_deleted", task, now, caller, ""))
            transaction.delete(task.tenant, task.chat_id, [task_id], now)
            return task

        task = await self.store.write(delete)
        if task.progress:
            await self.worker.abandon(task)
        await self.erase_logged([task_id], None)

    async def erase_chat(self, tenant: str, chat_id: str) -> list[str]:
        """Delete all its tasks. Gives the ids of all that were ever deleted from it, so a repeat loses none.

        A worker in another process drops its attempt when it next renews its claims, within a second.
        """

        def delete_some(transaction: TaskTransaction) -> list[str]:
            if task_ids := transaction.ids_in_chat(tenant, chat_id, _DELETED_AT_ONCE):
                transaction.delete(tenant, chat_id, task_ids, self.clock())
            elif chat_id.startswith(LONE_CHAT_PREFIX):
                lone = transaction.get(chat_id.removeprefix(LONE_CHAT_PREFIX))
                if lone and (lone.tenant, lone.chat_id) == (tenant, ""):
                    transaction.delete(tenant, chat_id, task_ids := [lone.id], self.clock())
            return task_ids

        while some := await self.store.write(delete_some):
            for task_id in some:
                self.worker.interrupt(task_id)
        deleted = await self.store.write(lambda transaction: transaction.deleted_from_chat(tenant, chat_id))
        await self.erase_logged(deleted, (tenant, chat_id))
        return deleted

    async def _change(
        self,
        caller: Key,
        task_id: str,
        change: Callable[[Task, float], None],
        deed: str = "",
        on_behalf_of: str = "",
    ) -> Task:
        """`deed` is the kind of the audit record, for what an operator does. A repeat leaves none."""

        def apply(transaction: TaskTransaction) -> Task:
            task, now = _callers_own(transaction.get(task_id), caller, task_id), self.clock()
            change(task, now)
            if deed and task.transitions:
                transaction.audit(task.tenant, _audit_entry(deed, task, now, caller, on_behalf_of))
            transaction.save(task)
            return task

        return await self.store.write(apply)


def _audit_entry(kind: str, task: Task, now: float, caller: Key, on_behalf_of: str) -> AuditEntry:
    """It names people, and holds none of their words."""
    details = {
        "task_id": task.id,
        "requester": task.requester,
        "decider": caller.name,
        "on_behalf_of": on_behalf_of,
    }
    return AuditEntry(
        now, kind, task.own_chat_id, "", details={name: value for name, value in details.items() if value}
    )


def _new_task_id(now: float) -> str:
    """Ids that begin with the time lie together in an index, so a large table costs no more to add to."""
    return f"{int(now) % 2**32:08x}{new_id()[:12]}"


def _callers_own(task: Task | None, caller: Key, task_id: str) -> Task:
    if task is None or task.tenant != caller.tenant:
        raise Refusal(Reason.TASK_NOT_FOUND, f"there is no task {task_id!r}")
    return task
