"""A conversation's rules, on the engine with an injected clock."""

import json

import pytest
import sqlalchemy as sa

from master_service.adapter.escalation.handlers import ResettingHandler
from master_service.adapter.escalation.transition_log import TransitionLog
from master_service.domain.conversation import Message, MessageKind
from master_service.domain.tasks import AgentLimits, Chain, Deferral, Failure, Success, Transition
from master_service.repository.census import Census
from master_service.repository.retention import forget_finished
from master_service.repository.tables import audit_records, metadata
from master_service.usecase.escalation.tasks import Submission
from sandward.wire.errors import Refusal
from tests.escalation.conftest import ANN, BOB, STRANGER

FOLLOW_UP, REPLY, HAND_BACK = MessageKind


def said(kind, text="", sender="ann", **more):
    return Message(text, kind=kind, sender=sender, **more)


async def escalate(world, tasks):
    for _ in "ab":
        (call,) = await world.deliveries(tasks)
        task = await world.answer(tasks, call, Failure("no", final=True))
    return task


async def rows(world, query):
    return await world.database.transact(lambda connection: connection.execute(query).all())


async def everything_stored(world):
    return repr([await rows(world, table.select()) for table in metadata.sorted_tables])


async def test_a_hand_back_runs_the_chain_again_with_the_instruction_and_only_once(world):
    tasks = await world.engine()
    task = await tasks.submit(ANN, Submission("job", requester="uma", human_timeout=100))
    await escalate(world, tasks)
    await tasks.claim(ANN, task.id, take_over=False, on_behalf_of="olga")
    back = said(HAND_BACK, "use v2", request_id="1", on_behalf_of="olga")
    with pytest.raises(Refusal, match="has no 'c'; use a, b"):
        await tasks.hand_back(ANN, task.id, back, "c")
    await tasks.hand_back(ANN, task.id, back)
    world.now += 200  # The person's deadline no longer holds.
    again = await escalate(world, tasks)
    assert (again.status, again.claimant, again.due_time) == ("HUMAN_WORKING", "", world.now + 100)
    assert (await tasks.hand_back(ANN, task.id, back)).status == "HUMAN_WORKING"

    await tasks.hand_back(BOB, task.id, said(HAND_BACK, "no, v3", "bob"), "b")
    (call,) = await world.deliveries(tasks)
    given = call[0].task
    assert (given.agent, given.instruction, given.idempotency_key) == ("b", "no, v3", f"{task.id}-2-1-2")
    assert [each.error for each in given.history if each.agent == "human"] == [
        "handed back: use v2",
        "handed back: no, v3",
    ]
    assert (await world.answer(tasks, call, Success({"text": "ok"}))).status == "COMPLETED"
    records = await rows(world, sa.select(audit_records.c.kind, audit_records.c.details).order_by("sequence"))
    assert [kind for kind, _ in records] == ["task_claimed", "task_handed_back", "task_handed_back"]
    named = {"task_id": task.id, "requester": "uma", "decider": "ann", "on_behalf_of": "olga"}
    assert named.items() <= records[1][1].items() and "use v2" not in str(records)


async def test_files_are_not_reset_after_a_hand_back(world):
    class Resetter:
        async def handle(self, delivery):
            resets.append(delivery.task.idempotency_key)
            return Success({})

    resets, resetting = [], ResettingHandler(world.handler, Resetter(), {("default", "default")})
    tasks = await world.engine({"a": (resetting, AgentLimits())})
    task = await tasks.submit(ANN, Submission("job"))
    await escalate(world, tasks)
    await tasks.hand_back(ANN, task.id, said(HAND_BACK))
    await escalate(world, tasks)
    assert resets == [f"{task.id}-1-1"]


async def test_a_refused_hand_back_leaves_no_message(world):
    tasks = await world.engine()
    task = await tasks.submit(ANN, Submission("job", chain="none"))
    with pytest.raises(Refusal, match="no agent to hand it back to"):
        await tasks.hand_back(ANN, task.id, said(HAND_BACK, "go"))
    assert (await tasks.get(ANN, task.id)).messages == []


async def test_a_claim_for_a_person_keeps_off_the_keys_other_people_but_not_the_requester(world):
    tasks = await world.engine()
    task_id = (await tasks.submit(ANN, Submission("job", chain="none"))).id
    await tasks.claim(ANN, task_id, take_over=False, on_behalf_of="olga")
    for key, person in ((ANN, "oleg"), (ANN, ""), (BOB, "olga")):
        for refused in (
            tasks.say(key, task_id, said(REPLY, "hi", key.name, on_behalf_of=person)),
            tasks.hand_back(key, task_id, said(HAND_BACK, "", key.name, on_behalf_of=person)),
            tasks.claim(key, task_id, take_over=False, on_behalf_of=person),
            tasks.release(key, task_id, person),
            tasks.resolve_or_fail(key, task_id, {"text": "x"}, "", person),
        ):
            with pytest.raises(Refusal, match="claimed by ann for olga"):
                await refused
    await tasks.say(BOB, task_id, said(FOLLOW_UP, "hello?", "bob"))
    for _ in range(2):
        await tasks.release(ANN, task_id, "olga")
    await tasks.claim(BOB, task_id, take_over=False)
    assert (await tasks.resolve_or_fail(BOB, task_id, {"text": "x"}, "", "anyone")).status == "COMPLETED"


async def test_a_task_is_unanswered_from_the_first_word_that_no_operator_has_answered(world):
    tasks = await world.engine()
    task_id = (await tasks.submit(ANN, Submission("job"))).id
    world.now = 1010
    times = [(await escalate(world, tasks)).unanswered_time]
    for world.now, kind in (
        (1020, FOLLOW_UP),
        (1030, REPLY),
        (1040, FOLLOW_UP),
        (1050, FOLLOW_UP),
        (1060, REPLY),
    ):
        times.append((await tasks.say(ANN, task_id, said(kind, "x"))).unanswered_time)
    times.append((await tasks.hand_back(ANN, task_id, said(HAND_BACK))).unanswered_time)
    world.now = 1070
    times.append((await escalate(world, tasks)).unanswered_time)
    assert times == [1010, 1010, None, 1040, 1040, None, None, 1070]
    ends = [each.handler_end for each in world.observed if each.handler_end]
    assert [(each.handler, each.seconds, each.outcome) for each in ends] == [
        ("a", 10, "escalated"),
        ("b", 0, "escalated"),
        ("human", 50, "handed_back"),
        ("a", 10, "escalated"),
        ("b", 0, "escalated"),
    ]


async def test_each_side_has_its_own_limit_and_its_own_request_ids(world):
    tasks = await world.engine()
    task_id = (await tasks.submit(ANN, Submission("job"))).id
    await escalate(world, tasks)
    for kind in (FOLLOW_UP, REPLY):
        await tasks.say(ANN, task_id, said(kind, "x" * 2**18, request_id="1"))
        with pytest.raises(Refusal, match="a task takes up to 100"):
            await tasks.say(ANN, task_id, said(kind, "y"))
    assert (await tasks.hand_back(ANN, task_id, said(HAND_BACK))).status == "AGENT_A_WORKING"


async def test_a_repeat_from_before_requesters_finds_its_task(world):
    tasks = await world.engine()
    old = await tasks.submit(ANN, Submission("job", request_id="1"))
    assert (await tasks.submit(ANN, Submission("job", request_id="1", requester="uma"))).id == old.id
    await tasks.submit(ANN, Submission("job", request_id="2", requester="uma"))
    with pytest.raises(Refusal, match="used for another task"):
        await tasks.submit(ANN, Submission("job", request_id="2", requester="ulf"))


async def test_steps_reach_only_those_who_ask_and_do_not_pile_up(world):
    tasks = await world.engine()
    task = await tasks.submit(ANN, Submission("job"))
    (call,) = await world.deliveries(tasks)
    for step in ("reading", "x" * 300, "x" * 300, 7):
        await call[0].save({"current_step": step})

    async def numbers(**options):
        return [number for number, _, _ in await tasks.store.transitions("default", "", 0, **options)]

    assert (await numbers(), await numbers(steps=True)) == ([1, 2], [1, 2, 4])
    assert (await tasks.get(ANN, task.id)).progress.step == "x" * 200
    deferred = await world.answer(tasks, call, Deferral("a quota", 1, {"current_step": "waiting"}))
    assert (deferred.progress.step, len(world.observed)) == ("waiting", 2)


async def test_erasing_a_chat_removes_its_tasks_in_every_state_and_stops_another_workers_attempt(world):
    master, apart = await world.engine(), await world.engine()
    running = await master.submit(ANN, Submission("secret-1", "c"))
    (call,) = await world.deliveries(apart)
    waiting = await master.submit(ANN, Submission("secret-2", "c", chain="none"))
    file = await master.add_file(ANN, waiting.id, "secret-3", b"secret-4")
    await master.say(ANN, waiting.id, said(REPLY, "secret-5", file_ids=(file.id,)))
    lone = await master.submit(ANN, Submission("secret-6", chain="none"))
    others = [
        await master.submit(key, Submission("kept", chat, chain="none"))
        for key, chat in ((ANN, "d"), (STRANGER, "c"))
    ]
    watch = apart.watch(ANN, running.id, 0)
    await anext(watch)

    assert await master.erase_chat("other", f"task-{lone.id}") == []
    for _ in range(2):
        assert set(await master.erase_chat("default", "c")) == {running.id, waiting.id}
        assert await master.erase_chat("default", f"task-{lone.id}") == [lone.id]
    world.now += 1
    await world.deliveries(apart)
    assert call[1].cancelled()
    assert "secret" not in await everything_stored(world)
    assert [(await master.store.get(each.id)).input for each in others] == ["kept"] * 2
    ((_, status, gone),) = await anext(watch)
    assert (status, gone.status, gone.chat_id) == ("DELETED", "CANCELLED", "c")
    with pytest.raises(Refusal, match="was deleted"):
        await anext(watch)


async def test_a_deleted_task_is_abandoned_and_retention_takes_files_too(world):
    tasks = await world.engine()
    task = await tasks.submit(ANN, Submission("job"))
    await world.deliveries(tasks)
    with pytest.raises(Refusal, match="there is no task"):
        await tasks.delete(STRANGER, task.id)
    await tasks.delete(ANN, task.id)
    assert world.handler.abandoned == [f"{task.id}-1-1"]
    ended = await tasks.submit(ANN, Submission("job", chain="none"))
    await tasks.add_file(ANN, ended.id, "name", b"secret")
    await tasks.cancel(ANN, ended.id, "")
    await forget_finished(world.database, world.now + 1)
    assert await tasks.store.transitions("default", "", 0) == []
    assert "secret" not in await everything_stored(world)


async def test_erased_lines_of_the_log_keep_their_place(world, tmp_path):
    tasks, log = await world.engine(), TransitionLog(tmp_path / "log")
    first, second = [await tasks.submit(ANN, Submission(text)) for text in ('se"cret é', "kept")]
    for task in (first, second, first):
        log.write(task, Transition("INIT", "", 0, task.input))
    await log.erase([first.id])
    lines = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert [(each["task_id"], each["input"], each["error"]) for each in lines] == [
        (first.id, "", ""),
        (second.id, "kept", "kept"),
        (first.id, "", ""),
    ]


async def test_a_tenants_own_agent_has_its_own_handler_limits_and_room(world):
    own = type(world.handler)()
    tasks = await world.engine(
        {"other/a": (own, AgentLimits(concurrency=2, max_attempts=7))},
        {"other": {"short": Chain(("b",))}},
        concurrency=1,
    )
    for key in (ANN, STRANGER) * 3:
        task = await tasks.submit(key, Submission("job"))
    assert [each.max_attempts for each in task.stages] == [7, 3]
    for expected in (["default"], []):
        assert [each[0].task.tenant for each in await world.deliveries(tasks)] == expected
    assert [own.calls.get_nowait()[0].task.tenant for _ in range(own.calls.qsize())] == ["other"] * 2
    assert (await tasks.submit(STRANGER, Submission("job", chain="short"))).agent == "b"
    with pytest.raises(Refusal, match=r"no chain 'short'; use default, none$"):
        await tasks.submit(ANN, Submission("job", chain="short"))
    depths = await Census(world.database, ["default", "other"]).queue_depths({"default": ["b"]})
    assert depths[("default", "b", "queued")] == depths[("other", "human", "queued")] == 0
    assert {key: count for key, count in depths.items() if count} == {
        ("default", "a", "running"): 1,
        ("default", "a", "queued"): 2,
        ("other", "a", "running"): 2,
        ("other", "a", "queued"): 1,
        ("other", "b", "queued"): 1,
    }
