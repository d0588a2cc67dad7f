"""Quotas, retention, and who may share a database."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from master_service.domain.quotas import Quotas, Usage
from master_service.repository.database import Database
from master_service.repository.replicas import PostgresReplicas
from sandward.client import NotFoundError, PermissionDeniedError, ResourceExhaustedError
from sandward.wire.errors import Refusal
from tests.gateway.conftest import Http
from tests.support.calls import refused
from tests.support.processes import eventually

on_postgresql = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


def limited(**quotas):
    return {"tenants": {"default": {"quotas": quotas}, "other": {}}}


@pytest.mark.long
def test_live_sandboxes_and_open_tasks(new_master, database_url):
    master = new_master(limited(sandboxes=3, open_tasks=1) | {"database_url": database_url}, gateway=True)
    with master.client() as client, ThreadPoolExecutor(10) as threads:
        attempts = [threads.submit(client.create, str(number), provision_only=True) for number in range(10)]
        made = [each.result() for each in attempts if not each.exception()]
        assert len(made) == 3 and client.create(made[0].info.chat_id).reused
        response = Http(master).open("POST", "/create", {"chat_id": "more"})
        assert (response.status, response.getheader("retry-after")) == (429, "30")
        assert b"quota sandboxes" in response.read()
        with master.client(client.create_key("k", ["service"], tenant="other").token) as other:
            other.create("theirs", provision_only=True)
        made[1].close()
        client.create("more", provision_only=True)

        task = client.submit_task("one", request_id="one")
        assert client.submit_task("one", request_id="one").task_id == task.task_id
        with refused(ResourceExhaustedError, "QUOTA_EXCEEDED", "quota open_tasks"):
            client.submit_task("two")
        client.cancel_task(task.task_id)
        client.submit_task("two")


@pytest.mark.backends("docker")
def test_total_memory(new_master):
    with new_master(limited(memory="300MiB")).client() as client:
        with refused(PermissionDeniedError, "POLICY_TOO_WIDE", "limits.memory: must be set"):
            client.create("c")
        client.create("c", policy={"limits": {"memory": "200MiB"}}, provision_only=True)
        with refused(ResourceExhaustedError, "QUOTA_EXCEEDED", "quota memory"):
            client.create("d", policy={"limits": {"memory": "101MiB"}})
        client.create("d", policy={"limits": {"memory": "100MiB"}}, provision_only=True)


def test_creates_a_minute_counts_those_that_have_ended(new_master, database_url):
    with new_master(limited(creates_per_minute=2) | {"database_url": database_url}).client() as client:
        for _ in range(2):
            client.create("c", provision_only=True).close()
        with refused(ResourceExhaustedError, "QUOTA_EXCEEDED", "quota creates_per_minute"):
            client.create("c")
    quotas = Quotas(creates_per_minute=2)
    with pytest.raises(Refusal, match="in 15 s"):
        quotas.admit_sandbox(None, Usage(0, 0, None, 1000), 1045.5)
    quotas.admit_sandbox(None, Usage(0, 0, None, 1000), 1060)


@pytest.mark.long
def test_finished_records_are_forgotten_and_open_ones_and_the_audit_log_stay(new_master, database_url):
    master = new_master(
        {"retention": 0.2, "reconcile_interval": 0.1, "database_url": database_url}, gated=True
    )
    with master.client() as client:
        waiting, ended = client.submit_task("waits"), client.cancel_task(client.submit_task("ends").task_id)
        for chat in ("live", "ended"):
            client.create(chat).run("kill 99999")
        eventually(lambda: len(client.list_tickets()) == 2)
        client.delete("ended")
        eventually(lambda: [each.chat_id for each in client.list_sandboxes(show_ended=True)] == ["live"])
        eventually(lambda: [each.chat_id for each in client.list_tickets(show_closed=True)] == ["live"])
        assert [each.task_id for each in client.list_tasks()[0]] == [waiting.task_id]
        with refused(NotFoundError, "TASK_NOT_FOUND"):
            client.get_task(ended.task_id)
        assert list(client.audit_records(chat_id="ended")) and master.cli("audit", "verify").returncode == 0


@on_postgresql
def test_a_master_whose_backend_cannot_be_shared_is_no_second_replica(new_master, database_url):
    first = new_master({"database_url": database_url})
    with pytest.raises(AssertionError, match="process backend can't be shared"):
        new_master({"database_url": database_url})
    with first.client() as client:
        assert client.list_sandboxes() == []


@on_postgresql
async def test_replicas_see_each_other_share_one_key_and_free_their_chats_when_they_die(database_url):
    with contextlib.closing(Database(database_url)) as database:
        one, two = (PostgresReplicas(database, "aaaa", []) for _ in range(2))
        await one.look(), await two.look()
        for stranger, naming in (
            (("bbbb", []), "another signing key"),
            (("aaaa", ["docker"]), "docker backend"),
        ):
            with pytest.raises(Refusal, match=naming):
                await PostgresReplicas(database, *stranger).look()
        assert await one.is_alive(two.own_id)
        held, wanted = (each.holding("t", "c") for each in (two, one))
        await held.__aenter__()
        waiting = asyncio.create_task(wanted.__aenter__())
        async with one.holding("t", "other"):
            assert not waiting.done()
        two.close()
        await waiting
        while await one.is_alive(two.own_id):
            await one.look()
        await wanted.__aexit__(None, None, None)
        one.close()
        with contextlib.suppress(RuntimeError):
            await held.__aexit__(None, None, None)
