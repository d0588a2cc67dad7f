"""The connection: migrations at opening, and transactions off the event loop."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import alembic.command
import alembic.config
import alembic.util
import sqlalchemy as sa

from master_service.repository import tables
from sandward.wire.errors import Reason, Refusal

T = TypeVar("T")

logger = logging.getLogger(__name__)


class Database:
    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self._engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)))
        sa.event.listen(self._engine, "connect", _configure_sqlite)
        # The driver would put off BEGIN until the first write, leaving reads and DDL outside.
        sa.event.listen(
            self._engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE")
        )
        # SQLite has one writer at a time, so more threads would only wait.
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="database")

    async def open(self) -> str:
        """Bring the schema up to date. Gives the installation's id."""
        return await self.transact(_migrate)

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
        self._engine.dispose()


def page_of(
    connection: sa.Connection, query: sa.Select[Any], after: int, size: int
) -> tuple[Sequence[sa.Row[Any]], int]:
    """Rows past a position, and the position to go on from: 0 at the end."""
    position = query.selected_columns.position
    rows = connection.execute(query.where(position > after).order_by(position).limit(size + 1)).all()
    return rows[:size], rows[size - 1].position if len(rows) > size else 0


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _migrate(connection: sa.Connection) -> str:
    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        alembic.command.upgrade(config, "head")
    except alembic.util.CommandError as error:
        raise Refusal(Reason.WRONG_STATE, f"the database is from a newer Sandward ({error})") from None
    return str(connection.execute(sa.select(tables.installation.c.id)).scalar_one())
