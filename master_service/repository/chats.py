"""The ChatStore port. The SandboxStore makes a chat's row, and keeps it up to date."""

from pathlib import PurePosixPath
from typing import Any

import sqlalchemy as sa

from master_service.domain.paths import overlap
from master_service.domain.sandbox import KeptFiles
from master_service.repository.database import Database
from master_service.repository.tables import chats

_ONE = chats.select().where(
    chats.c.tenant == sa.bindparam("tenant"), chats.c.chat_id == sa.bindparam("chat_id")
)


class SqlChatStore:
    def __init__(self, database: Database) -> None:
        self._transact, self._look_up = database.transact, database.look_up

    async def get(self, tenant: str, chat_id: str) -> KeptFiles | None:
        which = {"tenant": tenant, "chat_id": chat_id}
        row = await self._look_up(lambda connection: connection.execute(_ONE, which).first())
        return KeptFiles(**row._asdict()) if row else None

    async def page(self, tenant: str, *, after: str, size: int) -> list[KeptFiles]:
        query = chats.select().where(chats.c.tenant == tenant, chats.c.storage_id > after)
        return await self._select(query.order_by(chats.c.storage_id).limit(size))

    async def idle_since(self, time: float) -> list[KeptFiles]:
        return await self._select(chats.select().where(chats.c.idle_since <= time))

    async def staging(self, folder: str) -> list[KeptFiles]:
        staged = chats.c.staged_folder
        near = staged.in_([folder, *map(str, PurePosixPath(folder).parents)]) | staged.startswith(
            f"{folder}/", autoescape=True
        )
        # SQLite's LIKE ignores letter case.
        found = await self._select(chats.select().where(staged > "", near))
        return [each for each in found if overlap(each.staged_folder or "", folder)]

    async def unstage(self, kept: KeptFiles) -> None:
        unchanged = chats.update().where(
            chats.c.storage_id == kept.storage_id, chats.c.idle_since == kept.idle_since
        )
        await self._transact(lambda connection: connection.execute(unchanged, {"staged_folder": None}))

    async def remove(self, storage_id: str) -> None:
        delete = chats.delete().where(chats.c.storage_id == storage_id)
        await self._transact(lambda connection: connection.execute(delete))

    async def _select(self, query: sa.Select[Any]) -> list[KeptFiles]:
        rows = await self._transact(lambda connection: connection.execute(query).all())
        return [KeptFiles(**row._asdict()) for row in rows]
