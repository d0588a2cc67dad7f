"""The engine on a SQLite file, with no server: what `FallbackChain` runs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from master_service.adapter.escalation.engine import build_engine
from master_service.adapter.escalation.handlers import LocalCode, LocalHandler
from master_service.adapter.escalation.messages import task_message
from master_service.domain.identity import DEFAULT_TENANT, Key, new_id
from master_service.domain.roles import Role
from master_service.domain.tasks import AgentLimits, Chain, TaskState
from master_service.repository.database import Database
from master_service.usecase.escalation.tasks import DEFAULT_CHAIN, Submission, Tasks
from sandward.escalation.v1.task_pb2 import Task

_OWNER = Key("", "owner", DEFAULT_TENANT, frozenset(Role), "", 0)
_CLAIM_SECONDS = 30


@dataclass(frozen=True)
class EmbeddedEngine:
    _tasks: Tasks

    async def submit(self, input: Any, task_id: str, chat_id: str) -> str:
        task_id = task_id or new_id()
        return (await self._tasks.submit(_OWNER, Submission(input, chat_id, request_id=task_id), task_id)).id

    async def finish(self, task_id: str, *, recover: bool) -> Task:
        """Work on it until no agent has it."""
        if recover:
            await self._tasks.recover(_OWNER, task_id)
        try:
            async with asyncio.TaskGroup() as group:
                worker = group.create_task(self._tasks.worker.run(only=task_id))
                async for transitions in self._tasks.watch(_OWNER, task_id, 0):
                    task = transitions[-1][2]
                    if task.state != TaskState.AGENT_WORKING:
                        break
                worker.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None  # Its caller catches a Refusal, not a group.
        return task_message(task)

    async def resolve_or_fail(self, task_id: str, result: Mapping[str, Any] | None, reason: str) -> Task:
        return task_message(await self._tasks.resolve_or_fail(_OWNER, task_id, result, reason))

    async def unfinished(self) -> list[Task]:
        open_states = (TaskState.AGENT_WORKING, TaskState.HUMAN_WORKING)
        found, _ = await self._tasks.store.page(DEFAULT_TENANT, open_states, "", after=0, size=2**31 - 1)
        return [task_message(task) for _, task in found]


@contextlib.asynccontextmanager
async def embedded_engine(
    path: Path, agents: Mapping[str, LocalCode], limits: Mapping[str, Any], log_file: Path | None
) -> AsyncIterator[EmbeddedEngine]:
    with contextlib.closing(Database(path)) as database:
        await database.open()
        handlers = {name: (LocalHandler(code), AgentLimits(**limits)) for name, code in agents.items()}
        yield EmbeddedEngine(
            build_engine(database, {DEFAULT_CHAIN: Chain(tuple(agents))}, handlers, _CLAIM_SECONDS, log_file)
        )
