"""Waiting calls of the SDK and the CLI, while the master and its gateway restart."""

import asyncio
import contextlib
import signal
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandward.cli.console import Inbox
from sandward.client import AsyncClient, Client, InvalidArgumentError, UnavailableError
from sandward.client.outages import with_master
from sandward.master.v1.approval_pb2 import Ticket
from tests.gateway.test_mcp import call, connected
from tests.support.calls import refused, sh
from tests.support.processes import eventually

UNTIL_RELEASED = "until [ -e /tmp/go ]; do sleep 0.05; done"


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(12)
    yield pool
    pool.shutdown(wait=False, cancel_futures=True)


@pytest.fixture
def spawn():
    started = []

    def start(master, *words, env, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            **options,
        }
        started.append(subprocess.Popen(master.command(*words), env=master.env | env, text=True, **options))
        return started[-1]

    yield start
    for each in started:
        with each:
            each.kill()


def has_run(sandbox, words):
    return any(words in each.summary for each in sandbox.list_actions())


@pytest.mark.parametrize(
    ("through_gateway", "ending"),
    [(False, signal.SIGKILL), pytest.param(True, signal.SIGTERM, marks=pytest.mark.long)],
)
@pytest.mark.long
def test_waits_on_the_master_ride_out_its_restart(
    new_master, scratch, threads, spawn, through_gateway, ending
):
    (scratch / "folder").mkdir()
    master = new_master(
        {"tenants": {"default": {"workspace_roots": [str(scratch)]}}}, gateway=through_gateway
    )
    address = master.gateway if through_gateway else master.address
    with Client(address, master.token) as client:
        env = {"SANDWARD_ADDRESS": address, "SANDWARD_API_TOKEN": client.create_key("s", ["service"]).token}
        sandbox = client.create("c", workspace=scratch / "folder", policy={"filesystem": {"staged": True}})
        sh(sandbox, "echo new > file")
        client.reject(client.apply_changes("c").ticket_id)
        task_id = client.submit_task("first").task_id
        tasks, tickets = client.watch_tasks(task_id=task_id), client.watch_tickets()
        quiet = threads.submit(next, client.watch_tasks(client.list_tasks()[1], task_id=task_id))
        waiting = threads.submit(client.wait_for_task, task_id)
        applying = spawn(master, "changes", "c", "--apply", env=env)
        submitting = spawn(master, "task", "submit", "second", "--wait", env=env)
        ticket_id, second_id = (each.stderr.readline().split()[-1] for each in (applying, submitting))
        assert [next(tasks).status for _ in range(2)] == ["INIT", "HUMAN_WORKING"]
        assert next(tickets).ticket.ticket_id == ticket_id

        master.kill(ending)
        master.start()
        with master.client() as operator:
            operator.approve(ticket_id)
            for each in (task_id, second_id):
                operator.resolve_task(each, "done")
        assert waiting.result(60).status == next(tasks).status == "COMPLETED" and quiet.result(60).cursor
        closed = next(tickets).ticket
        assert (closed.ticket_id, closed.state) == (ticket_id, Ticket.STATE_APPROVED)
        assert (applying.wait(60), submitting.wait(60)) == (0, 0), (
            applying.stderr.read(),
            submitting.stderr.read(),
        )
        assert (scratch / "folder/file").read_text() == "new\n"


@pytest.mark.long
async def test_waits_on_a_sandbox_ride_out_the_gateways_restart(new_master, scratch, threads, spawn):
    (scratch / "old").write_text("old")
    master = new_master(
        {"tenants": {"default": {"workspace_roots": [str(scratch)]}}}, gateway=True, gated=True
    )
    master.env |= {"SANDWARD_ADDRESS": master.gateway}
    with Client(master.gateway, master.token) as client, master.client() as operator:
        sandbox, direct = client.create("c", workspace=scratch), operator.connect("c")
        held = spawn(master, "exec", "c", "-c", "pkill nothing; echo approved", env={})
        typing = spawn(master, "exec", "c", "--", "cat", env={}, stdin=subprocess.PIPE)
        forwarding = spawn(master, "forward", "c", "8000", env={})
        deleting = threads.submit(sandbox.files.delete, "old", allow_missing=True)
        running = threads.submit(
            sandbox.run, f"echo once >> /tmp/runs; {UNTIL_RELEASED}; cat /tmp/runs", yield_after=120
        )
        async with connected(master, "--chat", "c", "--workspace", str(scratch)) as session:
            tool = asyncio.create_task(
                call(session, "shell", command=f"{UNTIL_RELEASED}; echo tool", yield_after=120)
            )

            def restart():
                assert "leads to" in forwarding.stdout.readline()
                eventually(lambda: all(has_run(direct, each) for each in ("once", "tool")))
                eventually(lambda: len(operator.list_tickets()) == 2)
                print("one", file=typing.stdin, flush=True)
                assert typing.stdout.readline() == "one\n"
                master.kill()
                print("two", file=typing.stdin, flush=True)
                assert "trying again" in forwarding.stderr.readline()
                master.start()
                for ticket in operator.list_tickets():
                    operator.approve(ticket.ticket_id)
                sh(direct, "touch /tmp/go")

            await asyncio.to_thread(restart)
            failed, text = await tool
        assert not failed and text.startswith("tool\n")
        assert (held.communicate(timeout=60)[0], held.returncode) == ("approved\n", 0)
        assert (typing.communicate(timeout=60)[0], typing.returncode) == ("two\n", 0)
        assert running.result(60).output == "once\n" and forwarding.poll() is None
        deleting.result(60)
        assert not (scratch / "old").exists()


@pytest.mark.long
def test_a_create_that_waits_for_its_entrypoint_rides_out_a_restart(new_master, scratch, threads):
    master = new_master()
    server = "touch began; until [ -e go ]; do sleep 0.05; done; exec python3 -m http.server 8000"
    policy = {"entrypoint": {"argv": ["sh", "-c", f"sleep 0.3; {server}"], "port": 8000}}
    with master.client() as client:
        creating = threads.submit(client.create, "c", workspace=scratch, policy=policy)
        eventually(lambda: (scratch / "began").exists() or creating.done())
        master.kill()
        master.start()
        (scratch / "go").touch()
        assert sh(creating.result(60), "echo up") == "up\n" and len(client.list_leases("c")) == 1


@pytest.mark.long
def test_a_master_that_stays_away_ends_in_a_clear_error(new_master, spawn):
    master = new_master(gateway=True)
    with Client(master.address, master.token, reconnect_timeout=0.5) as client, master.client() as patient:
        patient.create("c")
        task_id = client.submit_task("help").task_id
        waiting = spawn(master, "task", "submit", "x", "--wait", env={"SANDWARD_RECONNECT_TIMEOUT": "0.5"})
        running = spawn(
            master, "exec", "c", "-c", "echo on; sleep 300", env={"SANDWARD_ADDRESS": master.gateway}
        )
        assert "waiting for" in waiting.stderr.readline() and running.stdout.readline() == "on\n"
        master.kill()
        with refused(UnavailableError, "", "gave up after 0.5 s"):
            client.wait_for_task(task_id)
        assert waiting.wait(60) == 1 and "gave up after 0.5 s" in waiting.stderr.read()
        running.send_signal(signal.SIGINT)
        assert running.wait(60) == 125 and "may still be running" in running.stderr.read()
        with refused(UnavailableError, "", "nothing answers"):
            patient.create("d")


async def test_a_first_call_with_no_master_fails_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with AsyncClient(f"127.0.0.1:{closed.getsockname()[1]}", "key") as client, asyncio.timeout(60):
            for waiting in (client.wait_for_task("t"), anext(client.watch_tickets()), client.create("c")):
                with refused(UnavailableError, "", "nothing answers"):
                    await waiting


@pytest.mark.parametrize("value", ["soon", "-1", "nan"])
def test_a_bad_reconnect_timeout_is_named(monkeypatch, value):
    monkeypatch.setenv("SANDWARD_RECONNECT_TIMEOUT", value)
    with refused(InvalidArgumentError, "INVALID_FIELD", "SANDWARD_RECONNECT_TIMEOUT"):
        Client("127.0.0.1:1", "key")


def copy_database(source, target):
    with (
        contextlib.closing(sqlite3.connect(source)) as old,
        contextlib.closing(sqlite3.connect(target)) as new,
    ):
        old.backup(new)


@pytest.mark.long
def test_apply_says_so_if_a_restore_has_lost_its_ticket(new_master, scratch, spawn):
    (scratch / "folder").mkdir()
    master = new_master()
    with master.client() as client:
        sandbox = client.create("c", workspace=scratch / "folder", policy={"filesystem": {"staged": True}})
        sh(sandbox, "echo new > file")
        client.stop("c")
        env = {"SANDWARD_API_TOKEN": client.create_key("s", ["service", "admin"]).token}
    copy_database(master.home / "master.db", scratch / "backup.db")
    applying = spawn(master, "changes", "c", "--apply", env=env)
    assert "waiting for" in applying.stderr.readline()
    master.kill()
    copy_database(scratch / "backup.db", master.home / "master.db")
    master.start()
    assert applying.wait(60) == 1 and "there is no ticket" in applying.stderr.read()


@pytest.mark.long
async def test_the_console_shows_what_a_restored_database_holds(new_master, scratch, monkeypatch):
    master = new_master()
    monkeypatch.setenv("SANDWARD_HOME", str(master.home))
    with master.client() as client:
        kept = client.wait_for_task(client.submit_task("kept").task_id, until_human=True).task_id
        copy_database(master.home / "master.db", scratch / "backup.db")
        async with Inbox().run_test() as pilot, asyncio.timeout(90):

            async def shows(*wanted):
                while set(pilot.app.items) != set(wanted):
                    await pilot.pause(0.02)

            lost = [client.submit_task("lost").task_id for _ in range(3)]
            await shows(kept, *lost)
            master.kill()
            copy_database(scratch / "backup.db", master.home / "master.db")
            await asyncio.to_thread(master.start)
            await shows(kept)
            with master.client() as fresh:
                await shows(kept, fresh.submit_task("new").task_id)


async def test_a_call_that_fails_while_reads_work_is_given_up_too(master):
    async def attempt():
        attempts.append(None)
        raise UnavailableError("the database is full", "DATABASE_UNAVAILABLE")

    attempts = []
    async with AsyncClient(master.address, master.token, reconnect_timeout=1) as client:
        with pytest.raises(UnavailableError, match="gave up after 1 s"):
            await with_master(client._master).call(attempt)
    assert len(attempts) < 10
