import asyncio
import collections
import copy
import json
import random
import subprocess
import sys
import threading
from datetime import datetime

import pytest
import sqlalchemy as sa

from examples.handlers import agent_a, agent_b
from sandward.cli.console import Inbox
from sandward.client import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
)
from sandward.handlers import AgentError, FallbackChain, serving
from tests.support.calls import refused
from tests.support.masters import CHECKOUT, Master
from tests.support.processes import eventually


@pytest.fixture
def service(new_master, serve_handler):
    def start(a=agent_a, b=agent_b, config=None, settings=None, **limits):
        agents = {
            name: {"address": serve_handler(each), "backoff": 0.01, **limits}
            for name, each in (("agent_a", a), ("b", b))
        }
        escalation = {"agents": agents, "chains": {"default": list(agents)}, **(settings or {})}
        return new_master({"escalation": escalation, **(config or {})}, only="escalation")

    return start


def tried(client, text):
    return client.wait_for_task(client.submit_task(text).task_id, until_human=True)


def attempts(task):
    return [(each.agent, bool(each.error)) for each in task.history]


def test_agent_a_succeeds(service):
    with service().client() as client:
        task = tried(client, "2 + 3")
    assert (task.status, task.result["text"], attempts(task)) == ("COMPLETED", "5", [("agent_a", False)])


def test_agent_b_succeeds_and_every_transition_is_logged_and_watched(service, scratch):
    with service(settings={"log_file": f"{scratch}/log"}).client() as client:
        task = tried(client, "reverse " + "ab" * 200)
        events = client.watch_tasks()
        first, second = next(events), next(events)
        resumed = client.watch_tasks(second.cursor)
        watched = [first.status, second.status, next(resumed).status, next(resumed).status]
    lines = [json.loads(line) for line in (scratch / "log").read_text().splitlines()]
    assert (
        watched
        == [line["status"] for line in lines]
        == ["INIT", "AGENT_A_WORKING", "AGENT_B_WORKING", "COMPLETED"]
    )
    assert (lines[-1]["task_id"], lines[-1]["agent"], len(lines[-1]["input"])) == (task.task_id, "b", 200)
    assert (task.result["text"], task.history[0].context["looked_for"]) == ("ba" * 200, "N + N")


def test_a_person_resolves_it(service):
    master = service()
    task_id = master.cli("task", "submit", "help \x1b[2J", "--chat", "-1").stdout.decode().strip()
    eventually(lambda: b"HUMAN_WORKING" in master.cli("task", "list", "--state", "human_working").stdout)
    assert rb"help \x1b[2J" in master.cli("task", "show", task_id).stdout
    assert b"is COMPLETED" in master.cli("task", "resolve", task_id, "here").stdout
    (task,) = json.loads(master.cli("task", "list", "--json").stdout)
    assert (task["result"], [each["agent"] for each in task["history"]]) == (
        {"text": "here"},
        ["agent_a", "b", "b", "b", "human"],
    )


def test_all_fail(service):
    async def crashing(task):
        return 1 / 0

    async def wrong(task):
        return "not a dict"

    with service(crashing, wrong, max_attempts=1).client() as client:
        task = client.fail_task(tried(client, "job").task_id, "hopeless")
    assert (task.status, task.reason) == ("FAILED", "hopeless")
    assert ["ZeroDivision" in task.history[0].error, "not a dict" in task.history[1].error] == [True, True]


@pytest.mark.parametrize("asked", [False, True], ids=["on its own", "when asked"])
@pytest.mark.long
def test_the_service_is_killed_midway_and_recovers(service, asked):
    keys, killed = [], threading.Event()

    async def slow_b(task):
        keys.append(task.idempotency_key)
        return {"ok": True} if killed.is_set() else await asyncio.Event().wait()

    master = service(b=slow_b, settings={"claim_ttl": "1h" if asked else 5})
    with master.client() as client:
        task_id = client.submit_task("job").task_id
        eventually(lambda: keys)
    master.kill()
    killed.set()
    with master.start().client() as client:
        if asked:
            client.recover_task(task_id)
        assert attempts(client.wait_for_task(task_id)) == [("agent_a", True), ("b", False)]
    assert len(keys) == 2 and len(set(keys)) == 1


@pytest.mark.long
@pytest.mark.timeout(600)
def test_a_thousand_tasks_survive_twenty_kills(service, database_url):
    deliveries, allowed = [], threading.Semaphore(0)

    def succeeds(name, number):
        return random.Random(f"{name} {number}").random() < {"a": 0.7, "b": 0.5}[name]

    def flaky(name):
        async def run(task):
            deliveries.append((task.id, name, task.idempotency_key))
            while not allowed.acquire(blocking=False):  # So that work is left for every kill to interrupt.
                await asyncio.sleep(0.01)
            if not succeeds(name, task.input):
                raise AgentError("unlucky")
            return {"by": name}

        return run

    master = service(
        flaky("a"),
        flaky("b"),
        {"database_url": database_url},
        {"claim_ttl": 1},
        max_attempts=1,
        # A task may miss its turn before every kill, and on a busy machine so short a claim also lapses.
        max_redeliveries=1000,
        timeout="1h",
        concurrency=64,
    )
    with master.client() as client:
        for number in range(1000):
            client.submit_task(number, chat_id=str(number % 500), request_id=str(number))
    finished_at_kills = []
    for _ in range(20):
        count = len(deliveries)
        allowed.release(55)
        eventually(lambda count=count: len(deliveries) > count + 25)
        master.kill()
        finished_at_kills.append((stored_attempts(master, database_url), len(deliveries)))
        master.start()
    allowed.release(10_000)

    with master.client() as client:
        eventually(lambda: not client.list_tasks(states=["agent_working"])[0], seconds=120)
        escalated, _ = client.list_tasks(states=["human_working"])
        for task in escalated:
            client.fail_task(task.task_id, "nobody could")
        tasks, _ = client.list_tasks()
    assert {each.error for task in escalated for each in task.history} == {"unlucky"}
    expected = {number for number in range(1000) if not succeeds("a", number) and not succeeds("b", number)}
    assert {task.input.number_value for task in escalated} == expected
    assert collections.Counter(task.status for task in tasks) == {
        "COMPLETED": 1000 - len(expected),
        "FAILED": len(expected),
    }
    assert all(task.reason or task.result["by"] for task in tasks)
    assert len({(task_id, name) for task_id, name, _ in deliveries}) == len(set(deliveries)) < len(deliveries)
    for finished, count in finished_at_kills:
        assert not finished & {(task_id, name) for task_id, name, _ in deliveries[count:]}
    assert finished_at_kills[-1][0]


def stored_attempts(master, database_url):
    url = (
        database_url.replace("postgresql:", "postgresql+psycopg:")
        if database_url
        else f"sqlite:///{master.home}/master.db"
    )
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        documents = connection.scalars(sa.select(sa.table("tasks", sa.column("document"))))
        tasks = map(json.loads, documents)
        return {(task["id"], each["agent"][-1]) for task in tasks for each in task["history"]}


@pytest.mark.long
def test_500_chats_on_two_workers_wait_their_turn_and_reach_no_operator(service, database_url):
    running, peaks, keys = set(), [], []

    async def brief(task):
        running.add(task.id)
        peaks.append(len(running))
        keys.append(task.idempotency_key)
        await asyncio.sleep(0.005)
        running.remove(task.id)
        return {}

    master = service(
        brief,
        config={"database_url": database_url},
        concurrency=3,
        timeout=5,
        max_attempts=1,
    )
    second = Master(master.folder, master.config, only="escalation").start()
    try:
        with master.client() as client:
            for number in range(500):
                client.submit_task("job", chat_id=str(number))
            eventually(lambda: not client.list_tasks(states=["agent_working"])[0], seconds=120)
            assert {tuple(attempts(task)) for task in client.list_tasks()[0]} == {(("agent_a", False),)}
    finally:
        second.kill()
    assert max(peaks) <= 3 and len(keys) == len(set(keys)) == 500


def test_requests_roles_and_tenants(new_master):
    master = new_master({"tenants": {"other": {}}})
    with master.client() as client:
        task = client.submit_task({"n": 1}, request_id="r")
        assert task.status == "HUMAN_WORKING" and client.submit_task({"n": 1}, request_id="r") == task
        with refused(AlreadyExistsError, "REQUEST_ID_REUSED"):
            client.submit_task({"n": 2}, request_id="r")
        for text, options, naming in [
            ("", {}, "input"),
            ("x" * 300_000, {}, "input"),
            ("x", {"chain": "no"}, "chain"),
        ]:
            with refused(InvalidArgumentError, "INVALID_FIELD", naming):
                client.submit_task(text, **options)
        with (
            master.client(client.create_key("s", ["service"]).token) as service,
            refused(PermissionDeniedError, "ROLE_MISSING"),
        ):
            service.resolve_task(task.task_id, "mine")
        with master.client(client.create_key("o", ["operator"], tenant="other").token) as stranger:
            assert stranger.list_tasks()[0] == []
            with refused(NotFoundError, "TASK_NOT_FOUND"):
                stranger.cancel_task(task.task_id)
        with refused(InvalidArgumentError, "INVALID_FIELD", "send it as text"):
            client.submit_task({"id": 2**60})
        with refused(InvalidArgumentError, "INVALID_FIELD", "result: is empty"):
            client.resolve_task(task.task_id, " ")
        client.cancel_task(task.task_id)
        with refused(FailedPreconditionError, "WRONG_STATE", "CANCELLED"):
            client.resolve_task(task.task_id, "late")


async def test_the_same_functions_run_with_no_server(tmp_path):
    chain = FallbackChain([agent_a, agent_b], tmp_path / "tasks.db", backoff=0.01)
    added, reversed_, stuck = await asyncio.gather(*map(chain.run, ("1 + 1", "reverse ab", "help")))
    assert (added.result, reversed_.result, stuck.status) == ({"text": "2"}, {"text": "ba"}, "HUMAN_WORKING")
    assert (await chain.resolve(stuck.id, {"n": 1})).result == {"n": 1}

    dying = """if True:
        import asyncio, os, sys
        from examples.handlers import agent_a
        from sandward.handlers import FallbackChain
        async def agent_b(task): os._exit(9)
        asyncio.run(FallbackChain([agent_a, agent_b], sys.argv[1]).run("reverse cd", task_id="mine"))
    """
    assert subprocess.run([sys.executable, "-c", dying, tmp_path / "tasks.db"]).returncode == 9
    assert [(task.id, task.status) for task in await chain.unfinished()] == [("mine", "AGENT_B_WORKING")]
    recovered = await chain.recover("mine")
    assert (recovered.result, [each.agent for each in recovered.history]) == (
        {"text": "dc"},
        ["agent_a", "agent_b"],
    )


async def test_objects_with_a_name_and_a_run_are_agents_and_a_task_is_a_mapping(tmp_path):
    seen = []

    class Worker:
        def __init__(self, name):
            self.name = name

        async def run(self, task):
            task.progress("working")
            seen.append(json.loads(json.dumps(dict(copy.deepcopy(task)))))
            if self.name == "agent_a":
                raise AgentError("not mine", {"id": task["id"]})
            return {"after": task["history"][-1]["error"]}

    agents = [Worker("agent_a"), Worker("agent_b")]
    task = await FallbackChain(agents, tmp_path / "tasks.db", max_attempts=2, backoff=0.01).run({"n": 1})
    assert [each["state"] for each in seen] == ["AGENT_A_WORKING"] * 2 + ["AGENT_B_WORKING"]
    expected = {"id": task.id, "input": {"n": 1}, "state": "COMPLETED", "max_attempts": 2}
    assert task.items() >= expected.items() and task["result"] == {"after": "not mine"}
    assert datetime.fromisoformat(task["created_at"]).tzinfo and task["created_at"] == seen[0]["created_at"]
    first = {"agent": "agent_a", "number": 1, "error": "not mine", "context": {"id": task.id}}
    assert task["history"][0] == dict(task.history[0]) == first
    assert (task.get("progress"), "nonesuch" in task, len(task)) == (None, False, len(dict(task)))
    for bad, error in ([Worker("a"), Worker("a")], "must differ"), ([Worker(None)], "must be text"):
        with pytest.raises(ValueError, match=error):
            FallbackChain(bad)


@pytest.mark.long
def test_the_demo_leaves_its_transitions_and_what_reached_a_person(tmp_path):
    subprocess.run([sys.executable, CHECKOUT / "examples/demo_escalation.py"], cwd=tmp_path, check=True)
    lines = [json.loads(line) for line in (tmp_path / "fallback.log").read_text().splitlines()]
    escalated = json.loads((tmp_path / "escalated_tasks.json").read_text())
    assert [each["state"] for each in escalated] == ["COMPLETED", "FAILED"]
    reached = [line["task_id"] for line in lines if line["status"] == "HUMAN_WORKING"]
    assert [each["id"] for each in escalated] == reached
    assert len({line["task_id"] for line in lines}) == 5


async def test_any_callable_works_and_an_exit_or_a_stray_cancellation_is_a_crash(tmp_path):
    async def stray(task):
        raise asyncio.CancelledError

    def plain(task):
        sys.exit(2)

    class Helper:
        async def __call__(self, task):
            return {"ok": True}

    task = await FallbackChain([stray, plain, Helper()], tmp_path / "tasks.db", max_attempts=1).run("job")
    assert task.result == {"ok": True}
    assert [(each.agent, each.error) for each in task.history] == [
        ("stray", "it crashed: CancelledError()"),
        ("plain", "it crashed: SystemExit(2)"),
        ("Helper", ""),
    ]
    with pytest.raises(TypeError, match="a function that takes a task"):
        FallbackChain(["plain"])


@pytest.mark.long
async def test_the_console_shows_a_live_inbox_and_acts_on_it(new_master, monkeypatch):
    master = new_master(gated=True)
    monkeypatch.setenv("SANDWARD_HOME", str(master.home))
    with master.client() as client:
        resolved = client.submit_task("[bold]plain[/bold] \x1b[2J")
        async with Inbox().run_test() as pilot:

            async def choose(count):
                while len(pilot.app.items) != count:
                    await pilot.pause(0.02)
                await pilot.press("home")
                return str(pilot.app._details.content)

            assert r"[bold]plain[/bold] \x1b[2J" in await choose(1)
            await pilot.press("s", *"done", "enter")
            await choose(0)
            failed = client.submit_task("second")
            await choose(1)
            await pilot.press("f", *"no", "enter")
            sandbox, ends = client.create("c"), []
            for keys in (["a", "y"], ["r", *"why", "enter"]):
                await choose(0)
                process = sandbox.execute("pkill nothing")
                assert "pkill nothing" in await choose(1)
                await pilot.press(*keys)
                await choose(0)
                ends.append((process.wait().outcome, process.action.result.message))
        assert ends == [("exited", ""), ("refused", "rejected by first: why")]
        assert (client.get_task(resolved.task_id).result["text"], client.get_task(failed.task_id).reason) == (
            "done",
            "no",
        )


@pytest.mark.long
def test_a_follow_up_joins_a_task_once_and_only_while_a_person_has_it(new_master):
    master = new_master(only="escalation")
    with master.client() as client:
        task = client.submit_task("help", human_timeout=3600)
        for text, request_id in (("soon", "1"), ("soon", "1"), ("please", "2")):
            joined = client.add_follow_up(task.task_id, text, request_id=request_id)
        assert [each.text for each in joined.follow_ups] == ["soon", "please"]
        assert joined.deadline_time == task.deadline_time
        with refused(AlreadyExistsError, "REQUEST_ID_REUSED"):
            client.add_follow_up(task.task_id, "other", request_id="1")
        for text in (" ", "x" * 2**18):
            with refused(InvalidArgumentError, "INVALID_FIELD", "text"):
                client.add_follow_up(task.task_id, text)

        for _ in range(2):
            client.fail_task(task.task_id, "no", on_behalf_of="ann")
        with refused(FailedPreconditionError, "WRONG_STATE"):
            client.fail_task(task.task_id, "no", on_behalf_of="bob")
        assert client.add_follow_up(task.task_id, "soon", request_id="1").on_behalf_of == "ann"
        with refused(FailedPreconditionError, "WRONG_STATE"):
            client.add_follow_up(task.task_id, "late", request_id="3")
    shown = master.cli("task", "show", task.task_id, text=True).stdout
    assert " for ann: no\n" in shown and "follow-up:\n  | please\n" in shown


async def test_a_handler_says_that_its_address_is_taken(serve_handler):
    with pytest.raises(OSError, match="it is in use"):
        async with serving(agent_a, serve_handler(agent_a)):
            pass
