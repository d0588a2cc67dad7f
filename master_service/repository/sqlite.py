"""A SQLite file. It has one writer, so one thread runs all transactions, and those waiting share a commit."""

import asyncio
import collections
import contextlib
import contextvars
import fcntl
import math
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

import sqlalchemy as sa

T = TypeVar("T")
_End = tuple[Any, Exception | None]

# How long a call waits for another process's lock. SQLite waits a slice at a time, as it can't be woken.
LOCK_WAIT_SECONDS = 30
_SLICE_SECONDS = 1
_BATCH = 64
_LOG_TRIES = 3
# SQLite's own default for when it copies its log into the database.
_LOG_PAGES = 1000
_CACHE = "PRAGMA cache_size = -32768"
# What a savepoint would take back is else written to a temporary file.
_JOURNALS_IN_MEMORY = "PRAGMA temp_store = MEMORY"


class SpareRoom(Protocol):
    """What is held back on the file's disk, for when that is full."""

    def spend(self) -> object: ...

    def is_at_last_resort(self) -> bool: ...


@dataclass
class _Call:
    work: Callable[[sa.Connection], Any]
    committed: Callable[[Any], None] | None
    deadline: float
    outcome: "asyncio.Future[Any]"
    context: contextvars.Context = field(default_factory=contextvars.copy_context)

    def settle(self, result: object, error: Exception | None) -> None:
        if not self.outcome.cancelled():
            self.outcome.set_exception(error) if error else self.outcome.set_result(result)
        if self.committed and not error:
            self.committed(result)


class SqliteFile:
    def __init__(self, path: Path, spare: SpareRoom | None) -> None:
        self._spare = spare
        if not path.exists():  # Closing any descriptor of the file would drop this process's locks on it.
            path.touch(mode=0o600)
        self._writer = _engine(path, _SLICE_SECONDS, _configure_writer)
        # It runs on the event loop, and so must wait for no lock.
        self._reader = _engine(path, 0, lambda connection, _: connection.execute(_CACHE))
        # The reader's idle connections. Taking one from its pool costs more than a look-up does.
        self._kept: list[sa.Connection] = []
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="database")
        self._waiting: collections.deque[_Call] = collections.deque()
        self._last_run: Future[None] | None = None
        self._closing = False

    async def transact(
        self,
        work: Callable[[sa.Connection], T],
        *,
        lane: str = "",
        committed: Callable[[T], None] | None = None,
    ) -> T:
        """All calls run in the order that they were made, so lanes need no more."""
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        call = _Call(work, committed, deadline, asyncio.get_running_loop().create_future())
        self._waiting.append(call)
        # A run that has yet to begin will take this call too.
        if not self._last_run or self._last_run.running() or self._last_run.done():
            self._last_run = self._thread.submit(self._run_waiting)
        result: T = await call.outcome
        return result

    async def look_up(self, work: Callable[[sa.Connection], T]) -> T:
        try:
            return self._read(work)
        except Exception as error:
            if not _is_busy(error):
                raise
        return await self.transact(work)

    async def scrub(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._rewrite)

    def close(self) -> None:
        self._closing = True
        self._thread.shutdown()
        while self._kept:
            self._kept.pop().close()
        self._reader.dispose()
        self._writer.dispose()

    def _read(self, work: Callable[[sa.Connection], T]) -> T:
        try:
            connection = self._kept.pop()
        except IndexError:
            connection = self._reader.connect()
        try:
            driver: Any = connection.connection.dbapi_connection
            driver.execute("BEGIN")
            result = work(connection)
            driver.execute("ROLLBACK")
        except BaseException:
            connection.close()
            raise
        self._kept.append(connection)
        return result

    def _run_waiting(self) -> None:
        # For a full disk. The batch is tried again after each.
        remedies = list(all_remedies := (self._reuse_log, self._free_room, self._reuse_log))
        while self._waiting:
            batch: list[_Call] = []
            try:
                with _transaction(self._writer) as connection:
                    self._spare_the_last_room(connection)
                    batch = self._next_batch()
                    ends = [
                        _attempt(connection, call) if batch[1:] else (call.work(connection), None)
                        for call in batch
                    ]
            except Exception as error:
                if _code(error) == sqlite3.SQLITE_FULL and remedies:
                    with contextlib.suppress(OSError, sqlite3.Error):
                        remedies.pop(0)()
                    self._waiting.extendleft(reversed(batch))
                    continue
                batch = batch or (self._overdue() if _is_busy(error) else self._next_batch())
                ends = [(None, error)] * len(batch)
                if _code(error) == sqlite3.SQLITE_FULL and batch[1:]:
                    ends = list(map(self._alone, batch))  # Those that only read need no room.
            _end(list(zip(batch, ends, strict=True)))
            remedies = list(all_remedies)

    def _free_room(self) -> None:
        if self._spare:
            self._spare.spend()

    def _spare_the_last_room(self, connection: sa.Connection) -> None:
        """A copy of the log that doesn't fit takes all that is free, and is tried again after each commit."""
        pages = 0 if self._spare and self._spare.is_at_last_resort() else _LOG_PAGES
        driver: Any = connection.connection.dbapi_connection
        driver.execute(f"PRAGMA wal_autocheckpoint = {pages}")

    def _alone(self, call: _Call) -> _End:
        try:
            with _transaction(self._writer) as connection:
                return call.work(connection), None
        except Exception as error:
            return None, error

    def _rewrite(self) -> None:
        """`secure_delete` would miss what was freed before it was set, and what a split left in a page."""
        with contextlib.closing(self._writer.raw_connection()) as connection:
            cursor = connection.cursor()
            cursor.execute("PRAGMA temp_store = FILE")  # Its copy is as large as the database.
            try:
                cursor.execute("VACUUM")
            finally:
                cursor.execute(_JOURNALS_IN_MEMORY)
            for _ in range(_LOG_TRIES):
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                if not cursor.fetchall()[0][0]:
                    return
        raise sqlite3.OperationalError("another process is reading the database, so its log can't be emptied")

    def _reuse_log(self) -> None:
        """The next commit then overwrites the log from its start, and needs no new room."""
        with contextlib.closing(self._writer.raw_connection()) as connection:
            connection.cursor().execute("PRAGMA wal_checkpoint(RESTART)")

    def _next_batch(self) -> list[_Call]:
        return [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]

    def _overdue(self) -> list[_Call]:
        now, overdue = math.inf if self._closing else time.monotonic(), []
        while self._waiting and self._waiting[0].deadline <= now:
            overdue.append(self._waiting.popleft())
        return overdue


def _end(ended: list[tuple[_Call, _End]]) -> None:
    """Wakes a loop once for all its calls, as each waking hands it the GIL."""

    def settle(loop: asyncio.AbstractEventLoop) -> None:
        for call, end in ended:
            if call.outcome.get_loop() is loop:
                loop.call_soon(call.settle, *end, context=call.context)

    for loop in {call.outcome.get_loop() for call, _ in ended}:
        with contextlib.suppress(RuntimeError):  # It has closed.
            loop.call_soon_threadsafe(settle, loop)


def _is_busy(error: Exception) -> bool:
    return _code(error) == sqlite3.SQLITE_BUSY


def _code(error: Exception) -> int:
    # The low byte is the primary code.
    return getattr(getattr(error, "orig", error), "sqlite_errorcode", 0) & 0xFF


def _attempt(connection: sa.Connection, call: _Call) -> _End:
    """One that fails takes back only its own part, unless SQLite has given up the whole transaction."""
    driver: Any = connection.connection.dbapi_connection
    driver.execute("SAVEPOINT work")
    try:
        return call.work(connection), None
    except Exception as error:
        if not driver.in_transaction:
            raise
        driver.execute("ROLLBACK TO work")
        return None, error


@contextlib.contextmanager
def _transaction(engine: sa.Engine) -> Iterator[sa.Connection]:
    with engine.begin() as connection:
        # The driver would put off BEGIN until the first write, leaving reads and DDL outside.
        driver: Any = connection.connection.dbapi_connection
        driver.execute("BEGIN IMMEDIATE")
        yield connection


def _engine(path: Path, timeout: float, configure: Callable[[Any, object], None]) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": timeout, "isolation_level": None},
    )
    sa.event.listen(engine, "connect", configure)
    return engine


def _configure_writer(connection: Any, _record: object) -> None:
    # When two turn a new file to WAL at once, SQLite fails one of them without waiting.
    folder = os.open(os.path.dirname(connection.execute("PRAGMA database_list").fetchone()[2]), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        connection.execute("PRAGMA journal_mode = WAL")
    finally:
        os.close(folder)
    for pragma in ("PRAGMA synchronous = FULL", "PRAGMA foreign_keys = ON", _CACHE, _JOURNALS_IN_MEMORY):
        connection.execute(pragma)
