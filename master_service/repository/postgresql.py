"""A PostgreSQL database, through a pool of connections."""

import contextlib
import functools
import json
from collections.abc import Callable
from typing import Any, TypeVar

import sqlalchemy as sa

from master_service.repository.deadlines import DeadlineThreads, current_call
from sandward.wire.errors import field_refusal

T = TypeVar("T")

# With the session of replicas.py, two masters fit in PgBouncer's default pool of 20.
POOL_SIZE = 8
# The URL's own parameters come before these, and its `options` before the server's settings below.
_CLIENT_DEFAULTS = {
    # Less than a call has, so that there is time for a second host, if the URL names one.
    "connect_timeout": "7",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
# With these, the server lets go of the locks of a master that is paused, cut off, or has given up its call.
_SERVER_DEFAULTS = {
    "idle_in_transaction_session_timeout": "5s",
    "lock_timeout": "9s",
    "statement_timeout": "10s",
    "transaction_timeout": "30s",
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "30s",
}
# PgBouncer refuses settings in the startup packet. The join leaves out those that an older server lacks.
_SET = (
    "SELECT set_config(name, wanted.value, %s) FROM pg_settings"
    " JOIN json_each_text(%s::json) AS wanted ON wanted.key = name WHERE source <> 'client'"
)
# It makes two connections, and the master doesn't start if it fails.
_FIRST_CALL_SECONDS = 30
_BACKEND = sa.select(sa.func.pg_backend_pid())


class _LockBusyError(Exception):
    def __init__(self, lane: str) -> None:
        self.lane = lane


class PostgresPool:
    def __init__(self, url: str) -> None:
        self._engine = _engine(url)
        self._snapshots = self._engine.execution_options(isolation_level="REPEATABLE READ")
        self._threads = DeadlineThreads(POOL_SIZE, "database")

    async def transact(
        self,
        work: Callable[[sa.Connection], T],
        *,
        lane: str = "",
        committed: Callable[[T], None] | None = None,
        seconds: float | None = None,
    ) -> T:
        while True:
            try:
                return await self._threads.run(
                    functools.partial(_transact, self._engine, work, lane),
                    lane=lane,
                    then=committed,
                    seconds=seconds,
                )
            except _LockBusyError as busy:
                lane = busy.lane

    async def look_up(self, work: Callable[[sa.Connection], T]) -> T:
        return await self._threads.run(lambda: _transact(self._snapshots, work, ""))

    async def require_sessions(self) -> None:
        """Refuse a pooler that lends a server's connection for less than a whole session."""

        def has_sessions() -> bool:
            # With a session each, two connections neither meet on one backend nor move to another.
            with contextlib.ExitStack() as stack:
                one, other = (stack.enter_context(self.session()) for _ in range(2))
                stack.callback(current_call.get().stop_watching)
                ones, others = ({each.scalar(_BACKEND) for _ in range(2)} for each in (one, other))
                return len(ones) == len(others) == 1 and ones != others

        if not await self._threads.run(has_sessions, seconds=_FIRST_CALL_SECONDS):
            raise field_refusal(
                "database_url",
                "leads to a pooler that shares a connection between transactions, which loses a master's"
                " locks; use session pooling (in PgBouncer, pool_mode = session), or connect directly",
            )

    def session(self) -> sa.Connection:
        """A connection of the caller's own, outside any transaction. For work that DeadlineThreads runs."""
        return self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")

    def close(self) -> None:
        self._threads.close()
        self._engine.dispose()


def configure(connection: sa.Connection, settings: dict[str, str], *, local: bool) -> None:
    """Change the server's settings, for this transaction if `local`, and otherwise for the session."""
    connection.exec_driver_sql(_SET, (local, json.dumps(settings)))


def lock_in_lane(connection: sa.Connection, lane: str, *key: Any) -> None:
    """Take an advisory lock until the transaction ends. To wait for it, the work begins again in `lane`."""
    if connection.info["lane"] == lane:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(*key)))
    elif not connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(*key))):
        raise _LockBusyError(lane)


def _transact(engine: sa.Engine, work: Callable[[sa.Connection], T], lane: str) -> T:
    with engine.connect() as connection:
        try:
            connection.info["lane"] = lane
            with connection.begin():
                return work(connection)
        finally:
            current_call.get().stop_watching()


def _engine(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text.strip())
        if url.get_backend_name() not in ("postgresql", "postgres"):
            raise ValueError(url.drivername)
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg", query={**_CLIENT_DEFAULTS, **url.query}),
            # What is read after taking a lock must show all that its last holder wrote.
            isolation_level="READ COMMITTED",
            # The threads are what bounds the connections.
            pool_size=POOL_SIZE,
            max_overflow=-1,
            pool_use_lifo=True,
        )
    except (sa.exc.ArgumentError, ValueError):
        raise field_refusal("database_url", "must be postgresql://USER:PASSWORD@HOST/DATABASE") from None
    except ImportError:
        raise field_refusal("database_url", 'needs an extra: pip install "sandward[postgres]"') from None
    # Several rows go in one statement, not a pipeline: the server never counts a stalled pipeline as idle.
    engine.dialect.use_insertmanyvalues_wo_returning = True

    @sa.event.listens_for(engine, "connect", insert=True)
    def set_up(driver: Any, _record: object) -> None:
        current_call.get().watch(driver)
        driver.execute(_SET, (False, json.dumps(_SERVER_DEFAULTS)))
        driver.commit()

    @sa.event.listens_for(engine, "checkout")
    def replace_if_dead(driver: Any, _record: object, _proxy: object) -> None:
        """The pool's own `pool_pre_ping` would come before the socket is watched, and so have no deadline."""
        current_call.get().watch(driver)
        try:
            engine.dialect.do_ping(driver)
        except engine.dialect.loaded_dbapi.Error as error:
            raise sa.exc.InvalidatePoolError(str(error)) from error

    return engine
