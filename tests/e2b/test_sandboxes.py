import re
import uuid
from datetime import UTC, datetime

import e2b
import httpx
import pytest
from e2b import SandboxException, SandboxQuery, SandboxState

from tests.e2b.conftest import newer, point_at, service_key, serving_e2b
from tests.support.processes import eventually


def listed(sdk, **query):
    pages, found = sdk.list(SandboxQuery(**query), limit=2), []
    while pages.has_next:
        found += [each.sandbox_id for each in pages.next_items()]
    return found


def seconds_left(box):
    return (box.get_info().end_at - datetime.now(UTC)).total_seconds()


def pause(box, **options):
    return getattr(box, "pause", box.beta_pause)(**options)


def test_a_sandbox_is_made_found_and_killed(sdk, create, client):
    box = create(metadata={"a b&": "c=d%20é"}, envs={"ONE": "1"})
    info = sdk.get_info(box.sandbox_id)
    assert (info.metadata, info.state) == ({"a b&": "c=d%20é"}, SandboxState.RUNNING)
    assert listed(sdk, metadata=info.metadata) == [box.sandbox_id]
    assert sdk.connect(box.sandbox_id).commands.run("echo $ONE").stdout == "1\n"
    chat = client.look_up(box.sandbox_id).chat_id

    assert box.is_running() and box.kill()
    assert not box.is_running() and not sdk.kill(box.sandbox_id) and not sdk.kill("unknown")
    assert chat not in [each.chat_id for each in client.list_workspaces()]
    with pytest.raises(e2b.TimeoutException, match="was not found"):
        box.commands.run("true")
    with pytest.raises(e2b.NotFoundException):
        sdk.connect(box.sandbox_id)


def test_a_list_has_pages_newest_first_and_filters_by_state(sdk, create):
    mark = {"run": uuid.uuid4().hex}
    boxes = [create(metadata=mark) for _ in range(3)]
    pause(boxes[1])
    ids = [each.sandbox_id for each in boxes]
    assert listed(sdk, metadata=mark) == ids[::-1]
    assert listed(sdk, metadata=mark, state=[SandboxState.PAUSED]) == [ids[1]]
    assert listed(sdk, metadata=mark, state=[SandboxState.RUNNING]) == [ids[2], ids[0]]


def test_a_timeout_is_moved_either_way_and_ends_it(sdk, create):
    box = create(timeout=1000)
    assert 900 < seconds_left(box) <= 1000
    box.connect(timeout=10)
    assert seconds_left(box) > 900
    box.connect(timeout=2000)
    assert seconds_left(box) > 1900
    with pytest.raises(SandboxException, match="max_ttl"):
        box.set_timeout(25 * 3600)
    box.set_timeout(1)
    eventually(lambda: not box.is_running())


def test_a_pause_keeps_processes_and_the_token(sdk, box):
    running = box.commands.run("read word; echo $word", background=True, stdin=True)
    pause(box)
    assert not box.is_running() and box.get_info().state == SandboxState.PAUSED
    with pytest.raises(e2b.TimeoutException, match="paused"):
        box.commands.run("true")
    box.connect()
    box.commands.send_stdin(running.pid, "awake\n")
    assert running.wait().stdout == "awake\n"


@newer
def test_a_pause_without_memory_keeps_only_files(sdk, box):
    box.commands.run("echo kept > file; sleep 100", background=True)
    eventually(lambda: box.files.exists("file"))
    assert box.pause(keep_memory=False) and not box.pause()
    box.connect()
    assert (box.files.read("file"), box.commands.list()) == ("kept\n", [])


@newer
def test_at_its_timeout_it_can_pause_and_wake_on_use(create):
    box = create(timeout=1, lifecycle={"on_timeout": "pause", "auto_resume": True})
    asleep = create(timeout=1, lifecycle={"on_timeout": "pause"})
    for each in (box, asleep):
        eventually(lambda each=each: each.get_info().state == SandboxState.PAUSED)
    assert box.commands.run("echo up").stdout == "up\n"
    assert not asleep.is_running()


@newer
@pytest.mark.long
def test_a_snapshot_outlives_its_sandbox_and_is_a_template(sdk, create):
    box, name = create(envs={"A": "b"}), f"ready-{uuid.uuid4().hex}"
    box.files.write("file", "old")
    box.create_snapshot(name)
    box.files.write("file", "first")
    snapshot = box.create_snapshot(name)
    box.files.write("file", "later")
    assert [each.snapshot_id for each in box.list_snapshots().next_items()] == [snapshot.snapshot_id]
    box.kill()

    copy = create(snapshot.snapshot_id)
    assert copy.commands.run("cat file; echo $A; pwd").stdout == "firstb\n/home/user\n"
    assert sdk.delete_snapshot(snapshot.snapshot_id) and not sdk.delete_snapshot(snapshot.snapshot_id)
    assert copy.files.read("file") == "first"
    with pytest.raises(SandboxException, match="not found"):
        create(name)


@newer
def test_forks_have_its_files(sdk, create):
    box = create("undoable")
    box.files.write("file", "shared")
    forks = box.fork(count=2)
    forks[0].files.write("file", "own")
    assert [each.files.read("file") for each in (box, *forks)] == ["shared", "own", "shared"]
    assert all(each.kill() for each in forks)


@pytest.mark.usefixtures("with_cgroups")
def test_metrics_follow_what_it_uses(sdk, create):
    box = create("small")
    [before] = box.get_metrics()
    box.commands.run("head -c 5000000 /dev/urandom > file")
    [after] = box.get_metrics()
    assert after.disk_used - before.disk_used >= 5_000_000
    assert 0 < after.mem_used < after.mem_total == 512 * 2**20 and after.cpu_count
    assert box.get_metrics(end=datetime(2020, 1, 1, tzinfo=UTC)) == []


@newer
def test_an_idempotency_key_makes_one_sandbox(create, client):
    key = uuid.uuid4().hex
    first = create(idempotency_key=key)
    assert create(idempotency_key=key).sandbox_id == first.sandbox_id
    first.files.write("file", "old")
    first.set_timeout(0)
    eventually(lambda: client.look_up(first.sandbox_id).HasField("end_time"))
    later = create(idempotency_key=key)
    assert not first.kill() and later.files.list(".") == []


@newer
@pytest.mark.long
def test_retention_keeps_a_snapshot(monkeypatch):
    with serving_e2b({"retention": 0.01, "reconcile_interval": 0.1}) as master, master.client() as client:
        point_at(monkeypatch, master, master.token)
        with e2b.Sandbox.create() as box:
            snapshot = box.create_snapshot()
        eventually(lambda: len(client.list_sandboxes(show_ended=True)) == 1)
        assert e2b.Sandbox.create(snapshot.snapshot_id).kill()


@newer
@pytest.mark.usefixtures("with_cgroups")
def test_a_request_only_narrows_even_with_an_admins_key(create, client, master, monkeypatch):
    point_at(monkeypatch, master, master.token)

    def network(*arguments, **options):
        found = client.look_up(create(*arguments, **options).sandbox_id).policy.network
        return found.Mode.Name(found.mode), list(found.allow.values)

    only = {"deny_out": ["0.0.0.0/0"], "allow_out": ["api.example.com"]}
    assert network(allow_internet_access=True) == ("MODE_NONE", [])
    assert network("listed", allow_internet_access=False) == ("MODE_NONE", [])
    assert network("listed", network=only) == ("MODE_ALLOWLIST", ["api.example.com:443"])
    assert create("small", memory_mb=256).get_info().memory_mb == 256
    for template, wish, named in (
        ("base", {"network": only}, "allowOut"),
        ("listed", {"network": {"allow_out": ["example.net"]}}, "allowOut"),
        ("small", {"memory_mb": 1024}, "memoryMB"),
    ):
        with pytest.raises(SandboxException, match=f"403.*{named}"):
            create(template, **wish)


@pytest.mark.parametrize(
    ("verb", "path", "body", "status", "named"),
    [
        ("POST", "/sandboxes", {"mcp": {"a": {}}}, 400, "mcp is not supported"),
        ("POST", "/sandboxes", {"volumeMounts": [{"name": "a"}]}, 400, "volumeMounts is not supported"),
        ("POST", "/sandboxes", {"network": {"rules": {"a": []}}}, 400, "network.rules is not supported"),
        ("POST", "/sandboxes", {"network": {"denyOut": ["8.8.8.8"]}}, 400, "denyOut"),
        ("POST", "/sandboxes", {"timeout": "soon"}, 400, "timeout"),
        ("POST", "/sandboxes", {"timeout": -1}, 400, "timeout"),
        ("POST", "/sandboxes", {"metadata": {"sandward.e2b": "build"}}, 400, "metadata"),
        ("POST", "/sandboxes", {"envVars": {"A=": "b"}}, 400, "env"),
        ("POST", "/sandboxes", {"templateID": "No Such"}, 404, "No Such"),
        ("POST", "/sandboxes", {"metadata": dict.fromkeys(range(21_000), 1)}, 413, "at most"),
        ("POST", "/sandboxes", [], 400, "the body"),
        ("GET", "/v2/sandboxes?limit=many", None, 400, "limit"),
        ("GET", "/volumes", None, 501, "GET /volumes is not supported"),
    ],
)
def test_what_is_wrong_or_unsupported_is_refused_by_name(master, verb, path, body, status, named):
    answer = httpx.request(verb, master.e2b_url + path, json=body, headers={"x-api-key": service_key(master)})
    assert (answer.status_code, answer.json()["code"]) == (status, status)
    assert named in answer.json()["message"]


@pytest.mark.long
def test_a_handle_outlives_a_restart_and_works_through_another_gateway(monkeypatch):
    with serving_e2b() as master:
        point_at(monkeypatch, master, master.token)
        box = e2b.Sandbox.create()
        running = box.commands.run("read word; echo $word", background=True, stdin=True)
        running.disconnect()
        master.kill()
        master.start()
        assert box.commands.run("echo again").stdout == "again\n"

        with master.spawn("gateway", "--listen", "127.0.0.1:0", "--e2b", "127.0.0.1:0", text=True) as other:
            try:
                banner = "".join(other.stdout.readline() for _ in range(4))
                for name, value in re.findall(r"(E2B_\w+_URL)=(\S+)", banner):
                    assert value != master.e2b_url
                    monkeypatch.setenv(name, value)
                there = e2b.Sandbox.connect(box.sandbox_id)
                handle = there.commands.connect(running.pid)
                there.commands.send_stdin(running.pid, "far\n")
                assert handle.wait().stdout == "far\n"
            finally:
                other.terminate()
