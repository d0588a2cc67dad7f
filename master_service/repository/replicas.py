"""The Replicas port. A master's presence, and its hold on a chat, are locks of one PostgreSQL session.

So they end the moment that it dies, and need no clock.
"""

import asyncio
import contextlib
import hashlib
import json
import secrets
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import sqlalchemy as sa

from master_service.repository.database import Database, unavailable
from sandward.wire.errors import Reason, Refusal

T = TypeVar("T")

_ADMISSION, _MASTERS, _SIGNERS = 0x53570003, 0x53570004, 0x53570005
_HELD = sa.text(
    "SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2 AND classid = :kind"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.005, 0.25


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
        self._thread = ThreadPoolExecutor(1, "replicas")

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
        while not await self._run(
            lambda session: session.scalar(sa.select(sa.func.pg_try_advisory_lock(number)))
        ):
            await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
        try:
            yield
        finally:
            with contextlib.suppress(Refusal):
                await self._run(
                    lambda session: session.execute(sa.select(sa.func.pg_advisory_unlock(number)))
                )

    def close(self) -> None:
        self._thread.shutdown()
        self._leave()

    async def _present(self) -> set[str]:
        return await self._run(lambda session: set(map(str, session.scalars(_HELD, {"kind": _MASTERS}))))

    async def _run(self, work: Callable[[sa.Connection], T]) -> T:
        def run() -> T:
            try:
                return work(self._session or self._join())
            except Exception as error:
                self._leave()
                if isinstance(error, sa.exc.DBAPIError):
                    raise unavailable(error) from error
                raise

        return await asyncio.get_running_loop().run_in_executor(self._thread, run)

    def _join(self) -> sa.Connection:
        session = self._session = self._database.session()
        admit = sa.func.pg_try_advisory_lock if self._local_backends else sa.func.pg_try_advisory_lock_shared
        if not session.scalar(sa.select(admit(_ADMISSION, 0))):
            whose = (
                f"this one's {' and '.join(self._local_backends)}" if self._local_backends else "that one's"
            )
            problem = f"another master is using this database, and {whose} backend can't be shared"
            raise Refusal(Reason.WRONG_STATE, problem)
        for kind, number in ((_SIGNERS, self._signer), (_MASTERS, self._number)):
            session.execute(sa.select(sa.func.pg_advisory_lock_shared(kind, number)))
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
