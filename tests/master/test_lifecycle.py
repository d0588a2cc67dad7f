import asyncio
import contextlib
import os
import signal
import sqlite3

import grpc
import pytest

from sandward.agent.v1.agent_pb2 import ListActionsRequest
from sandward.client import (
    AlreadyExistsError,
    AsyncClient,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
)
from sandward.master.v1.sandbox_pb2 import Sandbox
from sandward.policy.v1.policy_pb2 import Isolation, Network, Policy
from tests.support.calls import bearer, raw_stub, read_until, refused, sh
from tests.support.processes import eventually, is_alive

pytestmark = pytest.mark.backends()


def records(client, chat):
    return [each for each in client.list_sandboxes(show_ended=True) if each.chat_id == chat]


def test_a_sandbox_reports_its_backend_and_effective_policy(master, sandbox):
    info = sandbox.info
    assert (info.state, info.backend, info.policy.profile) == (
        Sandbox.STATE_RUNNING,
        master.backend_name,
        "default",
    )
    assert (info.policy.isolation, info.policy.network.mode) == (
        Isolation.Value(f"ISOLATION_{master.isolation.upper()}"),
        Network.MODE_NONE,
    )


def test_a_matching_create_reuses_the_sandbox(client, sandbox, chat):
    with client.create(chat, policy=sandbox.info.policy) as again:
        assert again.reused and again.info.sandbox_id == sandbox.info.sandbox_id
        assert again.lease.token != sandbox.lease.token
    assert sh(sandbox, "echo ok") == "ok\n"


@pytest.mark.parametrize(
    ("difference", "field"),
    [
        ({"agent_id": "other"}, "agent_id"),
        ({"workspace": "/usr/share"}, "volume_host_path"),
        ({"policy": {"network": {"mode": "open"}}}, "policy.network.mode"),
    ],
)
@pytest.mark.on_host
def test_a_different_create_names_the_field_and_changes_nothing(client, sandbox, chat, difference, field):
    with refused(AlreadyExistsError, "SANDBOX_CONFLICT", f"{field}: "):
        client.create(chat, **difference)
    assert len(records(client, chat)) == len(client.list_leases(chat)) == 1


async def test_fifty_concurrent_creates_make_one_sandbox(master, chat):
    async with AsyncClient(master.address, master.token) as client:
        created = await asyncio.gather(*(client.create(chat) for _ in range(50)))
        assert len({each.info.sandbox_id for each in created}) == 1
        assert sum(not each.reused for each in created) == 1
        assert len(await client.list_leases(chat)) == 50
        async with created[-1] as sandbox:
            await sandbox.files.write("f", "async")
            assert (await (await sandbox.execute(["cat", "f"])).wait()).text == "async"
        await client.delete(chat)


@pytest.mark.parametrize("chat_id", ["-100123", "!aB:example.org", "чат/1", "../../etc", "a b;$(c)'"])
def test_ids_are_opaque(client, chat_id):
    with client.create(chat_id) as sandbox:
        assert client.get(chat_id).chat_id == chat_id and chat_id not in sandbox.info.address
        assert sh(sandbox, "ls -A") == ""


def test_the_five_phases(master, client, chat):
    sandbox = client.create(chat, provision_only=True)
    assert (sandbox.info.state, sandbox.info.address) == (Sandbox.STATE_PROVISIONED, "")
    with refused(FailedPreconditionError, "WRONG_STATE", "provisioned"):
        sandbox.execute("true")
    assert [client.start(chat).state for _ in range(2)] == [Sandbox.STATE_RUNNING] * 2
    sh(sandbox, "echo w > w; echo c > ~/c; echo t > /tmp/t; sleep 300 &")
    agent = master.agent_pid(sandbox.info.sandbox_id)

    assert [client.stop(chat).state for _ in range(2)] == [Sandbox.STATE_STOPPED] * 2
    assert not is_alive(agent)
    with refused(FailedPreconditionError, "WRONG_STATE", "stopped"):
        sandbox.execute("true")
    client.start(chat)
    assert sh(sandbox, "cat w ~/c; cd /tmp; ls; pgrep -c sleep || true") == "w\nc\n0\n"

    client.delete(chat)
    client.delete(chat, allow_missing=True)
    for call in (client.delete, client.get, client.start, client.stop, client.connect, sandbox.execute):
        with refused(NotFoundError, "SANDBOX_NOT_FOUND", "deleted it"):
            call(chat)
    assert not list(master.home.glob(f"*/*/{sandbox.info.sandbox_id}"))
    with client.create(chat) as later:
        assert sh(later, "cat w ~/c") == "w\nc\n"


def test_a_dead_agent_shows_as_failed_and_is_replaced(master, client, sandbox, chat):
    os.kill(master.agent_pid(sandbox.info.sandbox_id), signal.SIGKILL)
    eventually(lambda: client.get(chat).state == Sandbox.STATE_FAILED, seconds=10)
    assert client.get(chat).reason == "its agent was ended by signal 9"
    with refused(FailedPreconditionError, "WRONG_STATE", "signal 9"):
        client.start(chat)
    with client.create(chat) as replacement:
        assert not replacement.reused and sh(replacement, "echo new") == "new\n"


def test_work_survives_kill_9_of_the_master(new_master):
    master = new_master()
    with master.client() as client:
        sandbox, doomed = client.create("kept", ttl=60), client.create("doomed")
        renewed = sandbox.renew(3600)
        process = sandbox.execute("while read line; do echo got $line; done", keep_stdin_open=True)
        master.kill()
        process.write("one\n")
        read_until(process, "got one")
        os.kill(master.agent_pid(doomed.info.sandbox_id), signal.SIGKILL)
        eventually(lambda: not is_alive(master.agent_pid(doomed.info.sandbox_id)))

    with master.start().client() as client:
        adopted = client.get("kept")
        assert (adopted.sandbox_id, adopted.state) == (sandbox.info.sandbox_id, Sandbox.STATE_RUNNING)
        assert adopted.expire_time == renewed.expire_time
        assert client.get("doomed").state == Sandbox.STATE_FAILED
        with client.connect("kept") as later:
            later.attach(process.action.action_id).write("two\n")
        read_until(process, "got two")
        os.kill(master.agent_pid(adopted.sandbox_id), signal.SIGKILL)
        eventually(lambda: client.get("kept").state == Sandbox.STATE_FAILED, seconds=10)


@pytest.mark.on_host
@pytest.mark.long
def test_orphans_are_removed_but_not_another_installations(new_master):
    master = new_master()
    with master.client() as client:
        foreign = client.create("foreign").info.sandbox_id
    master.kill(signal.SIGTERM)
    forget_sandboxes(master, "UPDATE installation SET id = 'another'")
    with master.start().client() as client:
        orphan = client.create("orphan").info.sandbox_id
    master.kill(signal.SIGTERM)
    forget_sandboxes(master)
    pids = [master.agent_pid(orphan), master.agent_pid(foreign)]
    assert list(map(is_alive, pids)) == [True, True]
    master.start()
    eventually(lambda: not is_alive(pids[0]))
    assert is_alive(pids[1])


def forget_sandboxes(master, more=""):
    with contextlib.closing(sqlite3.connect(master.home / "master.db")) as database:
        database.executescript(f"DELETE FROM leases; DELETE FROM sandboxes; {more}")


@pytest.mark.long
def test_rotating_the_signing_key_ends_every_lease_and_keeps_the_rest(new_master):
    master = new_master()
    with master.client() as client:
        old = {chat: client.create(chat) for chat in ("running", "stopped")}
        sh(old["stopped"], "echo kept > f")
        client.stop("stopped")
        agent, task = master.agent_pid(old["running"].info.sandbox_id), client.submit_task("help")
    master.kill(signal.SIGTERM)
    (master.home / "signing_key").unlink()
    with master.start().client() as client:
        for chat in old:
            eventually(lambda chat=chat: "another signing key" in client.get(chat).reason)
        assert not is_alive(agent) and client.get_task(task.task_id) == task
        assert [each.kind for each in client.audit_records(chat_id="stopped")][-1] == "stop"
        renewed = client.create("stopped")
        assert sh(renewed, "cat f") == "kept\n"
        with raw_stub(renewed) as stub, pytest.raises(grpc.RpcError):
            stub.ListActions(ListActionsRequest(), metadata=bearer(old["stopped"].lease.token))
    assert master.cli("audit", "verify").returncode == 0


@pytest.mark.on_host
@pytest.mark.long
def test_a_deep_state_folder_works(new_master):
    master = new_master(home="deep folder/" * 20)
    with master.client() as client, client.create("c") as sandbox:
        assert sh(sandbox, "echo ok") == "ok\n"
    assert master.cli("ls").returncode == 0


@pytest.mark.parametrize(
    ("options", "error", "reason", "naming"),
    [
        ({"agent_id": "a" * 513}, InvalidArgumentError, "INVALID_FIELD", "agent_id: is 513 bytes"),
        ({"agent_id": "a\nb"}, InvalidArgumentError, "INVALID_FIELD", "agent_id: holds a control"),
        ({"ttl": -1}, InvalidArgumentError, "INVALID_FIELD", "ttl:"),
        ({"workspace": "/no/such"}, InvalidArgumentError, "INVALID_HOST_PATH", "/no/such: No such file"),
        ({"workspace": "/etc/passwd"}, InvalidArgumentError, "INVALID_HOST_PATH", "not a folder"),
        ({"workspace": "/"}, PermissionDeniedError, "PATH_FORBIDDEN", "Sandward's own state"),
        ({"workspace": "/proc/1"}, PermissionDeniedError, "PATH_FORBIDDEN", "kernel"),
        ({"policy": {"profile": "nope"}}, InvalidArgumentError, "INVALID_POLICY", "policy.profile"),
        ({"policy": Policy(isolation=9)}, InvalidArgumentError, "INVALID_FIELD", "policy.isolation"),
        (
            {"policy": Policy.FromString(b"\xf8\x07\x01")},
            InvalidArgumentError,
            "INVALID_FIELD",
            "does not know",
        ),
        (
            {"policy": {"filesystem": {"denied": [".env"]}}},
            InvalidArgumentError,
            "INVALID_POLICY",
            "absolute",
        ),
        (
            {"policy": {"filesystem": {"read_only": ["/no"]}}},
            InvalidArgumentError,
            "INVALID_HOST_PATH",
            "/no:",
        ),
        (
            {"policy": {"filesystem": {"read_write": ["/dev"]}}},
            PermissionDeniedError,
            "PATH_FORBIDDEN",
            "/dev",
        ),
        (
            {"policy": {"network": {"allow": ["a.example:443"]}}},
            InvalidArgumentError,
            "INVALID_POLICY",
            "allow",
        ),
        ({"policy": {"filesystem": {"denied": ["/a/*"]}}}, InvalidArgumentError, "INVALID_POLICY", "pattern"),
        ({"policy": {"limits": {"cpus": 0}}}, InvalidArgumentError, "INVALID_POLICY", "policy.limits.cpus"),
    ],
)
@pytest.mark.on_host
def test_bad_creates_name_the_cause_and_change_nothing(client, chat, options, error, reason, naming):
    with refused(error, reason, naming):
        client.create(chat, **options)
    assert records(client, chat) == []


@pytest.mark.parametrize(
    ("policy", "field"),
    [
        ({"backend": "other"}, "backend"),
        ({"filesystem": {"denied": ["/proc/cpuinfo"]}}, "filesystem.denied"),
        ({"filesystem": {"denied": ["/"]}}, "filesystem.denied"),
        ({"limits": {"memory": "1KiB"}}, "limits.memory"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_field(client, chat, policy, field):
    with refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", f"policy.{field}: "):
        client.create(chat, policy=policy)
    assert records(client, chat) == []


@pytest.mark.backends("process")
@pytest.mark.parametrize("policy", [{"isolation": "container"}, {"image": "mine:1"}])
def test_what_needs_another_backend_is_refused(client, chat, policy):
    with refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", f"policy.{next(iter(policy))}: "):
        client.create(chat, policy=policy)


@pytest.mark.on_host
def test_no_path_may_lie_in_the_state_folder(master, client, sandbox, chat, scratch):
    (scratch / "link").symlink_to(master.home / "chats")
    for options in (
        {"workspace": scratch / "link"},
        {"policy": {"filesystem": {"read_only": [str(master.home)]}}},
    ):
        with refused(PermissionDeniedError, "PATH_FORBIDDEN", "Sandward's own state"):
            client.create(f"{chat}-2", **options)
