"""A master whose own disk fills, with no limit in any policy."""

import contextlib
import os
import shutil
import subprocess

import pytest

from sandward.client import SandwardError
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.support.calls import sh
from tests.support.masters import Master
from tests.support.processes import eventually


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
