"""The pool, its deadlines and its locks, on a real PostgreSQL."""

import asyncio
import contextlib
import logging
import os
import signal
import threading

import psycopg
import pytest
import sqlalchemy as sa

from master_service.adapter.escalation.engine import build_engine
from master_service.domain.tickets import ActionSubject, AuditEntry, Cursor, Ticket
from master_service.repository import deadlines, postgresql, replicas
from master_service.repository.database import Database, lock_tenant
from master_service.repository.ledger import SqlLedger
from master_service.repository.postgresql import POOL_SIZE
from master_service.repository.replicas import PostgresReplicas
from sandward.client import UnavailableError
from sandward.wire.errors import Reason, Refusal
from tests.repository.servers import Wire, paused, pgbouncer
from tests.support.calls import refused, sh

MANY = 3 * POOL_SIZE
OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


def scalar(database, text):
    return database.transact(lambda connection: connection.scalar(sa.text(text)))


def append(ledger, tenant, kind="note"):
    return ledger.write(tenant, lambda page: page.append(AuditEntry(1.0, kind, "chat", "sandbox")))


async def fill_pool(database):
    everyone = threading.Barrier(POOL_SIZE, timeout=8)
    await asyncio.gather(*(database.transact(lambda _: everyone.wait()) for _ in range(POOL_SIZE)))


async def reasons(calls):
    return {getattr(each, "reason", each) for each in await asyncio.gather(*calls, return_exceptions=True)}


@contextlib.asynccontextmanager
async def stalled(database, take_lock):
    """A transaction that takes a lock, and then does nothing until the block ends."""
    has_it, may_end = threading.Event(), threading.Event()
    call = asyncio.create_task(
        database.transact(lambda connection: (take_lock(connection), has_it.set(), may_end.wait(30)))
    )
    try:
        assert await asyncio.to_thread(has_it.wait, 30)
        yield call
    finally:
        may_end.set()
        await asyncio.wait([call])


def lock_counter(connection):
    connection.execute(sa.text("SELECT * FROM task_counter FOR UPDATE"))


def lock_ann(connection):
    lock_tenant(connection, "ann")


async def test_held_locks_take_one_connection_each_and_the_rest_serve_others(url, opened):
    database, other = await opened(url), await opened(url)
    ledger, tasks = SqlLedger(database), build_engine(database, {}, {}, 30, None).store
    async with stalled(other, lambda connection: (lock_ann(connection), lock_counter(connection))):
        waiting = asyncio.gather(
            *(append(ledger, "ann", str(number)) for number in range(MANY)),
            *(database.transact(lock_ann) for _ in range(MANY)),
            *(tasks.write(lambda page: None) for _ in range(MANY)),
        )
        while await scalar(database, f"SELECT count(*) {OTHERS} AND wait_event_type = 'Lock'") < 2:
            await asyncio.sleep(0.01)
        await append(ledger, "bob")
        assert await scalar(database, f"SELECT count(*) {OTHERS} AND wait_event_type = 'Lock'") == 2
        assert not waiting.done() and await ledger.head("ann") == 0
    await waiting
    records, _ = await ledger.audit_page("ann", "", after=0, size=MANY)
    assert [each.kind for each in records] == list(map(str, range(MANY)))


async def test_replicas_that_write_one_new_row_at_once_lose_nothing(url, opened):
    def advance(page):
        page.set_cursor("sandbox", Cursor("boot", page.cursor("sandbox").sequence + 1))

    ledgers = [SqlLedger(await opened(url)) for _ in range(3)]
    await asyncio.gather(*(each.write("ann", advance) for each in ledgers * 10))
    assert await ledgers[0].write("ann", lambda page: page.cursor("sandbox")) == Cursor("boot", 30)


async def test_a_ticket_is_announced_after_its_commit_even_if_its_writer_is_cancelled(
    url, opened, monkeypatch
):
    database = await opened(url)
    slow_commit = """
        CREATE FUNCTION slow() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(0.2); RETURN NULL; END'
            LANGUAGE plpgsql;
        CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON tickets INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION slow()
    """
    await database.transact(lambda connection: connection.exec_driver_sql(slow_commit))
    ledger = SqlLedger(database)
    ticket = Ticket("t", "ann", "c", "s", "b", "a", "d", "r", ActionSubject({}), 1, 2, 3)
    monkeypatch.setattr(deadlines, "_CANCEL_GRACE_SECONDS", 10)  # So that a busy machine doesn't cut it.
    changed = ledger.next_change()
    writer = asyncio.create_task(
        ledger.write("ann", lambda page: page.save_ticket(ticket, AuditEntry(1.0, "ticket", "c", "s")))
    )
    await asyncio.sleep(0)
    writer.cancel()
    async with asyncio.timeout(20):
        await changed()
    assert await ledger.ticket("t")
    await asyncio.wait([writer])


async def test_a_cancelled_write_is_done_before_its_callers_next_read_or_never(url, opened):
    database = await opened(url)
    for seconds in (0.1, 1.5):
        update = f"UPDATE task_counter SET last_number = last_number + 1 FROM pg_sleep({seconds}) RETURNING 1"
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01):
                await scalar(database, update)
        seen = await scalar(database, "SELECT last_number FROM task_counter")
        assert seen == await scalar(database, "SELECT last_number FROM task_counter FOR UPDATE") <= 1


async def test_a_look_up_sees_one_moment(url, opened):
    def read_twice(connection):
        before = connection.scalar(sa.text("SELECT last_number FROM task_counter"))
        with psycopg.connect(url) as other:
            other.execute("UPDATE task_counter SET last_number = 7")
        return before, connection.scalar(sa.text("SELECT last_number FROM task_counter"))

    assert await (await opened(url)).look_up(read_twice) == (0, 0)


async def test_calls_fail_in_time_while_it_is_paused_and_work_when_it_is_back(
    url, opened, postgres, short_deadlines, caplog
):
    database = await opened(url)
    with contextlib.closing(PostgresReplicas(database, "aaaa", ["process"])) as alone:
        await alone.look(), await fill_pool(database)
        with caplog.at_level(logging.INFO):
            caplog.clear()
            with paused(postgres), short_deadlines():
                calls = [alone.look(), alone.look(), *(scalar(database, "SELECT 1") for _ in range(MANY))]
                assert await reasons(calls) == {Reason.DATABASE_UNAVAILABLE}
            await fill_pool(database), await alone.look()
    logged = [
        each.message for each in caplog.records if not each.name.startswith("sqlalchemy") or each.levelno > 20
    ]
    assert len(logged) == 2 and logged[1] == "the database answers again"


async def test_a_master_that_was_cut_off_with_no_reset_joins_again(url, opened, short_deadlines):
    with contextlib.closing(Wire(url)) as wire:
        database = await opened(wire.url)
        with contextlib.closing(PostgresReplicas(database, "aaaa", ["process"])) as alone:
            await alone.look(), await fill_pool(database)
            wire.cut()
            with short_deadlines():
                assert await reasons([alone.look(), scalar(database, "SELECT 1")]) == {
                    Reason.DATABASE_UNAVAILABLE
                }
            # Its old session still has the lock that admits one master, and seven in the pool are dead.
            await alone.look()
            await fill_pool(database)


async def test_connections_that_the_server_ended_fail_no_call(url, opened):
    database = await opened(url)
    with contextlib.closing(PostgresReplicas(database, "aaaa", [])) as replica:
        await replica.look(), await fill_pool(database)
        with psycopg.connect(url) as admin:
            assert (
                len(admin.execute(f"SELECT pg_terminate_backend(pid, 5000) {OTHERS}").fetchall()) > POOL_SIZE
            )
        await replica.look(), await fill_pool(database)


@pytest.mark.parametrize("take_lock", [lock_ann, lock_counter])
async def test_a_stalled_replica_loses_its_transactions_lock(url, opened, monkeypatch, take_lock):
    database, limit = await opened(url), "idle_in_transaction_session_timeout"
    assert await scalar(database, f"SHOW {limit}") == "5s"
    monkeypatch.setitem(postgresql._SERVER_DEFAULTS, limit, "1s")
    async with stalled(await opened(url), take_lock) as call:
        await database.transact(take_lock)
        assert not call.done()
    assert call.exception().reason == Reason.DATABASE_UNAVAILABLE


async def test_rows_are_not_sent_in_a_pipeline_in_which_a_stalled_replica_would_keep_its_lock(
    url, opened, monkeypatch
):
    ledger, entry = SqlLedger(await opened(url)), AuditEntry(1.0, "note", "chat", "sandbox")
    monkeypatch.delattr(psycopg.Connection, "pipeline")
    await ledger.write("ann", lambda page: (page.append(entry), page.append(entry)))
    assert await ledger.head("ann") == 2


async def test_a_silent_replica_loses_its_chats(url, opened, monkeypatch):
    database = await opened(url)
    with contextlib.ExitStack() as stack:
        one, two = (
            stack.enter_context(contextlib.closing(PostgresReplicas(database, "aaaa", []))) for _ in range(2)
        )
        await one.look()
        monkeypatch.setattr(replicas, "SILENCE_SECONDS", 1)
        async with two.holding("ann", "chat"), asyncio.timeout(20), one.holding("ann", "chat"):
            while await one.is_alive(two.own_id):
                await one.look()


@pytest.mark.long
def test_a_master_answers_and_shuts_down_while_postgresql_is_paused(url, new_master, postgres):
    master = new_master({"database_url": url})
    with master.client() as client:
        client.submit_task("before")
        with paused(postgres):
            with refused(UnavailableError, "DATABASE_UNAVAILABLE"):
                client.list_tasks()
            master.process.send_signal(signal.SIGTERM)
            assert master.process.wait(30) == 0
    master.process = master.process.stdout.close()
    assert "Traceback" not in master.log.read_text()


async def test_the_urls_own_parameters_come_before_ours(url, opened):
    own = (
        "?options=-c%20statement_timeout%3D77s%20-c%20work_mem%3D7MB&keepalives_idle=77&application_name=mine"
    )
    database = await opened(url + own)
    settings = ("statement_timeout", "work_mem", "application_name", "lock_timeout")
    assert [await scalar(database, f"SHOW {each}") for each in settings] == ["77s", "7MB", "mine", "9s"]
    used = await database.transact(
        lambda connection: connection.connection.driver_connection.info.get_parameters()
    )
    assert (used["keepalives_idle"], used["keepalives_count"]) == ("77", "3")


@pytest.fixture
def bounced(url, scratch, needs, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
    with contextlib.ExitStack() as stack:
        yield lambda settings: stack.enter_context(pgbouncer(needs("pgbouncer"), scratch, url, settings))


def test_a_master_works_through_pgbouncers_session_pooling(bounced, new_master):
    url = bounced("pool_mode = session")
    with new_master({"database_url": url}).client() as client:
        submitted = [client.submit_task("work").task_id for _ in range(10)]
        assert [each.task_id for each in client.list_tasks()[0]] == submitted
        with client.create("chat") as sandbox:
            assert sh(sandbox, "echo hello") == "hello\n"
    with pytest.raises(AssertionError, match="another master is using this database"):
        new_master({"database_url": url})


@pytest.mark.parametrize("more", ["", "server_round_robin = 1"])
async def test_transaction_pooling_is_refused(bounced, more):
    url = bounced(f"pool_mode = transaction\n{more}")
    with psycopg.connect(url) as one, psycopg.connect(url) as other:  # So that it has several backends.
        one.execute("SELECT 1"), other.execute("SELECT 1")
    with contextlib.closing(Database(url)) as database, pytest.raises(Refusal, match="pool_mode = session"):
        await database.open()
