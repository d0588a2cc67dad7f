"""Another process's lock on the SQLite file."""

import asyncio
import contextlib
import subprocess
import sys

import pytest
import sqlalchemy as sa

from master_service.repository import sqlite
from master_service.repository.database import Database
from sandward.wire.errors import Reason, Refusal

HOLDER = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute(f"PRAGMA locking_mode = {sys.argv[2]}")
database.execute("BEGIN EXCLUSIVE")
print(flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def locked(path, mode="NORMAL"):
    argv = [sys.executable, "-c", HOLDER, path, mode]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield


def read(connection):
    return connection.scalar(sa.text("SELECT last_number FROM task_counter"))


async def test_a_lock_that_keeps_readers_out_does_not_stop_the_event_loop(tmp_path):
    path = tmp_path / "master.db"
    with contextlib.closing(Database(path)) as database:
        await database.open()
    with contextlib.closing(Database(path)) as database:
        with locked(path, "EXCLUSIVE"):
            calls = asyncio.gather(database.transact(read), database.look_up(read))
            assert not (await asyncio.wait([calls], timeout=0.2))[0]
        assert await calls == [0, 0]


async def test_writes_fail_together_at_their_deadline_and_reads_go_on(tmp_path, opened, monkeypatch, caplog):
    database = await opened(tmp_path / "master.db")
    monkeypatch.setattr(sqlite, "LOCK_WAIT_SECONDS", 0.5)
    with locked(tmp_path / "master.db"):
        async with asyncio.timeout(20):  # A wait for each batch would take longer.
            ends = await asyncio.gather(
                *(database.transact(read) for _ in range(2000)), return_exceptions=True
            )
        assert {each.reason for each in ends} == {Reason.DATABASE_UNAVAILABLE}
        assert await database.look_up(read) == 0
    assert await database.transact(read) == 0
    assert caplog.text.count("the database failed") == 1


async def test_closing_does_not_wait_for_the_lock(tmp_path, opened):
    database = await opened(tmp_path / "master.db")
    with locked(tmp_path / "master.db"), pytest.raises(Refusal, match="database is locked"):
        call = asyncio.create_task(database.transact(read))
        await asyncio.sleep(0)
        async with asyncio.timeout(20):
            await asyncio.to_thread(database.close)
            await call
