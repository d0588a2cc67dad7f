"""The database: migrations at opening, and transactions off the event loop.

SQLite runs transactions one after another, but PostgreSQL runs them side by side. So work that reads and then
writes takes a lock or checks a version, and only calls in one lane keep their order.
"""

import sqlite3
import threading
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from master_service.repository import tables
from master_service.repository.deadlines import NoAnswerError
from master_service.repository.outages import Outages
from master_service.repository.postgresql import PostgresPool, configure, lock_in_lane
from master_service.repository.sqlite import SpareRoom, SqliteFile
from sandward.wire.errors import Reason, Refusal

T = TypeVar("T")

# Arbitrary keys of PostgreSQL's advisory locks. replicas.py has the rest.
_STARTING_LOCK, _TENANT_LOCKS = 0x53570001, 0x53570002
# A migration may index a large table, or wait for another process that does.
_MIGRATION_SECONDS = 600
_MIGRATION_SETTINGS = {
    "statement_timeout": f"{_MIGRATION_SECONDS}s",
    "lock_timeout": "0",
    "transaction_timeout": "0",
    "idle_in_transaction_session_timeout": "60s",
}
_MIGRATIONS = Path(__file__).with_name("migrations")
# Alembic keeps its context in module globals.
_migrating = threading.Lock()


class Database:
    def __init__(self, location: Path | str, spare: SpareRoom | None = None) -> None:
        """A SQLite file, with the spare room on its disk; or the URL of a PostgreSQL database."""
        self._backend = SqliteFile(location, spare) if isinstance(location, Path) else PostgresPool(location)
        self._outages = Outages()

    async def open(self) -> str:
        """Bring the schema up to date. Gives the installation's id."""
        if not isinstance(self._backend, PostgresPool):
            return await self.transact(_migrate)
        await self.refusing_failure(self._backend.require_sessions())
        return await self.refusing_failure(self._backend.transact(_migrate, seconds=_MIGRATION_SECONDS))

    @property
    def can_be_shared(self) -> bool:
        return isinstance(self._backend, PostgresPool)

    def session(self) -> sa.Connection:
        assert isinstance(self._backend, PostgresPool)
        return self._backend.session()

    async def transact(
        self,
        work: Callable[[sa.Connection], T],
        *,
        lane: str = "",
        committed: Callable[[T], None] | None = None,
    ) -> T:
        """Run `work` atomically. It is on disk when this returns.

        `committed` is then called on the event loop, even if the caller was cancelled meanwhile. A cancelled
        caller's work is done before that caller's next, or never. After DATABASE_UNAVAILABLE it may have been
        committed or not.
        """
        result = await self.refusing_failure(self._backend.transact(work, lane=lane, committed=committed))
        self._outages.note_success()
        return result

    async def look_up(self, work: Callable[[sa.Connection], T]) -> T:
        """For reading a few rows by an index, all as of one moment. In SQLite it costs less than a thread."""
        return await self.refusing_failure(self._backend.look_up(work))

    async def scrub(self) -> None:
        """Leave no deleted bytes in SQLite's files. PostgreSQL's are its operator's to clear."""
        if isinstance(self._backend, SqliteFile):
            await self.refusing_failure(self._backend.scrub())

    async def refusing_failure(self, call: Awaitable[T]) -> T:
        """Raises DATABASE_UNAVAILABLE if the call fails for the database's sake."""
        try:
            return await call
        except (sa.exc.IntegrityError, sqlite3.IntegrityError):
            raise
        except (sa.exc.DBAPIError, sqlite3.Error, NoAnswerError) as error:
            raise self._outages.refusal(error) from error

    def close(self) -> None:
        self._backend.close()


def lock_installation(connection: sa.Connection) -> None:
    """Until the transaction ends, for what each process does at start. In SQLite, each has the only lock."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_STARTING_LOCK)))


def tenant_lane(tenant: str) -> str:
    return f"tenant {tenant}"


def lock_tenant(connection: sa.Connection, tenant: str) -> None:
    """Until the transaction ends, for what replicas count together: its quotas, and its audit log.

    Call it first: outside the tenant's lane, work that finds the lock taken begins again in that lane.
    """
    if connection.dialect.name == "postgresql":
        lock_in_lane(connection, tenant_lane(tenant), _TENANT_LOCKS, sa.func.hashtext(tenant))


def page_of(
    connection: sa.Connection, query: sa.Select[Any], after: int, size: int, *, backwards: bool = False
) -> tuple[Sequence[sa.Row[Any]], int]:
    """Rows past a position, and the position to go on from: 0 at the end."""
    position = query.selected_columns.position
    if backwards:
        query = query.where(position < after if after else sa.true()).order_by(position.desc())
    else:
        query = query.where(position > after).order_by(position)
    rows = connection.execute(query.limit(size + 1)).all()
    return rows[:size], rows[size - 1].position if len(rows) > size else 0


def _migrate(connection: sa.Connection) -> str:
    if connection.dialect.name == "postgresql":
        configure(connection, _MIGRATION_SETTINGS, local=True)
    lock_installation(connection)
    if not _is_up_to_date(connection):
        _upgrade(connection)
    return str(connection.execute(sa.select(tables.installation.c.id)).scalar_one())


def _is_up_to_date(connection: sa.Connection) -> bool:
    """Each migration's file is named for its revision."""
    newest = max(each.name.partition("_")[0] for each in _MIGRATIONS.glob("versions/[0-9]*.py"))
    if not sa.inspect(connection).has_table("alembic_version"):
        return False
    return connection.scalars(sa.text("SELECT version_num FROM alembic_version")).all() == [newest]


def _upgrade(connection: sa.Connection) -> None:
    # Importing Alembic takes a fifth of a start.
    import alembic.command
    import alembic.config
    import alembic.util

    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    try:
        with _migrating:
            alembic.command.upgrade(config, "head")
    except alembic.util.CommandError as error:
        raise Refusal(Reason.WRONG_STATE, f"the database is from a newer Sandward ({error})") from None
