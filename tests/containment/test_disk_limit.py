"""`limits.disk`, where the master has to measure."""

import contextlib
import errno
import itertools
import os
import subprocess

import pytest

from master_service.adapter.volumes.local import LocalVolumes
from master_service.domain.policy import Policy
from master_service.domain.sandbox import Placement, Plan
from master_service.usecase.supervision import disk_limit
from sandward.client import FailedPreconditionError, SandwardError
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.support.calls import refused, sh
from tests.support.masters import Master
from tests.support.processes import eventually

LIMITED = {"limits": {"disk": "32MiB"}}


def write_until_stopped(client, sandbox, script):
    """Gives the reason. The script would never end by itself."""
    chat = sandbox.info.chat_id
    with contextlib.suppress(SandwardError):  # Its agent may go before the last event has been read.
        assert sandbox.execute(f"{script}; sleep 300").wait().outcome == "cancelled"
    eventually(lambda: client.get(chat).state == Sandbox.STATE_STOPPED)
    return client.get(chat).reason


@pytest.mark.backends
def test_a_sandbox_is_stopped_past_its_limit_and_can_clean_up(client, sandbox, chat, backend):
    with client.create(f"{chat}-hog", policy=LIMITED) as hog:
        sh(hog, "head -c 20M /dev/zero > small; head -c 5M /dev/zero > ~/more")
        reason = write_until_stopped(client, hog, "head -c 200M /dev/zero > big")
        assert "limits.disk is 32.0 MiB" in reason
        assert sh(sandbox, "head -c 1M /dev/zero > fine; wc -c < fine") == "1048576\n"
        stops = [each for each in client.audit_records(chat_id=f"{chat}-hog") if each.kind in ("stop", "gap")]
        assert [each.details["reason"] for each in stops] == [reason]

        assert not client.start(f"{chat}-hog").reason
        with client.connect(f"{chat}-hog") as again:
            assert sh(again, "rm big; wc -c < small") == f"{20 * 2**20}\n"
    client.delete_workspace(f"{chat}-hog")


@pytest.mark.parametrize(
    "script",
    [
        "head -c 40M /dev/zero > ~/big",
        "for n in $(seq 40); do head -c 1M /dev/zero > $n; done",
        "fallocate -l 40M big",
        "exec 3> gone; rm gone; head -c 40M /dev/zero >&3",
        "mkdir locked; exec 3> locked/big; chmod 0 locked; head -c 40M /dev/zero >&3",
        "(setsid head -c 40M /dev/zero > big &)",
    ],
)
def test_it_is_stopped_however_it_writes(shared_master, chat, script):
    with (
        shared_master("process", ordinary_user=True).client() as client,
        client.create(chat, policy=LIMITED) as hog,
    ):
        assert "limits.disk is 32.0 MiB" in write_until_stopped(client, hog, script)


@pytest.mark.parametrize("staged", [False, True])
def test_only_what_is_added_to_a_callers_folder_counts(client, chat, scratch, staged):
    (scratch / "theirs").write_bytes(os.urandom(40 * 2**20))
    with client.create(chat, workspace=scratch, policy=LIMITED | {"filesystem": {"staged": staged}}) as hog:
        sh(hog, "head -c 20M /dev/zero > first")
        client.stop(chat)
        client.start(chat)  # That forgives nothing.
        reason = write_until_stopped(client, hog, "head -c 13M /dev/zero > second")
    assert 32 < float(reason.split()[3]) < 34


def test_one_that_is_over_its_limit_may_not_grow(client, chat):
    with client.create(chat) as before:
        sh(before, "head -c 40M /dev/zero > big")
    with client.create(chat, policy=LIMITED) as hog:
        assert sh(hog, "echo small > note; cat note") == "small\n"
        assert "limits.disk" in write_until_stopped(client, hog, "head -c 3M /dev/zero > more")


@pytest.mark.long
def test_the_next_master_holds_it_to_its_limit(new_master):
    master = new_master()
    with master.client() as client:
        hog = client.create("c", policy=LIMITED)
        master.kill()
        sh(hog, "head -c 40M /dev/zero > big")
    with master.start().client() as client:
        eventually(lambda: "limits.disk" in client.get("c").reason)


@pytest.mark.long
def test_run_needs_no_master_for_it(scratch):
    (scratch / "policy.yaml").write_text("limits: {disk: 8MiB}")
    script = "head -c 4M /dev/zero > a; echo within; head -c 20M /dev/zero > b; sleep 100"
    done = Master(scratch).cli("run", "--policy", scratch / "policy.yaml", "-c", script)
    assert (done.stdout, done.returncode != 0) == (b"within\n", True)
    assert b"limits.disk is 8.0 MiB" in done.stderr
    assert Master(scratch).cli("run", "--policy", scratch / "policy.yaml", "--", "true").returncode == 0


def test_a_limit_that_no_sandbox_fits_in_is_refused(client, chat):
    with refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", "policy.limits.disk"):
        client.create(chat, policy={"limits": {"disk": 100}})


def test_an_entrypoint_is_held_to_it_before_it_listens(client, chat):
    entrypoint = {
        "argv": ["sh", "-c", "head -c 40M /dev/zero > big; sleep 300"],
        "port": 8000,
        "ready_timeout": 120,
    }
    with refused(FailedPreconditionError, "LAUNCH_FAILED", "limits.disk is 32.0 MiB"):
        client.create(chat, policy=LIMITED | {"entrypoint": entrypoint})


async def test_a_host_that_cannot_measure_for_a_moment_stops_nobody(tmp_path, monkeypatch):
    def run(*arguments, **options):
        if next(calls) < 4:
            raise BlockingIOError(errno.EAGAIN, "no process id is left")
        return real_run(*arguments, **options)

    volumes, placement = LocalVolumes(tmp_path, 0), Placement("id", "files", Plan(Policy(disk=2**20)))
    await volumes.provision(placement)
    (tmp_path / "chats/files/chat/big").write_bytes(os.urandom(2**21))
    calls, real_run = itertools.count(), subprocess.run
    monkeypatch.setattr(subprocess, "run", run)
    monkeypatch.setattr(disk_limit, "_BLIND_PAUSE_SECONDS", 0)
    assert "its files take 2.0 MiB" in await disk_limit.DiskLimit(volumes, None, placement, "").breach()
