"""The TaskStore port. A task is one JSON document, beside the columns that queries need."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic import TypeAdapter

from master_service.domain.tasks import Task, TaskState, Transition
from master_service.repository.database import Database
from master_service.repository.task_tables import task_counter, task_transitions, tasks
from master_service.usecase.escalation.ports import TaskPage

T = TypeVar("T")

_TASK = TypeAdapter(Task)
_BATCH = 64
_LOADED = (tasks.c.document, tasks.c.due_time)


def _task(row: Any) -> Task:
    task = _TASK.validate_python(row.document)
    task.due_time = row.due_time  # Renewing a claim changes only the column.
    return task


class _Page:
    def __init__(self, connection: sa.Connection) -> None:
        self._execute = connection.execute
        # This lock puts all writers in one line, so transitions are numbered in the order of their commits.
        self._number: int = self._execute(task_counter.select().with_for_update()).scalar_one()
        self.transitions: list[tuple[Task, Transition]] = []
        self.saved = False

    def get(self, task_id: str) -> Task | None:
        return next(iter(self._select(tasks.c.id == task_id)), None)

    def by_request(self, tenant: str, request_id: str) -> Task | None:
        return next(iter(self._select(tasks.c.tenant == tenant, tasks.c.request_id == request_id)), None)

    def save(self, task: Task) -> None:
        transitions, task.transitions, self.saved = task.transitions, [], True
        row = {name: getattr(task, name) for name in ("agent", "due_time", "claimed", "fence")}
        row |= {"state": task.state.name, "document": _TASK.dump_python(task, mode="json")}
        row["begun"] = task.progress is not None
        if task.agent and not task.claimed:
            row["turn"] = self._next_turn(task)
        if not self._execute(tasks.update().where(tasks.c.id == task.id), row).rowcount:
            fixed = {
                "id": task.id,
                "tenant": task.tenant,
                "chat_id": task.chat_id,
                "request_id": task.request_id or None,
            }
            self._execute(tasks.insert(), {"turn": 0, **row, **fixed})
        for transition in transitions:
            self._number += 1
            stored = {
                "number": self._number,
                "tenant": task.tenant,
                "task_id": task.id,
                "status": transition.status,
            }
            self._execute(task_transitions.insert(), stored)
            self.transitions.append((task, transition))
        if transitions:
            self._execute(task_counter.update(), {"last_number": self._number})

    def agents_due(self, now: float) -> list[str]:
        return list(
            self._execute(sa.select(tasks.c.agent).where(tasks.c.due_time <= now).distinct()).scalars()
        )

    def running(self, agent: str, now: float) -> int:
        query = sa.select(sa.func.count()).where(
            tasks.c.agent == agent, tasks.c.claimed == sa.true(), tasks.c.due_time > now
        )
        return self._execute(query).scalar_one()

    def begun(self, agent: str) -> int:
        query = sa.select(sa.func.count()).where(tasks.c.agent == agent, tasks.c.begun == sa.true())
        return self._execute(query).scalar_one()

    def due(self, agent: str, now: float, limit: int, only: str | None, *, fresh: int) -> list[Task]:
        query = sa.select(*_LOADED).where(tasks.c.agent == agent, tasks.c.due_time <= now)
        query = query.where(tasks.c.id == only) if only else query
        query = query if fresh > 0 else query.where(tasks.c.begun == sa.true())
        limit = min(limit, fresh) if fresh > 0 else limit
        order = (tasks.c.turn, tasks.c.position) if agent else (tasks.c.due_time,)
        return list(map(_task, self._execute(query.order_by(*order).limit(limit)))) if limit else []

    def extend(self, fences: Mapping[str, int], until: float) -> set[str]:
        if not fences:
            return set()
        update = tasks.update().where(
            tasks.c.id.in_(fences), sa.tuple_(tasks.c.id, tasks.c.fence).in_(fences.items())
        )
        return set(self._execute(update.values(due_time=until).returning(tasks.c.id)).scalars())

    def next_due(self, now: float) -> float | None:
        soonest: float | None = self._execute(
            sa.select(sa.func.min(tasks.c.due_time)).where(tasks.c.due_time > now)
        ).scalar()
        return soonest

    def earlier(self, task: Task, limit: int) -> list[Task]:
        if not task.chat_id:
            return []
        query = sa.select(*_LOADED).where(_same_chat(task), tasks.c.state == TaskState.COMPLETED.name)
        return list(map(_task, self._execute(query.order_by(tasks.c.position.desc()).limit(limit))))[::-1]

    def _next_turn(self, task: Task) -> int:
        """An agent's queue goes in rounds, with one task of each chat in a round."""
        queued = (tasks.c.agent == task.agent, tasks.c.id != task.id)
        current = sa.select(tasks.c.turn).where(*queued, ~tasks.c.claimed, tasks.c.due_time <= task.due_time)
        chats_last = sa.select(sa.func.max(tasks.c.turn)).where(*queued, _same_chat(task))
        both = sa.select(
            current.order_by(tasks.c.turn).limit(1).scalar_subquery(), chats_last.scalar_subquery()
        )
        return 1 + max(int(turn or 0) for turn in self._execute(both).one())

    def _select(self, *conditions: sa.ColumnElement[bool]) -> list[Task]:
        return list(map(_task, self._execute(sa.select(*_LOADED).where(*conditions))))


def _same_chat(task: Task) -> sa.ColumnElement[bool]:
    return sa.and_(tasks.c.tenant == task.tenant, tasks.c.chat_id == task.chat_id)


class SqlTaskStore:
    def __init__(self, database: Database, on_transition: Callable[[Task, Transition], None]) -> None:
        self._transact = database.transact
        self._on_transition = on_transition
        self._changed = asyncio.Event()

    async def write(self, change: Callable[[TaskPage], T]) -> T:
        def write(connection: sa.Connection) -> tuple[T, _Page]:
            page = _Page(connection)
            return change(page), page

        async def write_and_announce() -> T:
            result, page = await self._transact(write)
            for task, transition in page.transitions:
                self._on_transition(task, transition)
            if page.saved:
                self._changed.set()
                self._changed = asyncio.Event()
            return result

        # A commit goes through even if its caller is cancelled, so it must be logged then too.
        return await asyncio.shield(write_and_announce())

    def next_change(self) -> Callable[[], Awaitable[object]]:
        return self._changed.wait

    async def get(self, task_id: str) -> Task | None:
        query = sa.select(*_LOADED).where(tasks.c.id == task_id)
        row = await self._transact(lambda connection: connection.execute(query).first())
        return _task(row) if row else None

    async def page(
        self, tenant: str, states: Collection[TaskState], chat_id: str, *, after: int, size: int
    ) -> tuple[list[tuple[int, Task]], int]:
        query = sa.select(tasks.c.position, *_LOADED).where(
            tasks.c.tenant == tenant, tasks.c.position > after
        )
        query = query.where(tasks.c.state.in_([state.name for state in states])) if states else query
        query = query.where(tasks.c.chat_id == chat_id) if chat_id else query

        def page(connection: sa.Connection) -> tuple[list[tuple[int, Task]], int]:
            number = connection.execute(task_counter.select()).scalar_one()
            rows = connection.execute(query.order_by(tasks.c.position).limit(size))
            return [(row.position, _task(row)) for row in rows], number

        return await self._transact(page)

    async def transitions(self, tenant: str, task_id: str, after: int) -> list[tuple[int, str, Task]]:
        number = task_transitions.c.number
        query = sa.select(number, task_transitions.c.status, *_LOADED).join_from(task_transitions, tasks)
        query = query.where(task_transitions.c.tenant == tenant, number > after)
        query = query.where(task_transitions.c.task_id == task_id) if task_id else query
        rows = await self._transact(
            lambda connection: connection.execute(query.order_by(number).limit(_BATCH)).all()
        )
        return [(row.number, row.status, _task(row)) for row in rows]
