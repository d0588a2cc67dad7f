"""The Replicas port. A master's presence, and its hold on a chat, are locks of one PostgreSQL session.

So they end the moment that it dies. One that is paused or cut off stops using its session, which the server
then ends.
"""

import asyncio
import collections
import contextlib
import hashlib
import json
import secrets
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

import sqlalchemy as sa

from master_service.repository.database import Database
from master_service.repository.deadlines import DeadlineThreads, current_call
from master_service.repository.postgresql import configure
from sandward.wire.errors import Reason, Refusal

T = TypeVar("T")

_ADMISSION, _MASTERS, _SIGNERS = 0x53570003, 0x53570004, 0x53570005
_LOCKS = (
    "FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2 AND classid = :kind"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_HELD = sa.text(f"SELECT objid {_LOCKS}")
_END_HOLDER = sa.text(f"SELECT pg_terminate_backend(pid) {_LOCKS} AND objid = :number")
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.005, 0.25
# A replica that has not used its session for this long has gone. `look` must be called more often.
SILENCE_SECONDS = 30


class Alone:
    """For SQLite, where the state folder's lock admits one master."""

    own_id = ""

    async def is_alive(self, master_id: str) -> bool:
        return master_id == self.own_id

    def holding(self, tenant: str, chat_id: str) -> contextlib.AbstractAsyncContextManager[object]:
        return contextlib.nullcontext()


class PostgresReplicas:
    def __init__(self, database: Database, signer: str, local_backends: list[str]) -> None:
        self._database = database
        self._signer = int(signer, 16) >> 1
        self._local_backends = local_backends
        self._number = 1 + secrets.randbelow(2**31 - 1)
        self.own_id = "" if local_backends else str(self._number)
        self._alive: set[str] = set()
        self._session: sa.Connection | None = None
        self._thread = DeadlineThreads(1, "replicas")
        # Chats' locks to let go of. Whichever call comes next does it.
        self._finished: collections.deque[sa.Cast[int]] = collections.deque()

    async def look(self) -> bool:
        """Join, or join again after a lost connection. Whether a master has gone since the last look."""
        before, self._alive = self._alive, await self._present()
        return bool(before - self._alive)

    async def is_alive(self, master_id: str) -> bool:
        if master_id != self.own_id and master_id not in self._alive:
            self._alive |= await self._present()
        return master_id == self.own_id or master_id in self._alive

    @contextlib.asynccontextmanager
    async def holding(self, tenant: str, chat_id: str) -> AsyncIterator[None]:
        """If the session is lost meanwhile, each record's version still refuses a stale save."""
        key = int.from_bytes(hashlib.sha256(json.dumps([tenant, chat_id]).encode()).digest()[:8], signed=True)
        pause, number = _FIRST_PAUSE_SECONDS, sa.cast(key, sa.BigInteger)

        def take(session: sa.Connection) -> bool:
            if held := bool(session.scalar(sa.select(sa.func.pg_try_advisory_lock(number)))):
                taken.append(number)
            return held

        taken: list[sa.Cast[int]] = []
        database_is_away = False
        try:
            while not await self._run(take):
                await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
            yield
        except Refusal as refusal:
            database_is_away = refusal.reason == Reason.DATABASE_UNAVAILABLE
            raise
        finally:
            self._finished.extend(taken)
            if taken and not database_is_away:  # Its caller has waited for one deadline already.
                with contextlib.suppress(Refusal):
                    await self._run(lambda _: None)

    def close(self) -> None:
        self._thread.close()
        self._leave()

    async def _present(self) -> set[str]:
        return await self._run(lambda session: set(map(str, session.scalars(_HELD, {"kind": _MASTERS}))))

    async def _run(self, work: Callable[[sa.Connection], T]) -> T:
        def attempt() -> T:
            try:
                if self._session:
                    current_call.get().watch(self._session.connection.driver_connection)
                session = self._session or self._join()
                while self._finished:
                    session.execute(sa.select(sa.func.pg_advisory_unlock(self._finished.popleft())))
                return work(session)
            except Exception:
                self._leave()
                raise

        def run() -> T:
            if self._session:
                with contextlib.suppress(sa.exc.DBAPIError):  # It may have ended since its last use.
                    return attempt()
            return attempt()

        return await self._database.refusing_failure(self._thread.run(run))

    def _join(self) -> sa.Connection:
        session = self._session = self._database.session()
        self._finished.clear()
        # A master with local backends has no replica that could take over from it.
        silence = 0 if self._local_backends else SILENCE_SECONDS
        configure(session, {"idle_session_timeout": f"{silence}s"}, local=False)
        # The server may not know yet that this master gave up its last session, which still has its locks.
        session.execute(_END_HOLDER, {"kind": _MASTERS, "number": self._number})
        session.execute(sa.select(sa.func.pg_advisory_lock(_MASTERS, self._number)))
        admit = sa.func.pg_try_advisory_lock if self._local_backends else sa.func.pg_try_advisory_lock_shared
        if not session.scalar(sa.select(admit(_ADMISSION, 0))):
            whose = (
                f"this one's {' and '.join(self._local_backends)}" if self._local_backends else "that one's"
            )
            problem = f"another master is using this database, and {whose} backend can't be shared"
            raise Refusal(Reason.WRONG_STATE, problem)
        session.execute(sa.select(sa.func.pg_advisory_lock_shared(_SIGNERS, self._signer)))
        if set(session.scalars(_HELD, {"kind": _SIGNERS})) != {self._signer}:
            raise Refusal(
                Reason.WRONG_STATE, "another master is using this database, with another signing key"
            )
        return session

    def _leave(self) -> None:
        if self._session:
            self._session.invalidate()
            self._session.close()
            self._session = None
