"""Pausing, and what a sandbox's expiry does."""

import time

import pytest

from sandward.client import FailedPreconditionError, NotFoundError
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.support.calls import read_until, refused, sh
from tests.support.processes import eventually

COUNTING = "while echo $((++n)) >> count; do sleep 0.01; done"
STOPS = {"on_expiry": "stop"}


def has_passed(seconds):
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


@pytest.mark.backends
def test_processes_stand_still_and_go_on_and_timeouts_wait(client, chat, backend):
    with client.create(chat) as sandbox:
        sh(sandbox, f"touch count; (setsid bash -c '{COUNTING}' > /dev/null 2>&1 &)")
        terminal = sandbox.execute(["bash", "--norc", "-i"], terminal=(24, 80))
        terminal.write("echo $((1 + 1))x; head -1; echo $((6 * 7))\n")
        read_until(terminal, "2x")
        timed = sandbox.execute("read line; echo $line", timeout=3, keep_stdin_open=True)
        eventually(lambda: sandbox.files.read("count"))
        assert client.pause(chat).state == client.pause(chat).state == Sandbox.STATE_PAUSED
        count = sandbox.files.read("count")
        with refused(FailedPreconditionError, "WRONG_STATE", "paused"):
            sandbox.execute("true")
        if backend != "gvisor":
            client.checkpoint(chat)
        eventually(has_passed(3.2))
        assert sandbox.files.read("count") == count
        assert client.resume(chat).state == Sandbox.STATE_RUNNING
        timed.write("in time\n")
        assert timed.wait().text == "in time\n"
        eventually(lambda: sandbox.files.read("count") != count)
        terminal.write("a line\n")
        assert "Stopped" not in read_until(terminal, "42")


@pytest.mark.long
def test_a_pause_outlasts_its_master_and_its_lease(new_master):
    master = new_master()
    with master.client() as client:
        waiting = client.create("c", ttl=2).execute(
            "kept=memory; until [ -e go ]; do sleep 0.01; done; echo $kept"
        )
        client.pause("c")
    master.kill()
    with master.start().client() as client:
        eventually(lambda: not client.list_leases("c"))
        assert client.reconcile().running == 1 and client.get("c").state == Sandbox.STATE_PAUSED
        assert master.cli("resume", "c").stdout == b"the sandbox of c is running\n"
        with client.connect("c") as sandbox:
            sh(sandbox, "touch go")
            assert sandbox.attach(waiting.action.action_id).wait().text == "memory\n"
            client.pause("c")
            assert client.stop("c").state == Sandbox.STATE_STOPPED
            for call in (client.pause, client.resume):
                with refused(FailedPreconditionError, "WRONG_STATE", "stopped"):
                    call("c")


@pytest.mark.parametrize("call", ["connect", "create", "start", "resume", "checkpoint"])
def test_one_that_stops_on_expiry_comes_back_at_the_next_call(client, chat, folder, call):
    # It comes back with a lease as long as this one, which the test can't outlast.
    with client.create(chat, workspace=folder, policy=STOPS | {"environment": {"A": "b"}}) as first:
        client.connect(chat, ttl=1)
    eventually(lambda: client.get(chat).state == Sandbox.STATE_STOPPED)
    client.reconcile()
    assert "its last lease" in client.get(chat).reason
    getattr(client, call)(chat)
    assert (client.get(chat).state, client.get(chat).sandbox_id) == (
        Sandbox.STATE_RUNNING,
        first.info.sandbox_id,
    )
    with client.connect(chat) as sandbox:
        assert sh(sandbox, "echo $A; cat a") == "b\nprecious a\n"
    client.delete(chat)


@pytest.mark.long
def test_the_maximum_lifetime_ends_either_and_a_cut_ttl_is_reported(new_master):
    master = new_master({"leases": {"max_lifetime": 3, "max_ttl": 2}})
    with master.client() as client:
        stopping = client.create("stopping", policy=STOPS, ttl=60)
        assert stopping.lease.ttl_cut_to.seconds == stopping.renew(60).ttl_cut_to.seconds == 2
        assert not client.create("paused", ttl=2).lease.HasField("ttl_cut_to")
        client.pause("paused")
        assert b"cut to 2 s" in master.cli("create", "told", "--ttl", "1h").stderr
        eventually(lambda: not client.list_sandboxes())
        for chat in ("stopping", "paused"):
            with refused(NotFoundError, "SANDBOX_NOT_FOUND", "maximum lifetime"):
                client.get(chat)
