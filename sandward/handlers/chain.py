"""A chain with no server."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sandward.client.errors import error_of
from sandward.handlers.functions import FunctionAgent, HandlerFunction, HandlerObject, Task
from sandward.wire.errors import Refusal
from sandward.wire.json_values import from_message, to_struct, to_value

if TYPE_CHECKING:
    from master_service.adapter.escalation.embedded import EmbeddedEngine


class FallbackChain:
    """Runs agents in turn on the escalation service's own engine, keeping its state in a SQLite file.

    An agent is a function, or an object with a `name` and a `run`. Give a dict to choose other names.
    Times are in seconds.
    """

    def __init__(
        self,
        agents: Sequence[HandlerFunction | HandlerObject] | Mapping[str, HandlerFunction | HandlerObject],
        path: str | Path = "sandward-tasks.db",
        *,
        max_attempts: int = 3,
        timeout: float = 600,
        backoff: float = 1,
        concurrency: int = 8,
        log_file: str | Path | None = None,
    ) -> None:
        named = agents if isinstance(agents, Mapping) else {_name_of(each): each for each in agents}
        if not all(name and isinstance(name, str) for name in named):
            raise ValueError("each agent's name must be text, and not empty")
        if len(named) != len(agents):
            raise ValueError("the agents' names must differ: give a dict of names and functions")
        if min(max_attempts, concurrency) < 1 or timeout <= 0:
            raise ValueError("max_attempts, concurrency and timeout must be above zero")
        self._agents = {name: FunctionAgent(function) for name, function in named.items()}
        self._path, self._log_file = Path(path), Path(log_file) if log_file else None
        self._limits = {
            "max_attempts": max_attempts,
            "timeout": timeout,
            "backoff": backoff,
            "concurrency": concurrency,
        }

    async def run(self, input: Any, *, task_id: str = "", chat_id: str = "") -> Task:
        """Returns when it is COMPLETED or HUMAN_WORKING. A repeated `task_id` goes on with that task."""
        async with self._engine() as engine:
            task_id = await engine.submit(from_message(to_value(input)), task_id, chat_id)
            return Task.from_message(await engine.finish(task_id, recover=False))

    async def recover(self, task_id: str) -> Task:
        """After a crash: go on at once, with the agent that had the task."""
        async with self._engine() as engine:
            return Task.from_message(await engine.finish(task_id, recover=True))

    async def unfinished(self) -> list[Task]:
        async with self._engine() as engine:
            return list(map(Task.from_message, await engine.unfinished()))

    async def resolve(self, task_id: str, result: Mapping[str, Any]) -> Task:
        async with self._engine() as engine:
            return Task.from_message(
                await engine.resolve_or_fail(task_id, from_message(to_struct(result)), "")
            )

    async def fail(self, task_id: str, reason: str) -> Task:
        async with self._engine() as engine:
            return Task.from_message(await engine.resolve_or_fail(task_id, None, reason))

    @contextlib.asynccontextmanager
    async def _engine(self) -> AsyncIterator["EmbeddedEngine"]:
        from master_service.adapter.escalation.embedded import embedded_engine

        try:
            async with embedded_engine(self._path, self._agents, self._limits, self._log_file) as engine:
                yield engine
        except Refusal as refusal:
            raise error_of(refusal) from None


def _name_of(agent: HandlerFunction | HandlerObject) -> str:
    name: str = getattr(agent, "__name__" if callable(agent) else "name", type(agent).__name__)
    return name
