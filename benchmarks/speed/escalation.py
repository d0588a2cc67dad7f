"""Tasks a second on SQLite: submitted, handled at once and watched to their end, all over gRPC."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Sequence

from benchmarks.speed.latency import Samples, interleaved
from benchmarks.speed.rig import RELEASE, Master, master
from sandward.client import AsyncClient
from sandward.handlers.server import serving

_TASKS, _SUBMITTERS, _STORED = 1000, 16, 100_000


def measure(release: Sequence[str], scale: float) -> Samples:
    with asyncio.Runner() as runner, contextlib.ExitStack() as stack:
        handler = contextlib.AsyncExitStack()
        port = runner.run(handler.enter_async_context(serving(_instant, "127.0.0.1:0")))
        stack.callback(lambda: runner.run(handler.aclose()))
        config = {
            "agents": {"a": {"address": f"127.0.0.1:{port}", "concurrency": 32}},
            "chains": {"default": ["a"]},
        }
        empty, full = (stack.enter_context(master(backends=["process"], escalation=config)) for _ in range(2))
        released = stack.enter_context(master(release, backends=["process"], escalation=config))
        runner.run(_throughput(full))
        _copy_finished_tasks(full)
        items = {
            "tasks a second": lambda: runner.run(_throughput(empty)),
            "tasks a second, 100,000 stored": lambda: runner.run(_throughput(full)),
            f"{RELEASE}'s tasks a second": lambda: runner.run(_throughput(released)),
        }
        return interleaved(round(3 * scale) + 1, items)


async def _instant(_: object) -> dict[str, str]:
    return {"text": "done"}


async def _throughput(host: Master) -> float:
    async def submit() -> None:
        for number in numbers:
            await client.submit_task("work", chat_id=f"chat-{number % 100}")

    async with AsyncClient(host.address, host.token) as client:
        numbers, completed = iter(range(_TASKS)), 0
        cursor, start = (await client.list_tasks(states=["human_working"]))[1], time.perf_counter()
        submitting = asyncio.gather(*(submit() for _ in range(_SUBMITTERS)))
        async with contextlib.aclosing(client.watch_tasks(cursor)) as events:
            while completed < _TASKS:
                completed += (await anext(events)).status == "COMPLETED"
        await submitting
        return _TASKS / (time.perf_counter() - start)


def _copy_finished_tasks(host: Master) -> None:
    """Running them all would take ten minutes."""
    with contextlib.closing(sqlite3.connect(host.home / "master.db", timeout=30)) as database, database:
        names = [
            row[1] for row in database.execute("PRAGMA table_info(tasks)") if row[1] not in ("position", "id")
        ]
        columns = ", ".join(f'"{name}"' for name in names)
        [(last,)] = database.execute("SELECT last_number FROM task_counter")
        for copy in range(1, _STORED // _TASKS):
            database.execute(
                f"INSERT INTO tasks (id, {columns}) SELECT id || ?, {columns} FROM tasks WHERE position <= ?",
                (copy, _TASKS),
            )
            database.execute(
                "INSERT INTO task_transitions SELECT tenant, number + ?, task_id || ?, status, is_step"
                " FROM task_transitions WHERE number <= ?",
                (copy * last, copy, last),
            )
        database.execute("UPDATE task_counter SET last_number = last_number * ?", (_STORED // _TASKS,))
