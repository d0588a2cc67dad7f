"""One tenant's long queue, on two real workers."""

import asyncio
import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.compatibility import stored
from tests.compatibility.test_upgrades import dump_path
from tests.support.masters import Master
from tests.support.processes import eventually


def queued_by_schema_0003(count, table):
    """As that version stored them: with a chat each, all have the same turn."""
    rows = []
    for number in range(count):
        task = {"id": f"old{number}", "tenant": "default", "chat_id": f"chat{number}", "input": "busy"}
        task |= {"chain": "default", "stages": [{"agent": "a", "max_attempts": 3}], "state": 2, "fence": 1}
        task |= {"create_time": 1, "update_time": 1, "due_time": 1}
        columns = (
            f"'old{number}', 'default', 'chat{number}', NULL, 'AGENT_WORKING', 'a', 2, 1, false, false, 1, 1"
        )
        rows.append(f"({-1 - number}, {columns}, NULL, '{json.dumps(task)}')")
    return f"INSERT INTO {table} VALUES {', '.join(rows)};"


@pytest.mark.long
@pytest.mark.parametrize(
    ("database_url", "queued_by"),
    [("sqlite", "this version"), ("sqlite", "schema 0003"), ("postgresql", "schema 0003")],
    indirect=["database_url"],
)
def test_with_600_tasks_queued_another_tenants_is_among_the_next_to_start(
    scratch, serve_handler, database_url, queued_by
):
    started, may_answer = [], threading.Event()

    async def agent(task):
        started.append(task.input)
        await asyncio.to_thread(may_answer.wait, 120)
        return {"text": "done"}

    config = stored.config(database_url, serve_handler(agent)) | {"tenants": {"other": {}}}
    config["escalation"]["agents"]["a"]["concurrency"] = 1
    with contextlib.ExitStack() as stack:
        stack.callback(may_answer.set)
        master, worker = (
            stack.enter_context(contextlib.closing(Master(scratch, config, env=stored.SECRETS, only=only)))
            for only in (None, "escalation")
        )
        if queued_by == "schema 0003":
            queue = queued_by_schema_0003(600, "public.tasks" if database_url else "tasks")
            stored.run_sql(master, dump_path("0003", database_url).read_text() + queue)
        client = stack.enter_context(master.start().client())
        worker.start()
        if queued_by == "this version":
            with ThreadPoolExecutor(16) as threads:
                list(threads.map(lambda each: client.submit_task("busy", chat_id=f"chat{each}"), range(600)))
        eventually(lambda: started)
        with master.client(client.create_key("k", ["service"], tenant="other").token) as other:
            task = other.submit_task("other")
            may_answer.set()
            assert other.wait_for_task(task.task_id).status == "COMPLETED"
    assert started[:2] == ["busy", "other"]
