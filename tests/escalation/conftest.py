"""The engine on a real database, with handlers and a clock that the test controls."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from master_service.adapter.escalation.engine import build_engine
from master_service.domain.identity import Key
from master_service.domain.roles import Role
from master_service.domain.tasks import AgentLimits, Chain
from master_service.repository.database import Database

ANN, BOB = (Key(name, name, "default", frozenset(Role), "", 0) for name in ("ann", "bob"))
STRANGER = Key("eve", "eve", "other", frozenset(Role), "", 0)


class Scripted:
    """Each delivery waits until the test answers it."""

    def __init__(self):
        self.calls, self.abandoned = asyncio.Queue(), []

    async def handle(self, delivery):
        answer = asyncio.get_running_loop().create_future()
        self.calls.put_nowait((delivery, answer))
        return await answer

    async def abandon(self, task):
        self.abandoned.append(task.idempotency_key)


async def deliveries_owner():
    async def own():
        async with asyncio.TaskGroup() as group:
            opened.set_result(group)
            await asyncio.Event().wait()

    opened = asyncio.get_running_loop().create_future()
    return asyncio.create_task(own()), await opened


@pytest.fixture
async def world(tmp_path, database_url):
    world = SimpleNamespace(now=1000.0, handler=Scripted(), observed=[])
    groups = {}
    async with contextlib.AsyncExitStack() as stack:

        async def engine(own_agents=None, own_chains=None, **limits):
            database = world.database = stack.enter_context(
                contextlib.closing(Database(database_url or tmp_path / "tasks.db"))
            )
            await database.open()
            agents = dict.fromkeys("ab", (world.handler, AgentLimits(**limits))) | (own_agents or {})
            tasks = build_engine(
                database,
                {"default": Chain(("a", "b")), "none": Chain()},
                agents,
                30,
                None,
                lambda: world.now,
                observer=lambda _, transition: world.observed.append(transition),
                own_chains=own_chains,
            )
            # It ends before its database closes.
            owner, groups[tasks.worker] = await deliveries_owner()
            stack.push_async_callback(asyncio.wait, [owner])
            stack.callback(owner.cancel)
            return tasks

        async def deliveries(tasks):
            await tasks.worker.step(groups[tasks.worker])
            for _ in range(3):
                await asyncio.sleep(0)
            return [world.handler.calls.get_nowait() for _ in range(world.handler.calls.qsize())]

        async def answer(tasks, call, outcome):
            changed = tasks.store.next_change()
            call[1].set_result(outcome)
            await changed()
            return await tasks.store.get(call[0].task.id)

        world.engine, world.deliveries, world.answer = engine, deliveries, answer
        yield world
