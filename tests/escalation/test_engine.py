"""The engine on real databases, with handlers and a clock that the test controls."""

import asyncio
import dataclasses

import pytest
import sqlalchemy as sa

from master_service.domain.tasks import Deferral, Failure, Success
from master_service.usecase.escalation.tasks import Submission
from sandward.wire.errors import Refusal
from tests.escalation.conftest import ANN, BOB, STRANGER

DAY = 86400


async def delivered(tasks):
    await asyncio.gather(*(delivery for _, delivery in tasks.worker._running.values()))


async def test_retries_back_off_and_each_stage_gets_the_whole_history(world):
    tasks = await world.engine(backoff=10)
    await tasks.submit(ANN, Submission("job"))
    for number, pause in ((1, 10), (2, 20), (3, 0)):
        (call,) = await world.deliveries(tasks)
        await world.answer(tasks, call, Failure(f"no {number}", {"n": number}))
        if pause:
            world.now += pause - 1
            assert await world.deliveries(tasks) == []
            world.now += 1
    (call,) = await world.deliveries(tasks)
    assert call[0].task.status == "AGENT_B_WORKING"
    assert [(each.agent, each.error, each.context) for each in call[0].task.history] == [
        ("a", f"no {n}", {"n": n}) for n in (1, 2, 3)
    ]
    assert (await world.answer(tasks, call, Failure("never", final=True))).status == "HUMAN_WORKING"


async def test_a_late_answer_cannot_overwrite_a_newer_one(world):
    slow, other = await world.engine(), await world.engine()
    task = await slow.submit(ANN, Submission("job"))
    (first,) = await world.deliveries(slow)
    world.now += 29
    assert await world.deliveries(slow) == []  # It renews its claim.
    world.now += 29
    assert await world.deliveries(other) == []
    world.now += 2
    (second,) = await world.deliveries(other)
    assert second[0].task.idempotency_key == first[0].task.idempotency_key
    first[1].set_result(Success({"by": "slow"}))
    await delivered(slow)
    assert (await slow.get(ANN, task.id)).result is None
    done = await world.answer(other, second, Success({"by": "other"}))
    assert (done.result, len(done.history)) == ({"by": "other"}, 1)


async def test_an_interrupted_attempt_is_redelivered_a_bounded_number_of_times(world):
    tasks = await world.engine(max_redeliveries=2, max_attempts=1)
    task, keys = await tasks.submit(ANN, Submission("job")), []
    for _ in range(4):
        keys += [call[0].task.idempotency_key for call in await world.deliveries(tasks)]
        await tasks.recover(ANN, task.id)
    task = await tasks.get(ANN, task.id)
    assert keys == [f"{task.id}-1-1"] * 3
    assert (task.status, task.history[0].error) == ("AGENT_B_WORKING", "it was interrupted 3 times")


async def test_waiting_uses_up_neither_attempts_nor_time(world):
    tasks = await world.engine(timeout=100, max_attempts=1)
    await tasks.submit(ANN, Submission("job"))
    for checkpoint, seconds in (({"step": 1}, 100), (None, 95), (None, 95)):
        (call,) = await world.deliveries(tasks)
        assert call[0].seconds == seconds
        world.now += 5
        task = await world.answer(tasks, call, Deferral("a quota", 3600, checkpoint))
        world.now += 3600
    assert (task.history, task.progress.checkpoint) == ([], {"step": 1})
    world.now += DAY
    (call,) = await world.deliveries(tasks)
    assert "waited more than" in (await world.answer(tasks, call, Deferral("a quota"))).history[0].error


async def test_the_cap_holds_across_workers_and_chats_take_turns(world):
    one, two = await world.engine(concurrency=2), await world.engine(concurrency=2)
    for chat in "xxxxxxyz":
        await one.submit(ANN, Submission("job", chat_id=chat))
    order = ""
    while calls := await world.deliveries(one):
        assert len(calls) == 2 and await world.deliveries(two) == []
        for call in calls:
            order += (await world.answer(one, call, Success({}))).chat_id
    assert sorted(order[:4]) == list("xxyz") and len(order) == 8


async def test_a_person_claims_and_settles_it_days_later(world):
    tasks = await world.engine()
    task = await tasks.submit(ANN, Submission("job", chain="none"))
    limited = await tasks.submit(ANN, Submission("job", chain="none", human_timeout=2 * DAY))
    await tasks.claim(ANN, task.id, take_over=False)
    world.now += 3 * DAY
    await world.deliveries(tasks)
    assert "no person settled it" in (await tasks.get(ANN, limited.id)).reason
    with pytest.raises(Refusal, match="claimed by ann"):
        await tasks.resolve_or_fail(BOB, task.id, {"text": "mine"})
    await tasks.claim(BOB, task.id, take_over=True)
    first, again = [await tasks.resolve_or_fail(BOB, task.id, {"text": "mine"}) for _ in range(2)]
    assert first == again and (first.status, first.history[0].context) == ("COMPLETED", {"operator": "bob"})
    with pytest.raises(Refusal, match="already COMPLETED"):
        await tasks.cancel(ANN, task.id, "")


async def test_cancelling_and_timing_out_end_the_attempt(world):
    tasks = await world.engine()
    task = await tasks.submit(ANN, Submission("job"))
    (call,) = await world.deliveries(tasks)
    assert (await tasks.cancel(ANN, task.id, "no need")).reason == "cancelled by ann: no need"
    assert call[1].cancelled() and world.handler.abandoned == [f"{task.id}-1-1"]

    hasty = await world.engine(timeout=0.01)
    task = await hasty.submit(ANN, Submission("job"))
    await world.deliveries(hasty)
    await delivered(hasty)
    assert (await hasty.get(ANN, task.id)).history[0].error == "it timed out after 0.01 s"


async def test_deferred_tasks_give_way_to_other_chats_and_are_capped(world):
    tasks = await world.engine(concurrency=1, max_deferred=2)
    for _ in range(2):
        await tasks.submit(ANN, Submission("job", chat_id="waits"))
    served = []
    for step in range(16):
        if step in (4, 8):
            await tasks.submit(ANN, Submission("job", chat_id="quick"))
        if step == 12:
            for chat in "pq":
                await tasks.submit(ANN, Submission("job", chat_id=chat))
        (call,) = await world.deliveries(tasks)
        served.append(call[0].task.chat_id)
        await world.answer(tasks, call, Success({}) if served[-1] == "quick" else Deferral("a ticket", 1))
        world.now += 2
    assert (served[4:8].count("quick"), served[8:12].count("quick")) == (1, 1)
    assert "p" in served and "q" not in served


async def submit_many(tasks, tenant, chats):
    for chat in chats:
        await tasks.submit(dataclasses.replace(ANN, tenant=tenant), Submission("job", chat_id=chat))


async def starts(world, workers, count):
    """The next tasks to start, as the workers take turns to claim them."""
    started = []
    for tasks in workers * count:
        for call in await world.deliveries(tasks) if len(started) < count else ():
            started.append(await world.answer(tasks, call, Success({})))
    return started[:count]


@pytest.mark.parametrize("concurrency", [1, 3, 8])
@pytest.mark.parametrize(
    "chats", ["abcdefghijkl", "a" * 12, [""] * 12], ids=["own chats", "one chat", "no chat"]
)
async def test_tenants_take_turns_across_workers_whatever_their_chats(world, concurrency, chats):
    workers = [await world.engine(concurrency=concurrency) for _ in range(2)]
    await submit_many(workers[0], "busy", map(str, range(20)))
    await submit_many(workers[1], "late", chats)
    assert [each.tenant for each in await starts(world, workers, 16)] == ["busy", "late"] * 8


async def test_chats_take_turns_within_a_tenant_and_an_idle_tenants_room_is_used(world):
    tasks = await world.engine(concurrency=7)
    for tenant, chats in (("a", "xxxxxxyz"), ("b", "q"), ("c", "pppppp")):
        await submit_many(tasks, tenant, chats)
    calls = await world.deliveries(tasks)
    assert "".join(call[0].task.tenant for call in calls) == "abcacac"
    for call in calls:
        await world.answer(tasks, call, Success({}))
    order = [each.chat_id for each in [call[0].task for call in calls] + await starts(world, [tasks], 2)]
    assert sorted([chat for chat in order if chat in "xyz"][:4]) == list("xxyz")


async def test_one_tenants_waiting_attempts_use_up_only_its_own_share(world):
    tasks = await world.engine()
    await submit_many(tasks, "default", map(str, range(70)))
    waiting = 0
    while calls := await world.deliveries(tasks):
        for call in calls:
            await world.answer(tasks, call, Deferral("a ticket", 60))
        waiting += len(calls)
    assert waiting == 58
    task = await tasks.submit(STRANGER, Submission("job"))
    assert [call[0].task.id for call in await world.deliveries(tasks)] == [task.id]


async def test_a_delivery_that_fails_is_logged_and_spares_the_others(world, caplog):
    tasks = await world.engine()
    await submit_many(tasks, "default", "xyz")
    unstorable, cancelled, sound = await world.deliveries(tasks)
    unstorable[1].set_result(Success({"not JSON": object()}))
    cancelled[1].cancel()
    sound[1].set_result(Success({}))
    await delivered(tasks)
    assert f"task {unstorable[0].task.id}: its delivery failed" in caplog.text
    assert "it crashed: CancelledError" in (await tasks.get(ANN, cancelled[0].task.id)).history[0].error
    assert (await tasks.get(ANN, sound[0].task.id)).status == "COMPLETED"


async def test_a_worker_that_has_raised_gives_up_its_claims_and_runs_again(world, monkeypatch):
    tasks = await world.engine()
    await tasks.submit(ANN, Submission("job"))
    running = asyncio.create_task(tasks.worker.run())
    _, unanswered = await world.handler.calls.get()
    with monkeypatch.context() as patch, pytest.raises(ExceptionGroup):
        patch.setattr(tasks.store, "next_change", lambda: 1 / 0)
        await running
    assert unanswered.cancelled()
    running = asyncio.create_task(tasks.worker.run())
    again = await world.handler.calls.get()
    assert again[0].task.progress.interruptions == 0
    assert (await world.answer(tasks, again, Success({}))).status == "COMPLETED"
    running.cancel()
    await asyncio.wait([running])


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_tasks_cost_does_not_grow_with_the_finished_ones(world):
    def count_instructions(connection):
        connection.connection.driver_connection.set_progress_handler(lambda: instructions.append(1), 1)

    async def cost():
        instructions.clear()
        await tasks.submit(ANN, Submission("job", chat_id="new"))
        await tasks.submit(ANN, Submission("job", chain="none", human_timeout=1))
        world.now += 2
        await starts(world, [tasks], 1)
        return len(instructions)

    tasks, instructions = await world.engine(), []
    await tasks.store._transact(count_instructions)
    before = await cost()
    same = "tenant, 'old', state, agent, turn, claimed, begun, fence, create_time, document"
    copy = f"INSERT INTO tasks (id, {same}) SELECT hex(randomblob(8)), {same} FROM tasks"
    for _ in range(9):
        await tasks.store._transact(lambda each: each.execute(sa.text(copy.replace("'old'", "chat_id", 1))))
    assert await cost() < 1.2 * before
