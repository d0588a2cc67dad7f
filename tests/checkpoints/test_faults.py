"""Crashes, damage, and the limits of the host."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from agent_service.checkpoints import scanning
from agent_service.checkpoints.scanning import Scanner
from sandward.client import FailedPreconditionError, SandwardError
from sandward.wire.checkpoints.objects import EMPTY, Objects
from sandward.wire.checkpoints.restoring import Restoration
from sandward.wire.checkpoints.shelves import FolderShelf
from sandward.wire.checkpoints.store import Store
from sandward.wire.checkpoints.trees import Entry, look_up, put_tree
from sandward.wire.errors import Refusal
from tests.checkpoints.conftest import AUTO, store_of
from tests.support.calls import refused, sh
from tests.support.processes import eventually
from tests.support.trees import describe

SAMPLES = sorted((Path(__file__).parents[1] / "compatibility").glob("checkpoints-*.tar.gz"))


@pytest.mark.long
def test_an_undo_that_a_crash_cuts_short_is_finished(new_master, folder):
    master = new_master()
    subprocess.run("mkdir many; seq 3000 | split -l1 -a3 - many/", shell=True, cwd=folder, check=True)
    before = describe(folder, times=False)
    with master.client() as client:
        sandbox = client.create("c", workspace=folder, policy=AUTO)
        sh(sandbox, "rm -r many")
        agent, undoing = master.agent_pid(sandbox.info.sandbox_id), master.spawn("undo", "c")
        while not (folder / "many/aab").exists():
            assert undoing.poll() is None
        os.kill(agent, signal.SIGKILL)
        master.kill()
        undoing.kill()
        undoing.communicate()
    assert len(os.listdir(folder / "many")) < 3000
    (folder / "meanwhile").write_text("the owner's")
    with master.start().client() as client, client.create("c", workspace=folder, policy=AUTO) as sandbox:
        assert sh(sandbox, "ls -A many | wc -l; cat meanwhile; rm meanwhile") == "3000\nthe owner's"
        assert describe(folder, times=False) == before


def test_a_damaged_object_is_named_and_nothing_is_changed(master, client, chat, sandbox):
    made = sandbox.execute(f"echo {chat} > one").wait().action.result.checkpoint_id
    sh(sandbox, "rm one; touch two")
    [pack] = [each for each in store_of(master, made).glob("*.pack") if chat.encode() in each.read_bytes()]
    pack.chmod(0o644)
    pack.write_bytes(pack.read_bytes().replace(chat.encode(), chat.upper().encode()))
    for call in (
        client.undo,
        lambda _: client.fork(chat, f"{chat}-1", checkpoint=made),
        lambda _: client.diff_checkpoints(chat, made),
    ):
        with refused(SandwardError, "STORE_DAMAGED", f"in {pack.name} does not match its digest"):
            call(chat)
    assert sh(sandbox, "ls") == "two\n"
    again = sandbox.execute(f"echo {chat} > one").wait().action.result.checkpoint_id
    assert chat in client.diff_checkpoints(chat, again)[0].diff


@pytest.mark.long
def test_named_checkpoints_keep_an_idle_chats_files(new_master):
    master = new_master({"storage": {"idle_ttl": 0.1}, "reconcile_interval": 0.1})
    with master.client() as client:
        for chat, name in (("named", "keep"), ("plain", "")):
            with client.create(chat):
                client.checkpoint(chat, name)
        eventually(lambda: [each.chat_id for each in client.list_workspaces()] == ["named"])
        client.delete_checkpoint("named", "keep")
        eventually(lambda: not client.list_workspaces())


def test_when_watches_run_out_a_scan_finds_the_change(folder, scratch, monkeypatch):
    def exhausted(*_):
        raise OSError(28, "no watch is left")

    (scratch / "store").mkdir()
    with FolderShelf.at(scratch / "store") as shelf:
        objects = Objects(shelf, {})
        (scanner := Scanner(objects, {"workspace": str(folder)}, lambda path: False, watching=True)).scan()
        monkeypatch.setattr(scanning.Watches, "add", exhausted)
        (folder / "new").mkdir()
        scanner.scan()
        (folder / "new/file").write_text("found")
        assert objects.read(look_up(objects, scanner.scan(), "workspace/new/file").content) == b"found"


@pytest.mark.parametrize("name", ["..", "../out", "a/b", ".", ""])
def test_a_hostile_tree_writes_nothing(scratch, name):
    with FolderShelf.at(scratch) as shelf:
        objects = Objects(shelf, {})
        inner = put_tree(objects, {name: Entry(0o100644, 0, objects.put(b"x"))})
        top = put_tree(objects, {"workspace": Entry(0o40755, 0, inner)})
        with pytest.raises(Refusal, match="is not a folder"):
            Restoration(objects, {"workspace": str(scratch / "w")}, (EMPTY, top))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda each: each.name)
def test_each_stored_format_opens(scratch, sample):
    subprocess.run(["tar", "--no-same-owner", "-xpf", sample, "-C", scratch], check=True)
    with FolderShelf.at(scratch / "checkpoints") as shelf:
        store, roots = Store(shelf), {name: str(scratch / name) for name in ("chat", "workspace")}
        assert not store.unreadable and len(store.held) == 1
        assert [each.cause for each in store.records.values()] == [
            "found",
            "action",
            "request",
            "action",
            "undo",
        ]
        assert Restoration(store.objects, roots, (EMPTY, store.find("sample").tree)).run() == []
    workspace = scratch / "workspace"
    assert (workspace / "link").read_text() == "one\n" and (workspace / "plain").samefile(workspace / "same")
    assert (workspace / "large").read_bytes() == b"x" * 1_100_000 and (workspace / "\udcff").is_dir()
    assert ((workspace / "plain").stat().st_mode, (workspace / "plain").stat().st_mtime) == (0o100751, 1e9)
    assert (scratch / "chat/note").read_text() == "home\n" and not os.path.lexists(workspace / "denied")


def test_what_is_too_deep_to_store_is_left_alone(client, chat, sandbox):
    sh(sandbox, "for _ in {1..300}; do mkdir d; cd d; done; echo deep > file")
    assert client.checkpoint(chat, "deep").omitted == 1
    sh(sandbox, "touch $(printf 'd/%.0s' {1..119})new")
    client.undo(chat)
    assert sh(sandbox, "find . -type f -printf %f") == "file"
    client.fork(chat, f"{chat}-1").close()


@pytest.mark.backends("gvisor")
def test_they_are_refused_where_a_workload_could_reach_them(client, chat):
    with refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", "filesystem.checkpoints"):
        client.create(chat, policy=AUTO)
    with client.create(chat) as sandbox:
        with refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", "virtualized"):
            client.checkpoint(chat)
        assert "checkpoints" not in sh(sandbox, "readlink /proc/1/fd/*; true")
