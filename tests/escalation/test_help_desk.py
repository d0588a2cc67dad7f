"""A conversation through the command line, HTTP and the console, on one real master."""

import asyncio
import contextlib
import json
import os
import socket
import time
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from sandward.cli.console import Inbox
from sandward.client import (
    AsyncClient,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    SandwardError,
    UnauthenticatedError,
)
from sandward.escalation.v1 import escalation_pb2, handler_pb2
from sandward.wire.json_values import to_struct
from sandward.wire.serving import build_server
from tests.conftest import serving
from tests.support.calls import refused, sh

# It succeeds once it is told to, and otherwise leaves a file for a person to find.
AGENT = ["sh", "-c", 'grep -q "go ahead" && echo finished || { echo half > draft.txt; exit 3; }']


def chain_of(name, **settings):
    return {"agents": {name: {"max_attempts": 1, **settings}}, "chains": {name: [name]}}


@pytest.fixture(scope="module")
def desk():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = {
        "metrics_listen": f"127.0.0.1:{port}",
        "escalation": chain_of("shell", kind="command", argv=AGENT),
        "tenants": {"acme": {"escalation": chain_of("shell", kind="command", argv=["echo", "acme's own"])}},
    }
    with serving(config, gated=True, gateway=True) as master:
        yield master


@pytest.fixture
def owner(desk):
    with desk.client() as client:
        yield client
        for task in client.list_tasks(states=["human_working"])[0]:
            client.cancel_task(task.task_id)


def escalated(client, text="help", **options):
    return client.wait_for_task(client.submit_task(text, **options).task_id, until_human=True).task_id


@pytest.mark.long
def test_a_conversation_on_the_command_line(desk, owner, scratch):
    def task(*words):
        done = desk.cli("task", *words, text=True, cwd=scratch)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with desk.spawn(
        "task", "submit", "help", "--user", "uma", "--chain", "shell", "--wait", text=True
    ) as asking:
        try:
            task_id = asking.stderr.readline().split()[-1]
            assert "with a person" in asking.stderr.readline()
            task("reply", task_id, "--user", "olga", "which \x1b[2J one?")
            assert (
                asking.stderr.readline() + asking.stderr.readline()
                == "sandward: reply by first for olga:\n  | which \\x1b[2J one?\n"
            )
            assert task_id not in task("list", "--overdue", "0.001")
            (scratch / "счёт 1.bin").write_bytes(content := os.urandom(5 * 2**20 + 1))
            assert "file: счёт 1.bin" in task("follow-up", task_id, "--file", "счёт 1.bin")
            assert task_id in task("list", "--overdue", "0.001")
            task("download", task_id, "счёт 1.bin", "copy")
            assert (scratch / "copy").read_bytes() == content
            assert task("look", task_id, "draft.txt") == "half\n"
            task("hand-back", task_id, "go ahead", "--user", "olga")
            shown = asking.communicate(timeout=60)[0]
        finally:
            asking.kill()
    assert "is COMPLETED\nasked by: uma\n" in shown and "finished" in shown
    task("rm", task_id)
    with refused(NotFoundError, "TASK_NOT_FOUND"):
        owner.get_task(task_id)
    owner.delete_task(task_id, allow_missing=True)
    deeds = [each for each in owner.audit_records() if each.details.get("task_id") == task_id]
    assert [(each.kind, each.details["requester"], each.details.get("on_behalf_of")) for each in deeds] == [
        ("task_replied", "uma", "olga"),
        ("task_inspected", "uma", None),
        ("task_handed_back", "uma", "olga"),
        ("task_deleted", "uma", None),
    ]
    assert desk.cli("audit", "verify").returncode == 0


def test_files_are_checked_and_go_through_the_gateway(desk, owner):
    task_id = escalated(owner)
    for name in ("", "..", "a/b", "a\\b", "a\n", "x" * 256):
        with refused(InvalidArgumentError, "INVALID_FIELD", "name"):
            owner.upload_task_file(task_id, name, b"x")
    empty, twin = (owner.upload_task_file(task_id, "a", data).file_id for data in (b"", b"x"))
    for file_ids in (["unknown"], [empty, twin], [empty] * 11):
        with refused(InvalidArgumentError, "INVALID_FIELD", "file_ids"):
            owner.add_follow_up(task_id, "see", file_ids=file_ids)
    assert list(owner.read_task_file(task_id, empty)) == []
    with refused(NotFoundError, "FILE_NOT_FOUND"):
        list(owner.read_task_file(escalated(owner), twin))

    def http(path, data=None):
        url, headers = f"{desk.url}/api/v1/tasks/{task_id}{path}", {"authorization": f"Bearer {desk.token}"}
        with urllib.request.urlopen(urllib.request.Request(url, data, headers)) as answer:
            return answer.read()

    assert json.loads(http("/files?name=a", b"x"))["fileId"] == twin
    assert http(f"/files/{twin}:read") == b"x"
    owner.resolve_task(task_id, "done")
    assert owner.upload_task_file(task_id, "a", b"x").file_id == twin
    with refused(FailedPreconditionError, "WRONG_STATE"):
        owner.upload_task_file(task_id, "a", b"late")


async def test_the_server_refuses_a_file_past_the_limit(desk, owner):
    first = escalation_pb2.UploadTaskFileRequest(task_id=escalated(owner), name="a", data=bytes(2**20))
    async with AsyncClient(desk.address, desk.token) as client:
        with refused(InvalidArgumentError, "INVALID_FIELD", "is larger than"):
            await client._escalation.send("UploadTaskFile", first, iter([first] * 26), type(first))


def test_an_operator_reads_a_waiting_tasks_sandbox_and_no_more(desk, owner):
    keys = [owner.create_key(role, [role]).token for role in ("operator", "service")]
    with desk.client(keys[0]) as operator, desk.client(keys[1]) as service:
        with refused(NotFoundError, "SANDBOX_NOT_FOUND"):
            operator.look_into(escalated(service))
        task_id = escalated(service, chat_id="ended", chain="shell")
        service.delete("ended")
        with operator.look_into(task_id) as sandbox:
            assert sandbox.files.read("draft.txt") == b"half\n"
            for change in (lambda: sandbox.files.write("draft.txt", "x"), lambda: sh(sandbox, "true")):
                with refused(PermissionDeniedError, "SCOPE_MISSING"):
                    change()
        service.stop("ended")
        with operator.look_into(task_id) as sandbox:
            assert sandbox.files.read("draft.txt") == b"half\n"
        for call in (
            lambda: service.look_into(task_id),
            lambda: service.reply_to_task(task_id, "hi"),
            lambda: service.hand_back_task(task_id),
            lambda: service.release_task(task_id),
            lambda: service.delete_task(task_id),
            lambda: operator.delete_task(task_id),
            lambda: operator.add_follow_up(task_id, "hi"),
        ):
            with refused(PermissionDeniedError, "ROLE_MISSING"):
                call()
        operator.hand_back_task(task_id, "go ahead")
        assert service.wait_for_task(task_id).status == "COMPLETED"
        with refused(FailedPreconditionError, "WRONG_STATE"):
            operator.look_into(task_id)


def test_a_tenant_has_its_own_agents_and_sees_no_others_files(desk, owner):
    task_id = escalated(owner)
    file = owner.upload_task_file(task_id, "a", b"x")
    with desk.client(owner.create_key("a", ["service", "operator"], tenant="acme").token) as acme:
        assert "acme's own" in acme.wait_for_task(acme.submit_task("x", chain="shell").task_id).result["text"]
        for call in (
            lambda: list(acme.read_task_file(task_id, file.file_id)),
            lambda: acme.look_into(task_id),
        ):
            with refused(NotFoundError, "TASK_NOT_FOUND"):
                call()


def test_a_follow_up_is_not_counted_as_an_escalation(desk, owner):
    def measured():
        with urllib.request.urlopen(f"http://{desk.config['metrics_listen']}/metrics") as answer:
            samples = [
                each
                for family in text_string_to_metric_families(answer.read().decode())
                for each in family.samples
            ]
        return [
            sum(
                each.value
                for each in samples
                if each.name == f"sandward_task_{name}" and labels.items() <= each.labels.items()
            )
            for name, labels in (
                ("transitions_total", {"status": "HUMAN_WORKING"}),
                ("queue_depth", {"tenant": "default", "handler": "human"}),
                ("handler_duration_seconds_count", {"handler": "shell", "outcome": "escalated"}),
            )
        ]

    before = measured()
    task_id = escalated(owner, chain="shell")
    for _ in range(3):
        owner.add_follow_up(task_id, "any news?")
    owner.claim_task(task_id)
    owner.reply_to_task(task_id, "soon")
    owner.release_task(task_id)
    assert measured() == [count + 1 for count in before]


@pytest.fixture
def inbox(desk, monkeypatch):
    monkeypatch.setenv("SANDWARD_HOME", str(desk.home))

    @contextlib.asynccontextmanager
    async def opened(**options):
        async with Inbox("olga", **options).run_test(size=(120, 30)) as pilot, asyncio.timeout(120):

            async def until(condition):
                while not condition():
                    await pilot.pause(0.02)

            await until(lambda: pilot.app.items)
            await pilot.press("home")
            yield pilot, until

    return opened


def row(pilot):
    return pilot.app._list.options[0].prompt.plain


@pytest.mark.long
async def test_the_console_holds_a_conversation(owner, inbox, scratch):
    task_id, ahead = escalated(owner, chat_id="talk", chain="shell", requester="uma"), [0]
    owner.claim_task(task_id, on_behalf_of="oleg")
    (scratch / "f").write_text("form")
    async with inbox(remind_after=3600, clock=lambda: time.time() + ahead[0]) as (pilot, until):

        async def answer(key, text):
            await pilot.press(key)
            pilot.app.screen.query_one("Input").value = text
            await pilot.press("enter")

        assert "overdue" not in row(pilot)
        ahead[0] = 7200
        await until(lambda: "1 overdue" in pilot.app.sub_title)
        assert row(pilot) == "task  2h help\noverdue  claimed by oleg, uma, talk"
        await answer("m", "which?")
        await until(lambda: pilot.app._notifications and len(pilot.app.screen_stack) == 2)
        assert pilot.app.screen.query_one("Input").value == "which?"
        await pilot.press("escape", "c")
        await until(lambda: len(pilot.app.screen_stack) == 2)
        await pilot.press("y")
        await until(lambda: "claimed by olga" in row(pilot))
        await answer("m", "which?")
        await until(lambda: "answered" in row(pilot) and "overdue" not in row(pilot))
        await answer("u", f"{scratch}/f")
        await until(lambda: "file: f (4 bytes)" in str(pilot.app._details.content))
        await answer("d", str(scratch))
        await until((scratch / f"task-{task_id}/2/f").exists)
        await pilot.press("x")
        await until(lambda: "claimed" not in row(pilot))

        await pilot.press("l")
        await until(lambda: "[exit 3]" in str(pilot.app.screen.preview.content))
        await pilot.press("down", "down", "enter")
        await until(lambda: str(pilot.app.screen.preview.content) == "/workspace/draft.txt\n\nhalf\n")
        await pilot.press("escape")
        await answer("h", "go ahead")
        await until(lambda: not pilot.app.items)
    task = owner.wait_for_task(task_id)
    assert [(each.text, each.on_behalf_of) for each in task.messages] == [
        ("which?", "olga"),
        ("", "olga"),
        ("go ahead", "olga"),
    ]
    assert task.status == "COMPLETED"


async def test_approving_a_p0_in_the_console_takes_a_second_keystroke(owner, inbox):
    with owner.create("c" * 200) as sandbox:
        held = sandbox.execute("git push --force")
        async with inbox() as (pilot, until):
            assert row(pilot).startswith("P0") and "s git push --force\n" in row(pilot)
            await pilot.press("a", "r")
            (ticket,) = owner.list_tickets()
            assert len(pilot.app.screen_stack) == 1
            await pilot.press("a", "y")
            await until(lambda: not pilot.app.items)
        assert (held.wait().outcome, owner.get_ticket(ticket.ticket_id).on_behalf_of) == ("exited", "olga")


@pytest.mark.long
async def test_an_outside_agents_lease_lasts_as_long_as_its_attempt(new_master):
    calls = asyncio.Queue()

    class Outside:
        async def Handle(self, request, context):
            calls.put_nowait((request, answer := asyncio.get_running_loop().create_future()))
            return handler_pb2.HandleResponse(**await answer)

    async def run(request, script):
        async with AsyncClient(master.address, request.lease.token) as holder:
            return await (await holder.connect(request.sandbox.chat_id)).complete(script)

    server = await build_server({handler_pb2.DESCRIPTOR.services_by_name["TaskHandlerService"]: Outside()})
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    await server.start()
    agents = {"lent": {"address": address, "lease": True}, "plain": {"address": address}}
    master = new_master(
        {"escalation": {"agents": agents, "chains": {"default": ["plain", "lent"], "lent": ["lent"]}}}
    )
    async with AsyncClient(master.address, master.token) as client, asyncio.timeout(120):
        task = await client.submit_task("job", chat_id="c")
        plain, answer = await calls.get()
        assert not plain.HasField("lease") and await client.list_sandboxes() == []
        answer.set_result({"failure": {"final": True}})
        first, answer = await calls.get()
        await run(first, "echo kept > f")
        answer.set_result({"deferral": {"reason": "a quota", "retry_after": {"nanos": 10**6}}})
        second, answer = await calls.get()
        assert second.lease.token == first.lease.token and (await run(second, "cat f")).stdout == b"kept\n"
        answer.set_result({"result": to_struct({"text": "ok"})})
        assert (await client.wait_for_task(task.task_id)).status == "COMPLETED"
        with refused(UnauthenticatedError, "TOKEN_REVOKED"):
            await run(second, "true")

        task = await client.submit_task("job", chat_id="c", chain="lent")
        third, _ = await calls.get()
        running = asyncio.create_task(run(third, "sleep 300"))
        async with await client.connect("c") as sandbox:
            while not await sandbox.list_actions(live_only=True):
                await asyncio.sleep(0.02)
            await client.cancel_task(task.task_id)
            with contextlib.suppress(SandwardError):
                await running
            while await sandbox.list_actions(live_only=True):
                await asyncio.sleep(0.02)
        with refused(UnauthenticatedError, "TOKEN_REVOKED"):
            await run(third, "true")
    await server.stop(None)
