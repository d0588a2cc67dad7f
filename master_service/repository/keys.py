"""The KeyStore port."""

from typing import Any

import sqlalchemy as sa

from master_service.domain.identity import Key, StoredSession
from master_service.domain.roles import Role
from master_service.repository.database import Database, lock_installation, page_of
from master_service.repository.prepared import Prepared
from master_service.repository.tables import api_keys, sessions
from sandward.wire.errors import Reason, field_refusal

_BY_ID = Prepared(api_keys.select().where(api_keys.c.id == sa.bindparam("value")))
_BY_TOKEN = Prepared(api_keys.select().where(api_keys.c.token_hash == sa.bindparam("value")))
_SESSION_COLUMNS = (sessions.c.token_hash, sessions.c.key_id, sessions.c.expire_time)
_SESSION = Prepared(sa.select(*_SESSION_COLUMNS).where(sessions.c.token_hash == sa.bindparam("value")))


class SqlKeyStore:
    def __init__(self, database: Database) -> None:
        self._transact, self._look_up = database.transact, database.look_up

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
        return await self._one(_BY_ID, key_id)

    async def by_token_hash(self, token_hash: str) -> Key | None:
        return await self._one(_BY_TOKEN, token_hash)

    async def revoked_among(self, key_ids: set[str]) -> set[str]:
        found = [await self.get(each) for each in key_ids]
        return {key.id for key in found if key and key.revoke_time is not None}

    async def page(self, tenant: str, *, revoked: bool, after: int, size: int) -> tuple[list[Key], int]:
        query = api_keys.select().where(api_keys.c.tenant == tenant)
        if not revoked:
            query = query.where(api_keys.c.revoke_time.is_(None))
        rows, position = await self._transact(lambda connection: page_of(connection, query, after, size))
        return [_key(row) for row in rows], position

    async def add_session(self, session: StoredSession, most: int) -> None:
        position = sessions.c.position
        older = sa.select(position).filter_by(key_id=session.key_id).order_by(position.desc()).offset(most)

        def add(connection: sa.Connection) -> None:
            connection.execute(sessions.insert(), vars(session))
            connection.execute(sessions.delete().where(position.in_(older)))

        await self._transact(add)

    async def session(self, token_hash: str) -> StoredSession | None:
        rows = await self._look_up(lambda connection: _SESSION.run(connection, value=token_hash))
        return StoredSession(*rows[0]) if rows else None

    async def end_session(self, token_hash: str) -> StoredSession | None:
        delete = sessions.delete().filter_by(token_hash=token_hash).returning(*_SESSION_COLUMNS)
        rows = await self._transact(lambda connection: connection.execute(delete).all())
        return StoredSession(*rows[0]) if rows else None

    async def _one(self, query: Prepared, value: str) -> Key | None:
        rows = await self._look_up(lambda connection: query.run(connection, value=value))
        return _key(rows[0]) if rows else None


def _row(key: Key) -> dict[str, Any]:
    return {**vars(key), "roles": sorted(role.name for role in key.roles)}


def _key(row: sa.Row[Any]) -> Key:
    values = row._asdict()
    del values["position"]
    return Key(**{**values, "roles": frozenset(Role[name] for name in row.roles)})
