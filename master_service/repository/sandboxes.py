"""The SandboxStore port."""

import collections
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from master_service.domain.sandbox import Lease, Sandbox, Scope, State
from master_service.repository.database import Database, page_of
from master_service.repository.plans import plan_from_json, plan_to_json
from master_service.repository.tables import api_keys, chats, leases, sandboxes, tickets
from sandward.wire.errors import Reason, Refusal

_LIVE = sandboxes.c.end_time.is_(None)


class SqlSandboxStore:
    def __init__(self, database: Database) -> None:
        self._transact = database.transact

    async def add(self, sandbox: Sandbox) -> None:
        chat = {"tenant": sandbox.tenant, "chat_id": sandbox.chat_id, "storage_id": sandbox.storage_id}
        fixed = {**chat, "id": sandbox.id, "agent_id": sandbox.agent_id, "plan": plan_to_json(sandbox.plan)}
        in_use = {
            "idle_since": None,
            "staged_folder": sandbox.plan.workspace if sandbox.plan.policy.staged else None,
        }

        def add(connection: sa.Connection) -> None:
            update = chats.update().where(chats.c.storage_id == sandbox.storage_id)
            if not connection.execute(update, in_use).rowcount:
                connection.execute(chats.insert(), chat | in_use)
            connection.execute(
                sandboxes.insert(), {**fixed, **_changing(sandbox), "version": sandbox.version}
            )
            _insert_leases(connection, sandbox)

        try:
            await self._transact(add)
        except sa.exc.IntegrityError:
            raise _concurrent_change(sandbox) from None

    async def save(self, sandbox: Sandbox) -> None:
        def save(connection: sa.Connection) -> None:
            update = sandboxes.update().where(
                sandboxes.c.id == sandbox.id, sandboxes.c.version == sandbox.version
            )
            if not connection.execute(
                update, {**_changing(sandbox), "version": sandbox.version + 1}
            ).rowcount:
                raise _concurrent_change(sandbox)
            if not sandbox.live:
                _note_idleness(connection, sandbox)
            connection.execute(leases.delete().where(leases.c.sandbox_id == sandbox.id))
            _insert_leases(connection, sandbox)

        await self._transact(save)
        sandbox.version += 1

    async def get(self, sandbox_id: str) -> Sandbox | None:
        return next(iter(await self._select(sandboxes.select().where(sandboxes.c.id == sandbox_id))), None)

    async def latest(self, tenant: str, chat_id: str) -> Sandbox | None:
        query = sandboxes.select().where(sandboxes.c.tenant == tenant, sandboxes.c.chat_id == chat_id)
        return next(iter(await self._select(query.order_by(sandboxes.c.position.desc()).limit(1))), None)

    async def page(self, tenant: str, *, ended: bool, after: int, size: int) -> tuple[list[Sandbox], int]:
        query = sandboxes.select().where(sandboxes.c.tenant == tenant, sa.true() if ended else _LIVE)

        def page(connection: sa.Connection) -> tuple[list[Sandbox], int]:
            rows, position = page_of(connection, query, after, size)
            return _with_leases(connection, rows), position

        return await self._transact(page)

    async def live(self) -> list[Sandbox]:
        return await self._select(sandboxes.select().where(_LIVE))

    async def due(self, now: float) -> list[Sandbox]:
        revoked_keys = sa.select(api_keys.c.id).where(api_keys.c.revoke_time.is_not(None))
        held_by_revoked_key = sa.select(leases.c.sandbox_id).where(
            leases.c.key_id.in_(revoked_keys), leases.c.expire_time > now, ~leases.c.revoked
        )
        kept = sa.exists().where(tickets.c.sandbox_id == sandboxes.c.id, tickets.c.keeps_until > now)
        due = sa.or_(
            sa.and_(sandboxes.c.expire_time <= now, sa.or_(~kept, sandboxes.c.max_expire_time <= now)),
            sandboxes.c.id.in_(held_by_revoked_key),
        )
        return await self._select(sandboxes.select().where(_LIVE, due))

    async def _select(self, query: sa.Select[Any]) -> list[Sandbox]:
        return await self._transact(
            lambda connection: _with_leases(connection, connection.execute(query).all())
        )


def _concurrent_change(sandbox: Sandbox) -> Refusal:
    return Refusal(Reason.CONCURRENT_CHANGE, f"chat {sandbox.chat_id!r} was changed meanwhile; try again")


def _note_idleness(connection: sa.Connection, sandbox: Sandbox) -> None:
    update = chats.update().where(chats.c.storage_id == sandbox.storage_id)
    connection.execute(update, {"idle_since": sandbox.end_time})


def _changing(sandbox: Sandbox) -> dict[str, Any]:
    names = (
        "reason",
        "address",
        "create_time",
        "expire_time",
        "max_expire_time",
        "end_time",
        "grant_version",
    )
    return {"state": sandbox.state.name, **{name: getattr(sandbox, name) for name in names}}


def _insert_leases(connection: sa.Connection, sandbox: Sandbox) -> None:
    rows = [
        {**vars(lease), "sandbox_id": sandbox.id, "scopes": sorted(scope.name for scope in lease.scopes)}
        for lease in sandbox.leases
    ]
    connection.execute(leases.insert(), rows)


def _with_leases(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[Sandbox]:
    if not rows:
        return []
    held = collections.defaultdict(list)
    query = leases.select().where(leases.c.sandbox_id.in_([row.id for row in rows]))
    for row in connection.execute(query.order_by(leases.c.create_time)):
        values = {**row._asdict(), "scopes": frozenset(Scope[name] for name in row.scopes)}
        held[values.pop("sandbox_id")].append(Lease(**values))
    keeping = sa.select(tickets.c.sandbox_id, sa.func.max(tickets.c.keeps_until)).group_by(
        tickets.c.sandbox_id
    )
    kept = {row[0]: row[1] for row in connection.execute(keeping.where(tickets.c.sandbox_id.in_(list(held))))}
    found = []
    for row in rows:
        values = {**row._asdict(), "plan": plan_from_json(row.plan), "state": State[row.state]}
        del values["position"], values["expire_time"]
        found.append(Sandbox(**values, leases=held[row.id], kept_until=kept.get(row.id, 0)))
    return found
