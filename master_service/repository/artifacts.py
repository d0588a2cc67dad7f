"""The ArtifactStore port."""

from typing import Any

import sqlalchemy as sa

from master_service.domain.artifacts import Artifact
from master_service.repository.database import Database, page_of
from master_service.repository.tables import artifacts

_FINISHED = artifacts.select().where(artifacts.c.sha256 != "")


class SqlArtifactStore:
    def __init__(self, database: Database) -> None:
        self._transact = database.transact

    async def add(self, artifact: Artifact) -> None:
        await self._transact(lambda connection: connection.execute(artifacts.insert(), artifact._asdict()))

    async def finish(self, artifact: Artifact) -> None:
        update = artifacts.update().where(artifacts.c.id == artifact.id)
        values = {"size": artifact.size, "sha256": artifact.sha256}
        await self._transact(lambda connection: connection.execute(update, values))

    async def remove(self, artifact_id: str) -> None:
        delete = artifacts.delete().where(artifacts.c.id == artifact_id)
        await self._transact(lambda connection: connection.execute(delete))

    async def get(self, artifact_id: str) -> Artifact | None:
        return await self._first(_FINISHED.where(artifacts.c.id == artifact_id))

    async def by_request(self, tenant: str, request_id: str) -> Artifact | None:
        return await self._first(
            _FINISHED.where(artifacts.c.tenant == tenant, artifacts.c.request_id == request_id)
        )

    async def page(self, tenant: str, chat_id: str, *, after: int, size: int) -> tuple[list[Artifact], int]:
        query = _FINISHED.where(
            artifacts.c.tenant == tenant, artifacts.c.chat_id == chat_id if chat_id else sa.true()
        )
        rows, position = await self._transact(lambda connection: page_of(connection, query, after, size))
        return list(map(_artifact, rows)), position

    async def unfinished(self, before: float) -> list[str]:
        query = sa.select(artifacts.c.id).where(artifacts.c.sha256 == "", artifacts.c.create_time < before)
        return await self._transact(lambda connection: list(connection.scalars(query)))

    async def _first(self, query: sa.Select[Any]) -> Artifact | None:
        row = await self._transact(lambda connection: connection.execute(query).first())
        return _artifact(row) if row else None


def _artifact(row: sa.Row[Any]) -> Artifact:
    return Artifact(*(getattr(row, name) for name in Artifact._fields))
