"""`limits.disk` as the kernel's own quota. `make test-vm` runs these on a kernel that has one."""

import contextlib
import uuid
from pathlib import Path

import pytest

from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.support.calls import sh
from tests.support.masters import Master

LIMITED = {"limits": {"disk": "32MiB"}}


@pytest.mark.parametrize("disk", ["ext4", "xfs"])
def test_a_write_past_the_limit_fails_and_the_sandbox_goes_on(scratch, disk):
    home = Path("/mnt", disk, uuid.uuid4().hex)
    config = {"storage": {"min_free_bytes": "1MiB"}}
    with contextlib.closing(Master(scratch, config, home=home).start()) as master, master.client() as client:
        with client.create("c") as before:
            sh(before, "mkdir old; head -c 10M /dev/zero > old/file; ln -s /etc old/link; mkfifo old/pipe")
        with client.create("c", policy=LIMITED) as hog, client.create("other", policy=LIMITED) as other:
            sh(hog, "head -c 10M /dev/zero > ~/more; mv old/file old/link .")
            assert hog.execute("head -c 200M /dev/zero > old/big").wait().exit_code == 1
            assert 11 * 2**20 < hog.files.stat("old/big").size <= 12 * 2**20
            sh(other, "head -c 30M /dev/zero > fine")
            sh(hog, "rm old/big; head -c 5M /dev/zero > again")
            assert client.get("c").state == Sandbox.STATE_RUNNING
        with client.create("c", policy=LIMITED | {"filesystem": {"staged": True}}) as staged:
            sh(staged, "echo more >> file")
            assert client.approve(client.apply_changes("c").ticket_id).changes.applied
        with client.create("c") as unlimited:
            sh(unlimited, "head -c 50M /dev/zero > big")
        client.delete_workspace("c")
