"""The TaskStore port. A task is one JSON document, beside the columns that queries need."""

import asyncio
import functools
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic import TypeAdapter

from master_service.domain.tasks import (
    DELETED,
    TRANSITIONS,
    EarlierTask,
    Task,
    TaskState,
    Transition,
    TransitionKind,
)
from master_service.domain.tickets import AuditEntry
from master_service.repository.database import Database, page_of
from master_service.repository.ledger import append_record
from master_service.repository.prepared import Prepared
from master_service.repository.tables import chat_settings
from master_service.repository.task_tables import (
    QUEUED,
    task_counter,
    task_deletions,
    task_files,
    task_transitions,
    tasks,
)
from master_service.usecase.escalation.ports import TaskTransaction

T = TypeVar("T")

_TASK, _EARLIER_TASK = TypeAdapter(Task), TypeAdapter(EarlierTask)
_BATCH = 64
_FILE_PART_BYTES = 2**20
_LOADED = (tasks.c.document, tasks.c.due_time)

# Making a statement costs more than running it, so each is made once.
_NOW, _LIMIT = sa.bindparam("now", type_=sa.Double), sa.bindparam("most", type_=sa.Integer)
_THIS = tasks.c.id == sa.bindparam("task")
_OF_AGENT = sa.and_(tasks.c.agent == sa.bindparam("name"), QUEUED)
_OF_TENANT = tasks.c.tenant == sa.bindparam("owner")
_OF_CHAT = sa.and_(_OF_TENANT, tasks.c.chat_id == sa.bindparam("chat"))
_LOCK = Prepared(task_counter.select().with_for_update())
_LAST_NUMBER = sa.select(task_counter.c.last_number)
_GET = Prepared(sa.select(*_LOADED).where(_THIS))
_BY_REQUEST = Prepared(sa.select(*_LOADED).where(_OF_TENANT, tasks.c.request_id == sa.bindparam("request")))
_UPDATE, _INSERT = Prepared(tasks.update().where(_THIS)), Prepared(tasks.insert())
_INSERT_TRANSITION, _COUNT = Prepared(task_transitions.insert()), Prepared(task_counter.update())
_QUEUES_DUE = Prepared(sa.select(tasks.c.agent, tasks.c.tenant).where(tasks.c.due_time <= _NOW).distinct())
_RUNNING = Prepared(
    sa.select(tasks.c.tenant).where(_OF_AGENT, tasks.c.claimed == sa.true(), tasks.c.due_time > _NOW)
)
_BEGUN = Prepared(sa.select(sa.func.count()).where(_OF_AGENT, _OF_TENANT, tasks.c.begun == sa.true()))
_OPEN = sa.select(sa.func.count()).where(
    _OF_TENANT, tasks.c.state.in_([each.name for each in TaskState if TRANSITIONS[each]])
)
_NEXT_DUE = Prepared(sa.select(sa.func.min(tasks.c.due_time)).where(tasks.c.due_time > _NOW))
_RESET_TIME = sa.select(chat_settings.c.reset_time).where(
    chat_settings.c.tenant == sa.bindparam("owner"), chat_settings.c.chat_id == sa.bindparam("chat")
)
_EARLIER = Prepared(
    sa.select(tasks.c.document)
    .where(_OF_CHAT, tasks.c.state == TaskState.COMPLETED.name)
    .where(tasks.c.create_time > sa.func.coalesce(_RESET_TIME.scalar_subquery(), -1))
    .order_by(tasks.c.position.desc())
    .limit(_LIMIT)
)
_TURNS = Prepared(
    sa.select(
        sa.select(tasks.c.turn)
        # With NOT, SQLite would go by the index of claims, and sort every tenant's queue.
        .where(_OF_AGENT, _OF_TENANT, ~_THIS, tasks.c.claimed.is_not(True), tasks.c.due_time <= _NOW)
        .order_by(tasks.c.turn)
        .limit(1)
        .scalar_subquery(),
        sa.select(sa.func.max(tasks.c.turn)).where(_OF_AGENT, ~_THIS, _OF_CHAT).scalar_subquery(),
    )
)


@functools.cache
def _due_query(only_one: bool, only_begun: bool) -> Prepared:
    query = sa.select(*_LOADED).where(_OF_AGENT, _OF_TENANT, tasks.c.due_time <= _NOW, *[_THIS] * only_one)
    query = query.where(tasks.c.begun == sa.true()) if only_begun else query
    return Prepared(query.order_by(tasks.c.turn, tasks.c.position).limit(_LIMIT))


@functools.cache
def _overdue_query(only_one: bool) -> Prepared:
    query = sa.select(*_LOADED).where(tasks.c.agent == "", tasks.c.due_time <= _NOW, *[_THIS] * only_one)
    return Prepared(query.order_by(tasks.c.due_time).limit(_LIMIT))


@functools.cache
def _events_query(only_one: bool, steps: bool) -> Prepared:
    """Transitions and deletions in one statement, or a commit between two could hide an earlier number."""

    def wanted(table: sa.Table) -> list[sa.ColumnElement[bool]]:
        later = [table.c.tenant == sa.bindparam("owner"), table.c.number > sa.bindparam("after")]
        return later + [table.c.task_id == sa.bindparam("task")] * only_one

    moves, gone = task_transitions.c, task_deletions.c
    kept = sa.select(moves.number, moves.task_id, moves.status, tasks.c.chat_id, *_LOADED)
    kept = kept.join_from(task_transitions, tasks).where(
        *wanted(task_transitions), *[~moves.is_step] * (not steps)
    )
    deleted = sa.select(
        gone.number, gone.task_id, sa.literal(DELETED), gone.chat_id, sa.literal(""), gone.time
    )
    firsts = (
        sa.select(each.order_by("number").limit(_BATCH).subquery())
        for each in (kept, deleted.where(*wanted(task_deletions)))
    )
    return Prepared(sa.union_all(*firsts).order_by("number").limit(_BATCH))


def _deleted_task(tenant: str, row: Any) -> Task:
    task = Task(row.task_id, tenant, None, "", (), row.due_time, row.due_time, row.chat_id)
    task.state, task.reason = TaskState.CANCELLED, "it was deleted"
    return task


def _task(row: Any) -> Task:
    task = _TASK.validate_json(row.document)
    task.due_time = row.due_time  # Renewing a claim changes only the column.
    return task


class _Transaction:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection, self._execute = connection, connection.execute
        # This lock puts all writers in one line, so transitions are numbered in the order of their commits.
        [self._counter] = _LOCK.run(connection)
        self._last_served: dict[str, str] = dict(self._counter.last_served or {})
        # Each task that was read or saved, with the state that its row has.
        self._stored: dict[str, TaskState] = {}
        self._last_number: int = self._counter.last_number
        self.transitions: list[tuple[Task, Transition]] = []
        self.saved = False

    def get(self, task_id: str) -> Task | None:
        return next(iter(self._select(_GET, task=task_id)), None)

    def by_request(self, tenant: str, request_id: str) -> Task | None:
        return next(iter(self._select(_BY_REQUEST, owner=tenant, request=request_id)), None)

    def save(self, task: Task) -> None:
        self.transitions += [(task, each) for each in task.transitions]
        task.transitions, self.saved = [], True
        row = {name: getattr(task, name) for name in ("agent", "due_time", "claimed", "fence")}
        row |= {"begun": task.progress is not None, "document": _TASK.dump_json(task).decode()}
        # SQLite writes each index of a column that is set, even to the value that it had.
        if self._stored.get(task.id) != task.state:
            row["state"] = task.state.name
            row["end_time"] = None if TRANSITIONS[task.state] else task.update_time
        if task.agent and not task.claimed:
            row["turn"] = self._next_turn(task)
        if task.id in self._stored:
            _UPDATE.run(self._connection, **row, task=task.id)
        else:
            fixed = {
                "id": task.id,
                "tenant": task.tenant,
                "chat_id": task.chat_id,
                "request_id": task.request_id or None,
                "create_time": task.create_time,
            }
            _INSERT.run(self._connection, **{"turn": 0, **row, **fixed})
        self._stored[task.id] = task.state

    def save_file(self, task_id: str, file_id: str, data: bytes) -> None:
        for part, start in enumerate(range(0, len(data), _FILE_PART_BYTES)):
            row = {"task_id": task_id, "file_id": file_id, "part": part}
            self._execute(task_files.insert(), {**row, "data": data[start : start + _FILE_PART_BYTES]})

    def audit(self, tenant: str, entry: AuditEntry) -> None:
        append_record(self._connection, tenant, entry)

    def delete(self, tenant: str, chat_id: str, task_ids: Collection[str], now: float) -> None:
        # Locked before what refers to them, as retention does it, or the two could deadlock.
        self._execute(sa.select(tasks.c.id).where(tasks.c.id.in_(task_ids)).with_for_update())
        for column in (task_files.c.task_id, task_transitions.c.task_id, tasks.c.id):
            self._execute(column.table.delete().where(column.in_(task_ids)))
        rows = [
            {"tenant": tenant, "number": number, "task_id": task_id, "chat_id": chat_id, "time": now}
            for number, task_id in enumerate(task_ids, self._last_number + 1)
        ]
        self._execute(task_deletions.insert(), rows)
        self._last_number, self.saved = self._last_number + len(rows), True

    def ids_in_chat(self, tenant: str, chat_id: str, limit: int) -> list[str]:
        query = sa.select(tasks.c.id).where(_OF_CHAT).order_by(tasks.c.position).limit(limit)
        return list(self._execute(query, {"owner": tenant, "chat": chat_id}).scalars())

    def deleted_from_chat(self, tenant: str, chat_id: str) -> list[str]:
        gone = task_deletions.c
        query = sa.select(gone.task_id).where(gone.tenant == tenant, gone.chat_id == chat_id)
        return list(self._execute(query.order_by(gone.number)).scalars())

    def flush(self) -> None:
        rows = [
            {
                "number": number,
                "tenant": task.tenant,
                "task_id": task.id,
                "status": transition.status,
                "is_step": transition.kind == TransitionKind.STEP,
            }
            for number, (task, transition) in enumerate(self.transitions, self._last_number + 1)
        ]
        if stepped := [row["task_id"] for row in rows if row["is_step"]]:
            self._execute(
                task_transitions.delete().where(
                    task_transitions.c.task_id.in_(stepped), task_transitions.c.is_step
                )
            )
        if rows:
            _INSERT_TRANSITION.run_for_each(self._connection, rows)
        if (last_number := self._last_number + len(rows)) != self._counter.last_number:
            _COUNT.run(self._connection, last_number=last_number)
        if self._last_served != (self._counter.last_served or {}):
            _COUNT.run(self._connection, last_served=self._last_served)

    def open_tasks(self, tenant: str) -> int:
        return self._execute(_OPEN, {"owner": tenant}).scalar_one()

    def queues_due(self, now: float) -> dict[str, list[str]]:
        tenants: dict[str, list[str]] = {}
        for agent, tenant in _QUEUES_DUE.run(self._connection, now=now):
            tenants.setdefault(agent, []).append(tenant)
        return tenants

    def last_served(self, agent: str) -> str:
        return self._last_served.get(agent, "")

    def set_last_served(self, agent: str, tenant: str) -> None:
        self._last_served[agent] = tenant

    def running(self, agent: str, now: float) -> dict[str, int]:
        return Counter(row.tenant for row in _RUNNING.run(self._connection, name=agent, now=now))

    def begun(self, agent: str, tenant: str) -> int:
        return int(_BEGUN.run(self._connection, name=agent, owner=tenant)[0][0])

    def due(
        self, agent: str, tenant: str, now: float, limit: int, only: str | None, *, only_begun: bool
    ) -> list[Task]:
        query = _due_query(bool(only), only_begun)
        return self._select(query, name=agent, owner=tenant, now=now, task=only, most=limit)

    def overdue(self, now: float, limit: int, only: str | None) -> list[Task]:
        return self._select(_overdue_query(bool(only)), now=now, task=only, most=limit)

    def extend(self, fences: Mapping[str, int], until: float) -> set[str]:
        if not fences:
            return set()
        update = tasks.update().where(
            tasks.c.id.in_(fences), sa.tuple_(tasks.c.id, tasks.c.fence).in_(fences.items())
        )
        return set(self._execute(update.values(due_time=until).returning(tasks.c.id)).scalars())

    def next_due(self, now: float) -> float | None:
        soonest: float | None = _NEXT_DUE.run(self._connection, now=now)[0][0]
        return soonest

    def earlier(self, task: Task, limit: int) -> list[EarlierTask]:
        if not task.chat_id:
            return []
        rows = _EARLIER.run(self._connection, owner=task.tenant, chat=task.chat_id, most=limit)
        return [_EARLIER_TASK.validate_json(row.document) for row in reversed(rows)]

    def _next_turn(self, task: Task) -> int:
        """A tenant's queue for an agent goes in rounds, with one task of each chat in a round."""
        values = {
            "name": task.agent,
            "task": task.id,
            "now": task.due_time,
            "owner": task.tenant,
            "chat": task.chat_id,
        }
        return 1 + max(int(turn or 0) for turn in _TURNS.run(self._connection, **values)[0])

    def _select(self, query: Prepared, **values: object) -> list[Task]:
        found = list(map(_task, query.run(self._connection, **values)))
        self._stored.update({task.id: task.state for task in found})
        return found


class SqlTaskStore:
    def __init__(self, database: Database, on_transition: Callable[[Task, Transition], None]) -> None:
        self._transact = database.transact
        self._on_transition = on_transition
        self._changed = asyncio.Event()

    async def write(self, change: Callable[[TaskTransaction], T]) -> T:
        def write(connection: sa.Connection) -> tuple[T, _Transaction]:
            transaction = _Transaction(connection)
            result = change(transaction)
            transaction.flush()
            return result, transaction

        # In one lane, as all of them want the counter's lock.
        result, _ = await self._transact(write, lane="tasks", committed=lambda done: self._announce(done[1]))
        return result

    def _announce(self, transaction: _Transaction) -> None:
        for task, transition in transaction.transitions:
            self._on_transition(task, transition)
        if transaction.saved:
            self._changed.set()
            self._changed = asyncio.Event()

    def next_change(self) -> Callable[[], Awaitable[object]]:
        return self._changed.wait

    async def get(self, task_id: str) -> Task | None:
        rows = await self._transact(lambda connection: _GET.run(connection, task=task_id))
        return _task(rows[0]) if rows else None

    async def page(
        self,
        tenant: str,
        states: Collection[TaskState],
        chat_id: str,
        *,
        after: int,
        size: int,
        newest_first: bool = False,
    ) -> tuple[list[tuple[int, Task]], int]:
        query = sa.select(tasks.c.position, *_LOADED).where(tasks.c.tenant == tenant)
        query = query.where(tasks.c.state.in_([state.name for state in states])) if states else query
        query = query.where(tasks.c.chat_id == chat_id) if chat_id else query

        def page(connection: sa.Connection) -> tuple[list[tuple[int, Task]], int]:
            number = connection.execute(_LAST_NUMBER).scalar_one()
            rows, _ = page_of(connection, query, after, size, backwards=newest_first)
            return [(row.position, _task(row)) for row in rows], number

        return await self._transact(page)

    async def transitions(
        self, tenant: str, task_id: str, after: int, *, steps: bool = False
    ) -> list[tuple[int, str, Task]]:
        query, values = (
            _events_query(bool(task_id), steps),
            {"owner": tenant, "after": after, "task": task_id},
        )
        rows = await self._transact(lambda connection: query.run(connection, **values))
        loaded = {
            key: _task(row) if row.document else _deleted_task(tenant, row)
            for key, row in {row.task_id: row for row in rows}.items()
        }
        return [(row.number, row.status, loaded[row.task_id]) for row in rows]

    async def file_part(self, task_id: str, file_id: str, part: int) -> bytes | None:
        query = sa.select(task_files.c.data).filter_by(task_id=task_id, file_id=file_id, part=part)
        return await self._transact(lambda connection: connection.execute(query).scalar())
