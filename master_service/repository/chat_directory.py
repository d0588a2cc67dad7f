"""The ChatDirectory port.

A chat has a row of its own only once it is given a title or labels, or is reset. Otherwise it is found by
what it has in other tables, so that creating a sandbox or submitting a task writes nothing more.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from master_service.domain.chats import Chat
from master_service.repository.database import Database, lock_tenant, tenant_lane
from master_service.repository.erasures import require_not_erasing
from master_service.repository.tables import artifacts, chat_settings, chats, erasures, sandboxes
from master_service.repository.task_tables import tasks

_DATED = (sandboxes, tasks, artifacts)
_SOURCES = (*_DATED, chats, chat_settings, erasures)


class SqlChatDirectory:
    def __init__(self, database: Database) -> None:
        self._transact = database.transact

    async def get(self, tenant: str, chat_id: str) -> Chat | None:
        return await self._transact(lambda connection: _one(connection, tenant, chat_id))

    async def page(
        self, tenant: str, labels: Mapping[str, str], *, after: str, size: int
    ) -> tuple[list[Chat], str]:
        def first_ids(table: sa.Table) -> sa.Select[Any]:
            query = sa.select(table.c.chat_id).where(_of(table, tenant), table.c.chat_id > after)
            for name, value in labels.items():
                query = query.where(table.c.labels.contains(json.dumps({name: value})[1:-1], autoescape=True))
            return query.distinct().order_by(table.c.chat_id).limit(size + 1).subquery().select()

        def page(connection: sa.Connection) -> tuple[list[Chat], str]:
            every = sa.union(*map(first_ids, [chat_settings] if labels else _SOURCES)).subquery()
            ids = connection.scalars(every.select().order_by(every.c.chat_id).limit(size + 1)).all()
            # SQLite's search ignores case.
            found = [
                each
                for each in _chats(connection, tenant, ids[:size])
                if labels.items() <= each.labels.items()
            ]
            return found, ids[size - 1] if len(ids) > size else ""

        return await self._transact(page)

    async def describe(
        self, tenant: str, chat_id: str, title: str | None, labels: Mapping[str, str] | None
    ) -> Chat | None:
        given = {"title": title, "labels": None if labels is None else json.dumps(dict(labels))}
        return await self._set(
            tenant, chat_id, {name: value for name, value in given.items() if value is not None}
        )

    async def reset(self, tenant: str, chat_id: str, now: float) -> Chat | None:
        # A task may have its time from a replica whose clock is ahead.
        newest = sa.select(sa.func.max(tasks.c.create_time)).where(
            tasks.c.tenant == tenant, tasks.c.chat_id == chat_id, tasks.c.create_time > now
        )
        return await self._set(
            tenant, chat_id, {"reset_time": sa.func.coalesce(newest.scalar_subquery(), now)}
        )

    async def _set(self, tenant: str, chat_id: str, values: Mapping[str, Any]) -> Chat | None:
        def set_values(connection: sa.Connection) -> Chat | None:
            lock_tenant(connection, tenant)
            require_not_erasing(connection, tenant, chat_id)
            if _one(connection, tenant, chat_id) and values:
                update = chat_settings.update().filter_by(tenant=tenant, chat_id=chat_id)
                if not connection.execute(update.values(values)).rowcount:
                    connection.execute(
                        chat_settings.insert().values(tenant=tenant, chat_id=chat_id, **values)
                    )
            return _one(connection, tenant, chat_id)

        return await self._transact(set_values, lane=tenant_lane(tenant))


def _of(table: sa.Table, tenant: str) -> sa.ColumnElement[bool]:
    own = table.c.tenant == tenant
    return sa.and_(erasures.c.finished == sa.false(), own) if table is erasures else own


def _one(connection: sa.Connection, tenant: str, chat_id: str) -> Chat | None:
    return next(iter(_chats(connection, tenant, [chat_id])), None)


def _chats(connection: sa.Connection, tenant: str, ids: Sequence[str]) -> list[Chat]:
    """Those of them that exist, in that order."""
    found: dict[str, dict[str, Any]] = {}

    def select(table: sa.Table, *columns: Any) -> sa.Select[Any]:
        return sa.select(table.c.chat_id, *columns).where(_of(table, tenant), table.c.chat_id.in_(ids))

    for table in _DATED:
        totals = select(
            table, sa.func.min(table.c.create_time).label("oldest"), sa.func.count().label("total")
        ).group_by(table.c.chat_id)
        for row in connection.execute(totals):
            facts = found.setdefault(row.chat_id, {})
            facts["create_time"] = min(row.oldest, facts.get("create_time", row.oldest))
            if table is tasks:
                facts["task_count"] = row.total
    for query in (
        select(chats),
        select(chat_settings, *chat_settings.c["title", "labels", "reset_time"]),
        select(erasures, (~erasures.c.finished).label("erasing")),
        select(sandboxes, sandboxes.c.id.label("sandbox_id")).where(sandboxes.c.end_time.is_(None)),
    ):
        for row in connection.execute(query):
            facts = row._asdict()
            found.setdefault(facts.pop("chat_id"), {}).update(facts)
    return [
        Chat(each, **found[each] | {"labels": json.loads(found[each].get("labels", "{}"))})
        for each in ids
        if each in found
    ]
