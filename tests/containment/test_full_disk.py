"""A master whose own disk fills, with no limit in any policy."""

import contextlib
import os
import shutil
import subprocess

import pytest

from sandward.client import ResourceExhaustedError, SandwardError
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.support.calls import refused, sh
from tests.support.masters import Master
from tests.support.processes import eventually

pytestmark = pytest.mark.long


@pytest.fixture(params=["tmpfs", "ext4"])
def disk(request, scratch):
    """A file system of 64 MiB."""
    if os.geteuid():
        pytest.skip("mounting a small disk needs root")
    (folder := scratch / "disk").mkdir()
    source = ["-t", "tmpfs", "-o", "size=64M,nr_inodes=5000", "small"]
    if request.param == "ext4":
        subprocess.run(["mkfs.ext4", "-q", "-b4096", "-N5000", scratch / "image", "64M"], check=True)
        source = ["-o", "loop", scratch / "image"]
    subprocess.run(["mount", *source, folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def master(scratch, disk):
    config = {"storage": {"min_free_bytes": "1MiB"}}
    with contextlib.closing(Master(scratch, config, home=disk / "home").start()) as started:
        yield started


def fill(folder):
    with (folder / "ballast").open("ab", 0) as ballast:
        for size in (2**20, 4096):
            with contextlib.suppress(OSError):
                while True:
                    ballast.write(bytes(size))


def way_out(master, chat):
    for command in (["stop"], ["rm"], ["workspaces", "rm"]):
        done = master.cli(*command, chat)
        assert done.returncode == 0, done.stderr
    with master.client() as client, client.create("afterwards") as sandbox:
        sh(sandbox, "head -c 10M /dev/zero > written")


@pytest.mark.parametrize(
    "script",
    [
        "head -c 100M /dev/zero > big",
        "while :; do cat /dev/zero >> big; done 2> /dev/null",
        "exec 3> big; rm big; cat /dev/zero >&3; sleep 300",
        "mkdir many; cd many; seq 9000 | xargs touch; head -c 20M /dev/zero > 1",
    ],
    ids=["once", "for ever", "with no name", "with inodes"],
)
def test_the_sandbox_that_fills_it_is_stopped_and_others_go_on(master, script):
    with master.client() as client:
        hog, other = client.create("hog"), client.create("other")
        sh(other, "head -c 8M /dev/zero > earlier")
        with contextlib.suppress(SandwardError):
            hog.execute(script).wait()
        eventually(lambda: client.get("hog").state == Sandbox.STATE_STOPPED)
        assert "filling the master's disk" in client.get("hog").reason
        assert b"filling the master's disk" in master.cli("exec", "hog", "--", "true").stderr
        assert master.cli("exec", "other", "-c", "echo still > note").returncode == 0
        for _ in range(100):  # More commits than the reserve has pieces.
            other.renew()
        assert client.get("other").state == Sandbox.STATE_RUNNING
    way_out(master, "hog")


def test_there_is_a_way_out_whoever_filled_it(master, disk):
    with master.client() as client:
        large, other = client.create("large"), client.create("other")
        sh(large, "head -c 25M /dev/zero > big")
        large.execute("while :; do touch big; sleep 0.05; done").detach()  # That is not filling it.
        master.kill()
        master.start()  # This one has no reason to think that the file is new.
        # Just short of the size at which SQLite copies its log into the database, which needs room too.
        while (master.home / "master.db-wal").stat().st_size < 3_500_000:
            client.submit_task(os.urandom(100_000).hex())
        fill(disk)
        eventually(lambda: "no running sandbox is filling it" in master.log.read_text())
        for _ in range(40):  # Whatever the database is given, this takes too.
            with contextlib.suppress(SandwardError):
                client.submit_task(os.urandom(100_000).hex())
            fill(disk)
        assert [each.state for each in client.list_sandboxes()] == [Sandbox.STATE_RUNNING] * 2
        assert sh(other, "echo alive") == "alive\n"
    master.kill()
    master.start()
    way_out(master, "large")


def test_a_master_starts_and_stops_one_that_is_still_filling_it(master, disk):
    with master.client() as client:
        hog = client.create("hog")
    master.kill()
    hog.execute("while :; do cat /dev/zero >> big; done 2> /dev/null").detach()
    eventually(lambda: shutil.disk_usage(disk).free < 2**20)
    with master.start().client() as client:
        eventually(lambda: "filling the master's disk" in client.get("hog").reason)
    way_out(master, "hog")


@pytest.mark.parametrize("disk", ["tmpfs"], indirect=True)
def test_several_that_fill_it_are_all_stopped(master):
    with master.client() as client:
        hogs, other = [client.create(str(number)) for number in range(3)], client.create("other")
        for each in hogs:
            sh(each, "head -c 2M /dev/zero > big")
        for each in hogs:
            each.execute("while :; do cat /dev/zero >> big; sleep 0.02; done 2>&-").detach()
        eventually(
            lambda: [each.chat_id for each in client.list_sandboxes() if each.address] == ["other"], 60
        )
        assert sh(other, "echo alive") == "alive\n"


@pytest.mark.parametrize("disk", ["tmpfs"], indirect=True)
@pytest.mark.parametrize("forks_before", [0, 1])  # The first writes the files, and later ones copy them.
def test_a_fork_that_does_not_fit_is_refused_as_that_and_comes_once_it_does(master, disk, forks_before):
    with master.client() as client:
        digest = sh(client.create("chat"), "head -c 9M /dev/urandom > /chat/big; cksum /chat/big")
        client.checkpoint("chat", "base")
        if forks_before:
            client.fork("chat", "first", checkpoint="base")
        (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - 3 * 2**20))
        with refused(ResourceExhaustedError, "NO_SPACE"):
            client.fork("chat", "fork", checkpoint="base")
        (disk / "ballast").unlink()
        assert sh(client.fork("chat", "fork", checkpoint="base"), "cksum /chat/big") == digest


@pytest.mark.parametrize("disk", ["tmpfs"], indirect=True)
def test_an_undo_that_does_not_fit_the_callers_disk_is_refused_as_that(scratch, disk):
    (folder := disk / "project").mkdir()
    (folder / "big").write_bytes(content := os.urandom(2**20))
    with contextlib.closing(Master(scratch, {}).start()) as master, master.client() as client:
        client.create("chat", workspace=folder)
        client.checkpoint("chat", "base")
        (folder / "big").unlink()
        fill(disk)
        with refused(ResourceExhaustedError, "NO_SPACE", "big: No space left"):
            client.undo("chat", to="base")
        (disk / "ballast").unlink()
        client.undo("chat", to="base")
    assert (folder / "big").read_bytes() == content
