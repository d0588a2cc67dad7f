"""The KeyStore port."""

from typing import Any

import sqlalchemy as sa

from master_service.domain.identity import Key, Role
from master_service.repository.database import Database, lock_installation, page_of
from master_service.repository.tables import api_keys
from sandward.wire.errors import Reason, field_refusal


class SqlKeyStore:
    def __init__(self, database: Database) -> None:
        self._transact = database.transact

    async def add(self, key: Key) -> None:
        try:
            await self._transact(lambda connection: connection.execute(api_keys.insert(), _row(key)))
        except sa.exc.IntegrityError:
            raise field_refusal("name", f"there is a key named {key.name!r}", Reason.KEY_EXISTS) from None

    async def install(self, key: Key) -> None:
        def replace(connection: sa.Connection) -> None:
            lock_installation(connection)
            same_token = api_keys.c.token_hash == key.token_hash
            connection.execute(
                api_keys.update()
                .where(
                    api_keys.c.tenant == key.tenant,
                    api_keys.c.name == key.name,
                    api_keys.c.revoke_time.is_(None),
                    ~same_token,
                )
                .values(first=False, revoke_time=key.create_time)
            )
            promoted = {name: value for name, value in _row(key).items() if name not in ("id", "create_time")}
            if not connection.execute(api_keys.update().where(same_token).values(promoted)).rowcount:
                connection.execute(api_keys.insert(), _row(key))

        await self._transact(replace)

    async def revoke(self, key_id: str, now: float) -> None:
        update = api_keys.update().where(api_keys.c.id == key_id, api_keys.c.revoke_time.is_(None))
        await self._transact(lambda connection: connection.execute(update.values(revoke_time=now)))

    async def get(self, key_id: str) -> Key | None:
        return await self._one(api_keys.c.id == key_id)

    async def by_token_hash(self, token_hash: str) -> Key | None:
        return await self._one(api_keys.c.token_hash == token_hash)

    async def revoked_among(self, key_ids: set[str]) -> set[str]:
        query = sa.select(api_keys.c.id).where(
            api_keys.c.id.in_(key_ids), api_keys.c.revoke_time.is_not(None)
        )
        return await self._transact(lambda connection: set(connection.scalars(query)))

    async def page(self, tenant: str, *, revoked: bool, after: int, size: int) -> tuple[list[Key], int]:
        query = api_keys.select().where(api_keys.c.tenant == tenant)
        if not revoked:
            query = query.where(api_keys.c.revoke_time.is_(None))
        rows, position = await self._transact(lambda connection: page_of(connection, query, after, size))
        return [_key(row) for row in rows], position

    async def _one(self, condition: sa.ColumnElement[bool]) -> Key | None:
        row = await self._transact(
            lambda connection: connection.execute(api_keys.select().where(condition)).first()
        )
        return _key(row) if row else None


def _row(key: Key) -> dict[str, Any]:
    return {**vars(key), "roles": sorted(role.name for role in key.roles)}


def _key(row: sa.Row[Any]) -> Key:
    values = row._asdict()
    del values["position"]
    return Key(**{**values, "roles": frozenset(Role[name] for name in row.roles)})
