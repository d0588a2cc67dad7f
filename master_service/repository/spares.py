"""The SpareStore port."""

import sqlalchemy as sa

from master_service.domain.sandbox import Spare
from master_service.repository.database import Database
from master_service.repository.tables import spares


class SqlSpareStore:
    def __init__(self, database: Database, master_id: str) -> None:
        self._transact = database.transact
        self._master_id = master_id

    async def add(self, spare: Spare) -> None:
        row = {
            "id": spare.id,
            "storage_id": spare.storage_id,
            "backend": spare.backend,
            "master_id": self._master_id,
        }
        await self._transact(lambda connection: connection.execute(spares.insert(), row))

    async def remove(self, spare_id: str) -> None:
        await self._transact(
            lambda connection: connection.execute(spares.delete().where(spares.c.id == spare_id))
        )

    async def ids(self) -> set[str]:
        return await self._transact(lambda connection: set(connection.scalars(sa.select(spares.c.id))))

    async def abandoned(self) -> list[Spare]:
        query = spares.select().where(spares.c.master_id != self._master_id)
        rows = await self._transact(lambda connection: connection.execute(query).all())
        return [Spare(row.id, row.storage_id, row.backend) for row in rows]
