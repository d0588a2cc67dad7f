"""The connection: migrations at opening, and transactions off the event loop."""

import asyncio
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import alembic.command
import alembic.config
import alembic.util
import sqlalchemy as sa

from master_service.repository import tables
from sandward.wire.errors import Reason, Refusal, field_refusal

T = TypeVar("T")

# Arbitrary keys of PostgreSQL's advisory locks.
_STARTING_LOCK, _MASTER_LOCK = 0x53570001, 0x53570002
# Alembic keeps its context in module globals.
_migrating = threading.Lock()

logger = logging.getLogger(__name__)


class Database:
    def __init__(self, location: Path | str) -> None:
        """A SQLite file, or the URL of a PostgreSQL database."""
        self._engine = _sqlite(location) if isinstance(location, Path) else _postgresql(location)
        # One at a time: SQLite has one writer, and the audit log's chain has one end.
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="database")
        self._master_lock: sa.Connection | None = None

    async def open(self, *, as_master: bool = False) -> str:
        """Bring the schema up to date. Gives the installation's id."""
        installation = await self.transact(_migrate)
        if as_master and self._engine.name == "postgresql":
            self._master_lock = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            if not self._master_lock.scalar(sa.select(sa.func.pg_try_advisory_lock(_MASTER_LOCK))):
                raise Refusal(Reason.WRONG_STATE, "another master is using this database")
        return installation

    async def transact(self, work: Callable[[sa.Connection], T]) -> T:
        """Run `work` in one transaction, which is on disk when this returns."""

        def run() -> T:
            try:
                with self._engine.begin() as connection:
                    return work(connection)
            except sa.exc.IntegrityError:
                raise
            except sa.exc.DatabaseError as error:
                logger.error("the database failed: %s", error.orig)
                raise Refusal(Reason.DATABASE_UNAVAILABLE, f"the database failed: {error.orig}") from error

        return await asyncio.get_running_loop().run_in_executor(self._thread, run)

    def close(self) -> None:
        self._thread.shutdown()
        if self._master_lock:
            self._master_lock.invalidate()
        self._engine.dispose()


def lock_installation(connection: sa.Connection) -> None:
    """Until the transaction ends, for what each process does at start. In SQLite, each has the only lock."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_STARTING_LOCK)))


def page_of(
    connection: sa.Connection, query: sa.Select[Any], after: int, size: int
) -> tuple[Sequence[sa.Row[Any]], int]:
    """Rows past a position, and the position to go on from: 0 at the end."""
    position = query.selected_columns.position
    rows = connection.execute(query.where(position > after).order_by(position).limit(size + 1)).all()
    return rows[:size], rows[size - 1].position if len(rows) > size else 0


def _sqlite(path: Path) -> sa.Engine:
    if not path.exists():  # Closing any descriptor of the file would drop this process's locks on it.
        path.touch(mode=0o600)
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), connect_args={"timeout": 30})
    sa.event.listen(engine, "connect", _configure_sqlite)
    # The driver would put off BEGIN until the first write, leaving reads and DDL outside.
    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
    return engine


def _postgresql(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text.strip())
        if url.get_backend_name() not in ("postgresql", "postgres"):
            raise ValueError(url.drivername)
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"), connect_args={"connect_timeout": 10}
        )
    except (sa.exc.ArgumentError, ValueError):
        raise field_refusal("database_url", "must be postgresql://USER:PASSWORD@HOST/DATABASE") from None
    except ImportError:
        raise field_refusal("database_url", 'needs the postgres extra: pip install ".[postgres]"') from None


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _migrate(connection: sa.Connection) -> str:
    lock_installation(connection)
    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        with _migrating:
            alembic.command.upgrade(config, "head")
    except alembic.util.CommandError as error:
        raise Refusal(Reason.WRONG_STATE, f"the database is from a newer Sandward ({error})") from None
    return str(connection.execute(sa.select(tables.installation.c.id)).scalar_one())
