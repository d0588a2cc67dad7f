"""The connection: migrations at opening, and transactions off the event loop."""

import asyncio
import collections
import contextlib
import fcntl
import logging
import os
import sqlite3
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
_Work = Callable[[sa.Connection], Any]

_SQLITE_BATCH = 64
# Either end notices within half a minute that the other's machine has gone, and so lets go of its locks.
_POSTGRESQL_OPTIONS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "options": "-c tcp_keepalives_idle=10 -c tcp_keepalives_interval=5 -c tcp_keepalives_count=3",
}
# Arbitrary keys of PostgreSQL's advisory locks. replicas.py has the rest.
_STARTING_LOCK, _TENANT_LOCKS = 0x53570001, 0x53570002
# Alembic keeps its context in module globals.
_migrating = threading.Lock()

logger = logging.getLogger(__name__)


class Database:
    def __init__(self, location: Path | str) -> None:
        """A SQLite file, or the URL of a PostgreSQL database."""
        self._engine = _sqlite(location, "IMMEDIATE") if isinstance(location, Path) else _postgresql(location)
        self._reader = _sqlite(location, "DEFERRED") if isinstance(location, Path) else None
        # One at a time: SQLite has one writer, and the audit log's chain has one end.
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="database")
        self._waiting: collections.deque[tuple[_Work, asyncio.Future[Any]]] = collections.deque()
        # What is waiting shares one commit. In PostgreSQL, that could deadlock with another process's.
        self._batch_size = _SQLITE_BATCH if isinstance(location, Path) else 1

    async def open(self) -> str:
        """Bring the schema up to date. Gives the installation's id."""
        return await self.transact(_migrate)

    @property
    def can_be_shared(self) -> bool:
        return self._engine.name == "postgresql"

    def session(self) -> sa.Connection:
        """A connection of the caller's own, outside any transaction. Blocks."""
        return self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")

    async def transact(self, work: Callable[[sa.Connection], T]) -> T:
        """Run `work` atomically. It is on disk when this returns, and goes on even if this is cancelled."""
        outcome = asyncio.get_running_loop().create_future()
        self._waiting.append((work, outcome))
        self._thread.submit(self._run_waiting)
        result: T = await outcome
        return result

    async def look_up(self, work: Callable[[sa.Connection], T]) -> T:
        """For reading a row by an index. In SQLite that waits for no writer, and costs less than a thread."""
        if self._reader is None:
            return await self.transact(work)
        try:
            with self._reader.begin() as connection:
                return work(connection)
        except (sa.exc.DatabaseError, sqlite3.Error) as error:
            raise unavailable(error) from error

    def _run_waiting(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._batch_size))]
        if not batch:
            return
        try:
            with self._engine.begin() as connection:
                ends = [
                    _attempt(connection, work) if batch[1:] else (work(connection), None) for work, _ in batch
                ]
        except Exception as error:
            ends = [(None, error)] * len(batch)
        for (_, outcome), (result, failure) in zip(batch, ends, strict=True):
            with contextlib.suppress(RuntimeError):  # Its loop has closed.
                outcome.get_loop().call_soon_threadsafe(_settle, outcome, result, failure)

    def close(self) -> None:
        self._thread.shutdown()
        for engine in filter(None, (self._reader, self._engine)):
            engine.dispose()


def _attempt(connection: sa.Connection, work: _Work) -> tuple[Any, Exception | None]:
    """One that fails takes back only its own part, unless SQLite has given up the whole transaction."""
    driver: Any = connection.connection.driver_connection
    driver.execute("SAVEPOINT work")
    try:
        return work(connection), None
    except Exception as error:
        if not driver.in_transaction:
            raise
        driver.execute("ROLLBACK TO work")
        return None, error


def _settle(outcome: "asyncio.Future[Any]", result: object, error: Exception | None) -> None:
    if isinstance(error, sa.exc.DatabaseError | sqlite3.Error) and not isinstance(
        error, sa.exc.IntegrityError
    ):
        error = unavailable(error)
    if not outcome.cancelled():
        outcome.set_exception(error) if error else outcome.set_result(result)


def unavailable(error: Exception) -> Refusal:
    cause = getattr(error, "orig", error)
    logger.error("the database failed: %s", cause)
    return Refusal(Reason.DATABASE_UNAVAILABLE, f"the database failed: {cause}")


def lock_installation(connection: sa.Connection) -> None:
    """Until the transaction ends, for what each process does at start. In SQLite, each has the only lock."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_STARTING_LOCK)))


def lock_tenant(connection: sa.Connection, tenant: str) -> None:
    """Until the transaction ends, for what replicas count together: its quotas, and its audit log."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_TENANT_LOCKS, sa.func.hashtext(tenant))))


def page_of(
    connection: sa.Connection, query: sa.Select[Any], after: int, size: int
) -> tuple[Sequence[sa.Row[Any]], int]:
    """Rows past a position, and the position to go on from: 0 at the end."""
    position = query.selected_columns.position
    rows = connection.execute(query.where(position > after).order_by(position).limit(size + 1)).all()
    return rows[:size], rows[size - 1].position if len(rows) > size else 0


def _sqlite(path: Path, locking: str) -> sa.Engine:
    if not path.exists():  # Closing any descriptor of the file would drop this process's locks on it.
        path.touch(mode=0o600)
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), connect_args={"timeout": 30})
    sa.event.listen(engine, "connect", _configure_sqlite)
    # The driver would put off BEGIN until the first write, leaving reads and DDL outside.
    sa.event.listen(
        engine, "begin", lambda each: each.connection.driver_connection.execute(f"BEGIN {locking}")
    )
    return engine


def _postgresql(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text.strip())
        if url.get_backend_name() not in ("postgresql", "postgres"):
            raise ValueError(url.drivername)
        return sa.create_engine(url.set(drivername="postgresql+psycopg"), connect_args=_POSTGRESQL_OPTIONS)
    except (sa.exc.ArgumentError, ValueError):
        raise field_refusal("database_url", "must be postgresql://USER:PASSWORD@HOST/DATABASE") from None
    except ImportError:
        raise field_refusal("database_url", 'needs an extra: pip install "sandward[postgres]"') from None


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None
    # When two turn a new file to WAL at once, SQLite fails one of them without waiting.
    folder = os.open(os.path.dirname(connection.execute("PRAGMA database_list").fetchone()[2]), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        connection.execute("PRAGMA journal_mode = WAL")
    finally:
        os.close(folder)
    for pragma in ("synchronous = FULL", "foreign_keys = ON", "cache_size = -32768"):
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
