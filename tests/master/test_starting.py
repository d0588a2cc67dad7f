"""The ways to a sandbox: forked, cold, and from a pool."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.calls import fails, sh
from tests.support.masters import Master
from tests.support.processes import eventually, is_alive
from tests.support.source import patched_source


def pool_of(size, **profile):
    return {"tenants": {"default": {"pools": {"default": size}, "profiles": {"default": profile}}}}


def started(master):
    sockets = (*master.home.glob("run/*/*/agent.sock"), *master.home.glob("docker/*/*/socket/agent.sock"))
    return {each.relative_to(master.home).parts[2] for each in sockets}


def ready_spares(master, client, count):
    def spares():
        found = started(master) - {each.sandbox_id for each in client.list_sandboxes()}
        return len(found) == count and master.log.read_text().count("is ready in its pool") >= count and found

    return eventually(spares)


def parent_of(master):
    listing = ["pgrep", "--parent", str(master.process.pid), "--full", "agent_service.parent"]
    [parent] = set(map(int, subprocess.check_output(listing).split())) - set(
        map(master.agent_pid, started(master))
    )
    return parent


@pytest.mark.parametrize("ordinary_user", [False, True])
@pytest.mark.parametrize("forked", [True, False])
@pytest.mark.long
def test_an_agent_is_forked_unless_that_is_turned_off(new_master, forked, ordinary_user):
    with new_master({"fork_agents": forked}, ordinary_user=ordinary_user).client() as client:
        sandbox = client.create("c")
        assert ("agent_service.parent" in sh(sandbox, "cat /proc/1/cmdline")) == forked
        assert "read" in [each.name for each in sandbox.list_tools().available]


def test_a_rehearsal_leaves_no_thread_or_descriptor():
    """With a second thread, an agent could enter no namespace."""
    program = """if True:
        import os, threading
        from agent_service.rehearsal import rehearse
        threading.Thread.start = None
        before = os.listdir("/proc/self/fd")
        rehearse()
        assert os.listdir("/proc/self/fd") == before"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stderr == b""


@pytest.mark.long
def test_the_parent_holds_no_secret_and_is_replaced_when_it_dies(new_master):
    master = new_master({"fork_agents": True})
    with master.client() as client:
        first, parent = client.create("c"), parent_of(master)
        memory = b""
        with open(f"/proc/{parent}/mem", "rb", 0) as file:
            for line in Path(f"/proc/{parent}/maps").read_text().splitlines():
                if line.split()[1].startswith("rw"):
                    start, end = (int(each, 16) for each in line.split()[0].split("-"))
                    memory += os.pread(file.fileno(), end - start, start)
        secrets = (
            "hunter2",
            master.token,
            (master.home / "signing_key").read_text().strip(),
            first.info.sandbox_id,
        )
        assert b"agent_service" in memory and not any(each.encode() in memory for each in secrets)

        os.killpg(parent, signal.SIGKILL)
        eventually(lambda: not is_alive(parent))
        assert "agent_service.parent" in sh(client.create("d"), "cat /proc/1/cmdline")
        assert sh(first, "echo on") == "on\n"
        second = parent_of(master)
    master.kill()
    eventually(lambda: not is_alive(second))


def children_of(pid):
    listing = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True).stdout
    return set(map(int, listing.split()))


def assert_forked_and_none_stray(master, client, chats):
    for chat in chats:
        assert "agent_service.parent" in sh(client.connect(chat), "cat /proc/1/cmdline")
    assert children_of(master.process.pid) == {parent_of(master), *map(master.agent_pid, started(master))}


@pytest.mark.parametrize("paused", ["parent", pytest.param("helper", marks=pytest.mark.long), "both"])
@pytest.mark.long
def test_a_paused_parent_or_helper_is_replaced(new_master, paused):
    master = new_master({"fork_agents": True})
    with master.client() as client, ThreadPoolExecutor(4) as threads:
        client.create("first")
        parent = parent_of(master)
        [helper] = eventually(lambda: children_of(parent))
        for pid in {"parent": [parent], "helper": [helper], "both": [parent, helper]}[paused]:
            os.kill(pid, signal.SIGSTOP)
        # As many failures at once would make the launcher give up forking.
        list(threads.map(client.create, "abcd"))
        client.create("next")
        assert not Path(f"/proc/{parent}").exists() and not Path(f"/proc/{helper}").exists()
        assert_forked_and_none_stray(master, client, ["first", *"abcd", "next"])


def pausing_midway(fork_agent):
    """At a sandbox's first request, the helper stops itself and its new agent, which hasn't told its id."""
    import os
    import signal
    import time

    fork = os.fork

    def fork_and_pause():
        os.fork = fork
        first = not os.fstat(2).st_size and os.write(2, b"paused")
        pid = fork()
        if first and not pid:
            time.sleep(99)
        if first:
            os.kill(pid, signal.SIGSTOP)
            os.kill(os.getpid(), signal.SIGSTOP)
        return pid

    def replacement(*arguments):
        os.fork = fork_and_pause
        return fork_agent(*arguments)

    return replacement


@pytest.mark.long
def test_a_request_that_is_paused_midway_leaves_no_stray_agent(new_master, scratch):
    pausing = patched_source(scratch, "agent_service.parent:_fork_agent", pausing_midway)
    master = new_master({"fork_agents": True}, env=pausing)
    with master.client() as client:
        client.create("c")
        assert next(master.home.glob("run/*/*/agent.log")).read_text() == "paused"
        assert_forked_and_none_stray(master, client, ["c"])


@pytest.mark.long
def test_the_cold_start_serves_where_forking_fails(new_master):
    master = new_master({"fork_agents": True})
    # A forked agent's namespaces are held by cat.
    with (
        master.client() as client,
        client.create("c", policy={"filesystem": {"denied": ["/usr/bin/cat"]}}) as sandbox,
    ):
        assert sh(sandbox, "echo cold") == "cold\n" and "started cold" in master.log.read_text()


@pytest.mark.backends("process", "docker")
def test_a_spare_is_claimed_once_by_a_new_chat_and_never_reused(new_master):
    master = new_master(pool_of(2))
    with master.client() as client, ThreadPoolExecutor(4) as threads:
        spares = ready_spares(master, client, 2)
        client.reconcile()
        made = list(threads.map(lambda chat: client.create(chat, agent_id=chat), "abcd"))
        ids = [each.info.sandbox_id for each in made]
        assert spares < set(ids) and len(set(ids)) == 4
        for chat, sandbox in zip("abcd", made, strict=True):
            assert sh(sandbox, "ls -A; echo $AGENT_ID | tee mine") == f"{chat}\n"
        chat = "abcd"[ids.index(min(spares))]
        client.delete(chat)
        again = client.create(chat)
        assert sh(again, "cat mine") == f"{chat}\n" and again.info.sandbox_id not in ids


@pytest.mark.long
def test_a_spare_gets_its_callers_gate_and_is_not_given_for_another_policy(new_master, scratch):
    master = new_master(pool_of(1, network={"mode": "open"}))
    with master.client() as client:
        [spare] = ready_spares(master, client, 1)
        for chat, options in enumerate([{"workspace": scratch}, {"policy": {"network": {"mode": "none"}}}]):
            assert client.create(str(chat), **options).info.sandbox_id != spare
        sandbox = client.create("c", policy={"commands": {"rules": [{"match": "date", "decision": "deny"}]}})
        assert sandbox.info.sandbox_id == spare and sandbox.execute("date").wait().outcome == "refused"
        assert fails(sandbox, "test -e /workspace/mine")


@pytest.mark.long
def test_dead_and_abandoned_spares_leave_nothing(new_master):
    master = new_master(pool_of(1))
    with master.client() as client:
        [dead] = ready_spares(master, client, 1)
        os.kill(pid := master.agent_pid(dead), signal.SIGKILL)
        eventually(lambda: not is_alive(pid))
        assert sh(client.create("c"), "echo made") == "made\n"
        eventually(lambda: dead not in started(master))
        [abandoned] = ready_spares(master, client, 1)
    master.kill()
    master.start()
    eventually(lambda: abandoned not in started(master) and len(started(master)) == 2)
    master.kill(signal.SIGTERM)
    assert len(started(master)) == len(list(master.home.glob("chats/*"))) == 1


def test_a_profile_with_a_host_path_has_no_pool(scratch):
    with pytest.raises(AssertionError, match=r"pools\.default: a profile that names a host path"):
        Master(scratch, pool_of(1, filesystem={"denied": ["/usr/share"]})).start()
