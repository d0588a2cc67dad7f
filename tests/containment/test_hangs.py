"""What hangs, or is away for a while, troubles only its own chat."""

import asyncio
import contextlib
import os
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from master_service.adapter.service.health import Health
from master_service.adapter.service.jobs import Jobs
from master_service.repository.database import Database
from master_service.usecase.background import Threads
from sandward.client import FailedPreconditionError, UnavailableError
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.support.calls import refused, sh
from tests.support.processes import eventually, is_alive, status_number


@contextlib.contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@pytest.mark.long
def test_a_stuck_agent_shows_as_unreachable_though_nobody_calls_it(master, client, sandbox, chat):
    with paused(master.agent_pid(sandbox.info.sandbox_id)):
        eventually(lambda: "unreachable" in client.get(chat).reason, 70)
        assert b"unreachable" in master.cli("show", chat).stdout
    eventually(lambda: not client.get(chat).reason)
    assert sh(sandbox, "echo back") == "back\n"


@pytest.mark.long
def test_a_stuck_agent_delays_no_other_chat_and_can_be_removed(master, client, chat):
    agent = master.agent_pid(client.create(chat).info.sandbox_id)
    with paused(agent), ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.create, chat)
        brief = client.create(f"{chat}-brief", ttl=1).info.sandbox_id
        eventually(lambda: brief not in [each.sandbox_id for each in client.list_sandboxes()])
        assert not waiting.done()
        with refused(UnavailableError, "AGENT_UNREACHABLE"):
            waiting.result()
        assert "unreachable" in client.get(chat).reason
        client.revoke_key(client.create_key(chat, ["service"]).key_id)  # It has no lease there.
        client.delete(chat)
        assert not is_alive(agent)


@pytest.mark.long
def test_a_stuck_bubblewrap_keeps_no_sandbox_from_stopping(new_master):
    master = new_master({"fork_agents": False})
    with master.client() as client:
        bubblewrap = status_number(master.agent_pid(client.create("c").info.sandbox_id), "PPid")
        with paused(bubblewrap):
            assert client.stop("c").state == Sandbox.STATE_STOPPED and not is_alive(bubblewrap)


@pytest.mark.backends("process", "docker")
@pytest.mark.on_host
@pytest.mark.parametrize("staged", [False, True])
def test_a_start_that_fails_leaves_it_stopped_for_another_try(client, chat, scratch, staged):
    (folder := scratch / "project").mkdir()
    with client.create(chat, workspace=folder, policy={"filesystem": {"staged": staged}}) as sandbox:
        sh(sandbox, "echo kept > note")
        client.stop(chat)
        folder.rename(scratch / "away")
        with pytest.raises(FailedPreconditionError, match="project"):
            client.start(chat)
        assert client.get(chat).state == Sandbox.STATE_STOPPED and "project" in client.get(chat).reason
        (scratch / "away").rename(folder)
        assert not client.start(chat).reason
        assert sh(sandbox, "cat note") == "kept\n"


def test_a_lease_is_alive_when_a_slow_create_returns(client, chat):
    slow = {"argv": ["sh", "-c", "sleep 3; exec python3 -m http.server 8000"], "port": 8000}
    with client.create(chat, ttl=2.5, policy={"entrypoint": slow}) as sandbox:
        assert sh(sandbox, "echo in time") == "in time\n"


@pytest.mark.long
def test_health_follows_the_database(new_master):
    master = new_master()
    with grpc.insecure_channel(master.address) as channel:

        def statuses():
            names = ("", "sandward.master.v1.SandboxService")
            answers = (
                HealthStub(channel).Check(HealthCheckRequest(service=each), timeout=20) for each in names
            )
            return {HealthCheckResponse.ServingStatus.Name(each.status) for each in answers}

        assert statuses() == {"SERVING"}
        with contextlib.closing(sqlite3.connect(master.home / "master.db", isolation_level=None)) as rival:
            rival.execute("BEGIN EXCLUSIVE")
            eventually(lambda: statuses() == {"NOT_SERVING"})
        eventually(lambda: statuses() == {"SERVING"})


@pytest.mark.parametrize("kind", ["start", "repeat"])
async def test_a_dead_job_turns_health_off_until_it_runs_again(tmp_path, kind):
    now, broken, ran = 0, True, asyncio.Event()

    async def job():
        ran.set()
        if broken:
            raise ZeroDivisionError
        await asyncio.sleep(3600 * (kind == "start"))

    async def status_after_a_run():
        ran.clear()
        await ran.wait()
        await health.look()
        return (await health.servicer.Check(HealthCheckRequest(), None)).status

    async with contextlib.AsyncExitStack() as stack:
        database = stack.enter_context(contextlib.closing(Database(tmp_path / "db")))
        health = Health(database, jobs := Jobs(stack, lambda: now), [])
        await (jobs.start("it", job) if kind == "start" else jobs.repeat("it", job, 0.01))
        assert await status_after_a_run() == HealthCheckResponse.NOT_SERVING
        now, broken = 60, False
        assert await status_after_a_run() == HealthCheckResponse.SERVING


async def test_work_that_hangs_gives_up_its_thread():
    threads, release = Threads("test", 2), threading.Event()
    hung = [asyncio.create_task(threads.run(release.wait)) for _ in range(2)]
    await asyncio.sleep(0)
    try:
        async with asyncio.timeout(30):
            assert await threads.run(abs, -1) == 1
        assert not any(each.done() for each in hung)
    finally:
        release.set()
        await asyncio.wait(hung)
