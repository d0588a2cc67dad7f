"""The ErasureStore port: each erasure's progress, and the removal of a chat's rows."""

import dataclasses
from typing import Any

import sqlalchemy as sa

from master_service.domain.chats import Erasure
from master_service.repository.database import Database, lock_tenant, tenant_lane
from master_service.repository.retention import forget_sandboxes
from master_service.repository.tables import artifacts, audit_records, chat_settings, erasures, sandboxes
from sandward.wire.audit import ERASURE, kept_details
from sandward.wire.errors import Reason, Refusal

# Other work gets its turn between batches.
_BATCH = 200
_UNFINISHED = erasures.select().where(erasures.c.finished == sa.false())
_UNDER_WAY = _UNFINISHED.where(
    erasures.c.tenant == sa.bindparam("tenant"), erasures.c.chat_id == sa.bindparam("chat_id")
)


def require_not_erasing(connection: sa.Connection, tenant: str, chat_id: str) -> None:
    if connection.execute(_UNDER_WAY, {"tenant": tenant, "chat_id": chat_id}).first():
        raise Refusal(Reason.CHAT_BEING_ERASED, f"chat {chat_id!r} is being erased")


class SqlErasureStore:
    def __init__(self, database: Database) -> None:
        self._database, self._transact = database, database.transact

    async def begin(self, erasure: Erasure) -> Erasure:
        def begin(connection: sa.Connection) -> Erasure:
            lock_tenant(connection, erasure.tenant)
            chat = {"tenant": erasure.tenant, "chat_id": erasure.chat_id}
            if row := connection.execute(_UNDER_WAY, chat).first():
                return Erasure(**row._asdict())
            connection.execute(erasures.insert(), dataclasses.asdict(erasure))
            return erasure

        return await self._transact(begin, lane=tenant_lane(erasure.tenant))

    async def get(self, erasure_id: str) -> Erasure:
        return (await self._select(erasures.select().filter_by(id=erasure_id)))[0]

    async def unfinished(self) -> list[Erasure]:
        return await self._select(_UNFINISHED)

    async def recorded(self, tenant: str, *, after: int, size: int) -> list[Erasure]:
        query = erasures.select().where(erasures.c.tenant == tenant, erasures.c.sequence > after)
        return await self._select(query.order_by(erasures.c.sequence).limit(size))

    async def has_audit_records(self, tenant: str, chat_id: str) -> bool:
        query = _unerased(tenant, chat_id).limit(1)
        return await self._transact(lambda connection: connection.execute(query).first()) is not None

    async def artifact_ids(self, erasure: Erasure) -> list[str]:
        query = sa.select(artifacts.c.id).filter_by(tenant=erasure.tenant, chat_id=erasure.chat_id)
        return await self._transact(lambda connection: list(connection.scalars(query)))

    async def remove_rows(self, erasure: Erasure) -> None:
        tenant, chat_id = erasure.tenant, erasure.chat_id
        await forget_sandboxes(
            self._database, sa.and_(sandboxes.c.tenant == tenant, sandboxes.c.chat_id == chat_id)
        )
        settings = chat_settings.delete().filter_by(tenant=tenant, chat_id=chat_id)
        await self._transact(lambda connection: connection.execute(settings))
        await self._empty_records(erasure)

    async def finish(self, erasure: Erasure) -> None:
        await self._database.scrub()
        update = erasures.update().filter_by(id=erasure.id).values(finished=True)
        await self._transact(lambda connection: connection.execute(update))

    async def _empty_records(self, erasure: Erasure) -> None:
        sequence, reached = audit_records.c.sequence, 0
        rest = _unerased(erasure.tenant, erasure.chat_id).where(sequence < erasure.sequence)
        update = audit_records.update().where(
            audit_records.c.tenant == erasure.tenant, sequence == sa.bindparam("which")
        )

        def empty_some(connection: sa.Connection) -> int:
            rows = connection.execute(rest.where(sequence > reached).order_by(sequence).limit(_BATCH)).all()
            if not rows:
                return 0
            emptied = [
                {"which": row.sequence, "details": kept_details(row.details), "erased": True} for row in rows
            ]
            connection.execute(update, emptied)
            return int(rows[-1].sequence)

        while reached := await self._transact(empty_some):
            pass

    async def _select(self, query: sa.Select[Any]) -> list[Erasure]:
        rows = await self._transact(lambda connection: connection.execute(query).all())
        return [Erasure(**row._asdict()) for row in rows]


def _unerased(tenant: str, chat_id: str) -> sa.Select[Any]:
    records = audit_records.select().filter_by(tenant=tenant, chat_id=chat_id)
    return records.where(~audit_records.c.erased, audit_records.c.kind != ERASURE)
