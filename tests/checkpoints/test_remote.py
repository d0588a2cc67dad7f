"""With a real S3 server."""

import shutil

import pytest

from sandward.client import Client, SandwardError, UnavailableError
from tests.checkpoints.conftest import AUTO, store_of
from tests.checkpoints.test_undo import ODDITIES
from tests.support.calls import refused, sh
from tests.support.processes import eventually
from tests.support.s3 import BUCKET
from tests.support.trees import describe_inside

pytestmark = pytest.mark.long


@pytest.fixture
def with_remote(new_master, s3, chat):
    def start(offload_after=0.1, **options):
        storage = {"remote": f"s3://{BUCKET}/{chat}", "offload_after": offload_after}
        return new_master({"storage": storage, "reconcile_interval": 0.2}, env=s3.env, **options)

    return start


def on_disk(master):
    return list(master.home.glob("chats/*/chat"))


@pytest.mark.parametrize("ordinary_user", [False, True])
def test_idle_files_leave_the_disk_and_come_back(with_remote, s3, chat, ordinary_user):
    master = with_remote(ordinary_user=ordinary_user)
    with master.client() as client:
        with client.create("c", policy=AUTO) as sandbox:
            sh(sandbox, ODDITIES)
            client.checkpoint("c", "early")
            sh(sandbox, "echo later > new")
            files = describe_inside(sandbox)
        eventually(lambda: not on_disk(master))
        assert "early" in [each.name for each in client.list_checkpoints("c")]
        with client.fork("c", "fork", checkpoint="early") as fork:
            assert sh(fork, "cat plain; test ! -e new; echo own > new") == "one\n"
        eventually(lambda: not (on_disk(master) or any(master.home.glob("chats/seeds/*"))))
        with client.create("c", policy=AUTO) as sandbox, client.create("fork") as fork:
            assert describe_inside(sandbox) == files and sh(fork, "cat new ~/note") == "own\nhome\n"
            assert client.undo("c").after.summary == "undo: echo later > new"
        for each in ("c", "fork"):
            client.delete_workspace(each)
        eventually(lambda: not s3.names(chat))


def test_what_a_checkpoint_lacks_stays_on_the_disk(with_remote, folder):
    master = with_remote()
    with master.client() as client:
        with client.create("denied") as sandbox:
            sh(sandbox, "echo secret > hidden")
        client.create("denied", policy={"filesystem": {"denied": ["/workspace/hidden"]}}).close()
        client.create("callers", workspace=folder).close()
        client.create("dormant", policy={"on_expiry": "stop"}).close()
        eventually(lambda: len(on_disk(master)) == 2)
        assert sh(client.create("denied"), "cat hidden") == "secret\n"
        assert sh(client.connect("dormant"), "echo back") == "back\n"


def test_while_the_store_is_away_work_goes_on_and_nothing_is_dropped(with_remote, s3):
    master = with_remote()
    with master.client() as client:
        with client.create("gone") as sandbox:
            sh(sandbox, "echo one > file")
        eventually(lambda: not on_disk(master))
        with s3.away():
            with client.create("c", policy=AUTO) as sandbox:
                sh(sandbox, "echo two > file")
                client.checkpoint("c", "meanwhile")
                kept = client.create_artifact("c", "file")
            with (
                refused(UnavailableError, "STORE_UNAVAILABLE"),
                Client(master.address, master.token, reconnect_timeout=0) as other,
            ):
                other.create("gone")
            assert len(on_disk(master)) == 1 and b"".join(client.read_artifact(kept.artifact_id)) == b"two\n"
        eventually(lambda: not (on_disk(master) or any(master.home.glob("chats/artifacts/*"))), 60)
        assert [sh(client.create(each), "cat file") for each in ("gone", "c")] == ["one\n", "two\n"]
        assert b"".join(client.read_artifact(kept.artifact_id)) == b"two\n"
    assert master.log.read_text().count("the remote store is away:") == 1


def test_a_lost_disk_comes_back_from_the_store_and_damage_there_is_named(with_remote, s3, chat):
    master = with_remote(offload_after=3600)
    with master.client() as client:
        with client.create("c", policy=AUTO) as sandbox:
            made = sandbox.execute("echo precious > file").wait().action.result.checkpoint_id
        eventually(lambda: any(made in each for each in s3.names(chat)))
        shutil.rmtree(store_of(master, made).parent)
        [pack] = [
            each
            for each in s3.names(chat)
            if ".pack" in each and b"precious" in bytes(s3.bucket.get(each).bytes())
        ]
        intact = bytes(s3.bucket.get(pack).bytes())
        s3.bucket.put(pack, intact.replace(b"precious", b"PRECIOUS"))
        with refused(SandwardError, "STORE_DAMAGED", pack.rpartition("/")[2]):
            client.create("c")
        s3.bucket.put(pack, intact)
        assert sh(client.create("c"), "cat file") == "precious\n"
