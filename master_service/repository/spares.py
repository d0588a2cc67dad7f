"""The SpareStore port."""

import sqlalchemy as sa

from master_service.domain.identity import new_id
from master_service.domain.sandbox import Spare
from master_service.repository.database import Database
from master_service.repository.tables import spares
from master_service.usecase.ports.stores import Replicas


class SqlSpareStore:
    def __init__(self, database: Database, replicas: Replicas) -> None:
        self._transact = database.transact
        self._replicas = replicas
        self._master_id = replicas.own_id or new_id()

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
        others = sa.select(spares.c.master_id).where(spares.c.master_id != self._master_id).distinct()
        owners = await self._transact(lambda connection: list(connection.scalars(others)))
        if not (gone := [each for each in owners if not (each and await self._replicas.is_alive(each))]):
            return []
        # With no owner it can't be claimed, even by a master that had only lost its connection.
        disown = spares.update().where(spares.c.master_id.in_(gone)).values(master_id="").returning(spares)
        rows = await self._transact(lambda connection: connection.execute(disown).all())
        return [Spare(row.id, row.storage_id, row.backend) for row in rows]
