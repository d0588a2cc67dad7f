"""The SandboxStore port."""

import collections
import json
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from master_service.domain.quotas import Quotas, Usage
from master_service.domain.sandbox import Lease, Sandbox, Scope, State
from master_service.repository.database import Database, lock_tenant, page_of
from master_service.repository.erasures import require_not_erasing
from master_service.repository.plans import plan_from_json, plan_to_json
from master_service.repository.prepared import Prepared
from master_service.repository.tables import api_keys, chats, leases, sandboxes, spares, tickets
from sandward.wire.errors import Reason, Refusal

_LIVE = sandboxes.c.end_time.is_(None)
_BY_ID = Prepared(sandboxes.select().where(sandboxes.c.id == sa.bindparam("id")))
_LATEST = Prepared(
    sandboxes.select()
    .where(sandboxes.c.tenant == sa.bindparam("tenant"), sandboxes.c.chat_id == sa.bindparam("chat_id"))
    .order_by(sandboxes.c.position.desc())
    .limit(1)
)
_SAVE = sandboxes.update().where(
    sandboxes.c.id == sa.bindparam("which"), sandboxes.c.version == sa.bindparam("read")
)
_UPDATE_CHAT = chats.update().where(chats.c.storage_id == sa.bindparam("which"))
_DROP_LEASES = leases.delete().where(leases.c.sandbox_id == sa.bindparam("id"))
_DROP_SPARE = spares.delete().where(spares.c.id == sa.bindparam("id"), spares.c.master_id != "")
_IDS = sa.bindparam("ids", expanding=True, type_=sa.Text)
_LEASES = leases.select().where(leases.c.sandbox_id.in_(_IDS)).order_by(leases.c.create_time)
_KEPT_UNTIL = (
    sa.select(tickets.c.sandbox_id, sa.func.max(tickets.c.keeps_until))
    .where(tickets.c.sandbox_id.in_(_IDS))
    .group_by(tickets.c.sandbox_id)
)
_IDS_AT_ONCE = 10_000
_LEASES_OF_ONE = Prepared(
    leases.select().where(leases.c.sandbox_id == sa.bindparam("id")).order_by(leases.c.create_time)
)
_ONE_KEPT_UNTIL = Prepared(
    sa.select(sa.func.max(tickets.c.keeps_until)).where(tickets.c.sandbox_id == sa.bindparam("id"))
)


class SqlSandboxStore:
    def __init__(self, database: Database) -> None:
        self._transact, self._look_up = database.transact, database.look_up

    async def check(self, sandbox: Sandbox, quotas: Quotas) -> None:
        await self._transact(lambda connection: _check_quotas(connection, sandbox, quotas))

    async def add(self, sandbox: Sandbox, quotas: Quotas) -> None:
        chat = {"tenant": sandbox.tenant, "chat_id": sandbox.chat_id, "storage_id": sandbox.storage_id}
        fixed = {**chat, "id": sandbox.id, "agent_id": sandbox.agent_id, "plan": plan_to_json(sandbox.plan)}
        fixed["labels"] = json.dumps(dict(sandbox.labels))
        memory = {"memory": sandbox.plan.policy.memory}
        in_use = {
            "idle_since": None,
            "staged_folder": sandbox.plan.workspace if sandbox.plan.policy.staged else None,
        }

        def add(connection: sa.Connection) -> None:
            _check_quotas(connection, sandbox, quotas)
            require_not_erasing(connection, sandbox.tenant, sandbox.chat_id)
            if not connection.execute(_UPDATE_CHAT, {**in_use, "which": sandbox.storage_id}).rowcount:
                connection.execute(chats.insert(), chat | in_use)
            connection.execute(
                sandboxes.insert(), {**fixed, **memory, **_changing(sandbox), "version": sandbox.version}
            )
            _insert_leases(connection, sandbox)
            if sandbox.address and not connection.execute(_DROP_SPARE, {"id": sandbox.id}).rowcount:
                raise _concurrent_change(sandbox)

        try:
            await self._transact(add)
        except sa.exc.IntegrityError:
            raise _concurrent_change(sandbox) from None

    async def save(self, sandbox: Sandbox) -> None:
        def save(connection: sa.Connection) -> None:
            which = {"which": sandbox.id, "read": sandbox.version}
            if not connection.execute(
                _SAVE, {**_changing(sandbox), **which, "version": sandbox.version + 1}
            ).rowcount:
                raise _concurrent_change(sandbox)
            if not sandbox.live:
                connection.execute(
                    _UPDATE_CHAT, {"idle_since": sandbox.end_time, "which": sandbox.storage_id}
                )
            connection.execute(_DROP_LEASES, {"id": sandbox.id})
            _insert_leases(connection, sandbox)

        await self._transact(save)
        sandbox.version += 1

    async def get(self, sandbox_id: str) -> Sandbox | None:
        return await self._one(_BY_ID, id=sandbox_id)

    async def latest(self, tenant: str, chat_id: str) -> Sandbox | None:
        return await self._one(_LATEST, tenant=tenant, chat_id=chat_id)

    async def page(
        self, tenant: str, labels: Mapping[str, str], *, ended: bool, after: int, size: int
    ) -> tuple[list[Sandbox], int]:
        query = sandboxes.select().where(sandboxes.c.tenant == tenant, sa.true() if ended else _LIVE)
        for name, value in labels.items():
            query = query.where(sandboxes.c.labels.contains(json.dumps({name: value})[1:-1], autoescape=True))

        def page(connection: sa.Connection) -> tuple[list[Sandbox], int]:
            rows, position = page_of(connection, query, after, size)
            # SQLite's search ignores case.
            return [
                each for each in _with_leases(connection, rows) if labels.items() <= each.labels.items()
            ], position

        return await self._transact(page)

    async def versions(self, tenant: str, after: int | None) -> tuple[dict[str, int], int]:
        columns, own = (
            (sandboxes.c.id, sandboxes.c.version, sandboxes.c.position),
            sandboxes.c.tenant == tenant,
        )

        def versions(connection: sa.Connection) -> tuple[dict[str, int], int]:
            start = (
                after
                if after is not None
                else connection.scalar(sa.select(sa.func.max(sandboxes.c.position))) or 0
            )
            both = (sa.select(*columns).where(own, each) for each in (_LIVE, sandboxes.c.position > start))
            rows = sorted(connection.execute(sa.union(*both)), key=lambda row: row[2])
            return {row[0]: row[1] for row in rows}, max([start, *(row[2] for row in rows)])

        return await self._transact(versions)

    async def requested_as(self, request_id: str, sandbox_id: str, now: float) -> list[tuple[str, str, str]]:
        query = sa.select(leases.c.sandbox_id, leases.c.id, leases.c.key_id).join(sandboxes)
        query = query.where(
            _LIVE, leases.c.request_id == request_id, leases.c.expire_time > now, ~leases.c.revoked
        )
        query = query.where(sandboxes.c.id == sandbox_id) if sandbox_id else query
        return await self._transact(
            lambda connection: [(each[0], each[1], each[2]) for each in connection.execute(query)]
        )

    async def live(self) -> list[Sandbox]:
        return await self._select(sandboxes.select().where(_LIVE))

    async def live_ids(self) -> set[str]:
        query = sa.select(sandboxes.c.id).where(_LIVE)
        return await self._transact(lambda connection: set(connection.scalars(query)))

    async def leased_by(self, key_id: str) -> list[Sandbox]:
        held = sa.select(leases.c.sandbox_id).where(leases.c.key_id == key_id)
        return await self._select(sandboxes.select().where(_LIVE, sandboxes.c.id.in_(held)))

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

    async def _one(self, query: Prepared, **values: str) -> Sandbox | None:
        def one(connection: sa.Connection) -> Sandbox | None:
            for row in query.run(connection, **values):
                [[kept_until]] = _ONE_KEPT_UNTIL.run(connection, id=row.id)
                return _sandbox(row, _LEASES_OF_ONE.run(connection, id=row.id), kept_until or 0)
            return None

        return await self._look_up(one)

    async def _select(self, query: sa.Select[Any]) -> list[Sandbox]:
        return await self._transact(
            lambda connection: _with_leases(connection, connection.execute(query).all())
        )


def _check_quotas(connection: sa.Connection, sandbox: Sandbox, quotas: Quotas) -> None:
    if not quotas.limit_sandboxes:
        return
    lock_tenant(connection, sandbox.tenant)
    own, window_start = sandboxes.c.tenant == sandbox.tenant, None
    totals = sa.select(sa.func.count(), sa.func.sum(sandboxes.c.memory), sa.func.min(sandboxes.c.expire_time))
    count, memory, soonest = connection.execute(totals.where(own, _LIVE)).one()
    if quotas.creates_per_minute:
        newest = sa.select(sandboxes.c.create_time).where(own).order_by(sandboxes.c.create_time.desc())
        window_start = connection.scalar(newest.offset(quotas.creates_per_minute - 1).limit(1))
    quotas.admit_sandbox(
        sandbox.plan.policy.memory, Usage(count, int(memory or 0), soonest, window_start), sandbox.create_time
    )


def _concurrent_change(sandbox: Sandbox) -> Refusal:
    return Refusal(Reason.CONCURRENT_CHANGE, f"chat {sandbox.chat_id!r} was changed meanwhile; try again")


def _changing(sandbox: Sandbox) -> dict[str, Any]:
    names = (
        "reason",
        "address",
        "create_time",
        "max_expire_time",
        "end_time",
        "master_id",
        "signer",
        "grant_version",
        "deadline",
        "wake_seconds",
        "requesters",
    )
    values = {name: getattr(sandbox, name) for name in names}
    return {"state": sandbox.state.name, "expire_time": sandbox.due_time, **values}


def _insert_leases(connection: sa.Connection, sandbox: Sandbox) -> None:
    rows = [
        {**vars(lease), "sandbox_id": sandbox.id, "scopes": sorted(scope.name for scope in lease.scopes)}
        for lease in sandbox.leases
    ]
    connection.execute(leases.insert(), rows)


def _with_leases(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[Sandbox]:
    held, kept = collections.defaultdict(list), {}
    for start in range(0, len(rows), _IDS_AT_ONCE):
        ids = {"ids": [row.id for row in rows[start : start + _IDS_AT_ONCE]]}
        for row in connection.execute(_LEASES, ids):
            held[row.sandbox_id].append(row)
        kept.update({row[0]: row[1] for row in connection.execute(_KEPT_UNTIL, ids)})
    return [_sandbox(row, held[row.id], kept.get(row.id, 0)) for row in rows]


def _sandbox(row: Any, lease_rows: Sequence[Any], kept_until: float) -> Sandbox:
    values = {**row._asdict(), "plan": plan_from_json(row.plan), "state": State[row.state]}
    values["labels"] = json.loads(row.labels)
    del values["position"], values["expire_time"], values["memory"]
    return Sandbox(**values, leases=list(map(_lease, lease_rows)), kept_until=kept_until)


def _lease(row: Any) -> Lease:
    values = {**row._asdict(), "scopes": frozenset(Scope[name] for name in row.scopes)}
    del values["sandbox_id"]
    return Lease(**values)
