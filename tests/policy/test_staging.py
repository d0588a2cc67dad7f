import contextlib
import json
import os
import random
import shutil
import sqlite3
import stat
import subprocess
from pathlib import Path

import pytest

from sandward.client import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
)
from sandward.master.v1.approval_pb2 import Ticket
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.policy.conftest import STAGED, fill, snapshot
from tests.support.calls import fails, refused, sh
from tests.support.processes import eventually

pytestmark = pytest.mark.backends("process", "docker")
for_both_users = pytest.mark.parametrize("ordinary_user", [False, True], ids=["own user", "ordinary user"])
once = pytest.mark.backends("process")

VANDAL = r"""
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
int main(void) {
  char *mapped = mmap(0, 4, PROT_WRITE, MAP_SHARED, open("c/mmap", O_RDWR), 0);
  memcpy(mapped, "gone", 4);
  return msync(mapped, 4, MS_SYNC) | unlink("c/unlink") | truncate("c/truncate", 0) | chmod("c/mode", 0)
    | (pwrite(open("c/overwrite", O_WRONLY), "gone", 4, 0) != 4) | rename("c/rename", "c/target")
    | link("c/link", "hard") | truncate("hard", 0) | symlink("c/symlink", "soft") | truncate("soft", 0);
}
"""
SCRIPT = """
cd $1; rm unlink; : > truncate; echo gone | dd of=overwrite conv=notrunc status=none
mv rename target; chmod 0 mode
ln link hard; : > hard; ln -s symlink soft; : > soft
python3 -c 'import mmap; f = open("mmap", "r+b"); mmap.mmap(f.fileno(), 0)[:4] = b"gone"'
"""
VICTIMS = ["unlink", "truncate", "overwrite", "rename", "target", "link", "symlink", "mmap", "mode"]


def listed(client, chat, *paths):
    return {each.path: "?AMD"[each.kind] for each in client.list_changes(chat, *paths, omit_diffs=True)}


def apply(client, chat, *paths):
    ticket = client.approve(client.apply_changes(chat, *paths).ticket_id)
    assert ticket.changes.applied, ticket.changes.problem
    return ticket


@for_both_users
def test_no_mechanism_reaches_the_hosts_folder(shared_master, backend, ordinary_user, scratch, chat, needs):
    master = shared_master(backend, ordinary_user=ordinary_user)
    folder = fill(
        scratch / "w", {f"{by}/{name}": f"precious {name}" for by in ("c", "sh", "make") for name in VICTIMS}
    )
    fill(folder, {"vandal.sh": SCRIPT, "Makefile": "ruin:\n\tbash -e vandal.sh make\n"})
    subprocess.run(
        [needs("cc"), "-static", "-o", folder / "vandal", "-xc", "-"], input=VANDAL.encode(), check=True
    )
    shutil.copy(needs("make"), folder / "gnu-make")
    before = snapshot(master.give(folder), times=True)
    with master.client() as client:
        with client.create(chat, workspace=folder, policy=STAGED) as sandbox:
            sh(sandbox, "./vandal && bash -e vandal.sh sh && ./gnu-make")
            assert {f"{by}/{name}" for by in ("c", "sh", "make") for name in VICTIMS} <= listed(
                client, chat
            ).keys()
            sandbox.files.delete("Makefile")
            sh(sandbox, "chmod 0 c; chmod -R u+rwx .; rm -rf /workspace/*; chmod 0 .")
            assert snapshot(folder, times=True) == before
        assert listed(client, chat) == dict.fromkeys(before, "D")
        client.discard_changes(chat)
        assert listed(client, chat) == {}
    assert snapshot(folder, times=True) == before and folder.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize(
    ("backend", "seed"), [*(("process", n) for n in range(6)), ("docker", 6)], indirect=["backend"]
)
@pytest.mark.long
def test_any_operations_once_applied_equal_the_same_on_a_plain_folder(client, chat, scratch, seed):
    program, chance = Path(__file__).with_name("file_operations.py").read_text(), random.Random(seed)
    for name in ("plain", "staged"):
        (scratch / name).mkdir()
    with (
        client.create(f"{chat}-plain", workspace=scratch / "plain") as plain,
        client.create(chat, workspace=scratch / "staged", policy=STAGED) as staged,
    ):
        for turn in range(4):
            for sandbox in (plain, staged):
                sh(sandbox, ["python3", "-c", program, f"{seed}.{turn}"])
            # Applying a part must leave the sandbox's view as it was.
            if nameable := [each for each in listed(client, chat) if "\\" not in each]:
                apply(client, chat, *chance.sample(nameable, min(2, len(nameable))))
            if turn != 1:
                if listed(client, chat):
                    apply(client, chat)
                assert snapshot(scratch / "staged") == snapshot(scratch / "plain")
                assert listed(client, chat) == {}


@once
def test_the_cli_shows_changes_as_a_patch_that_git_takes(master, client, chat, folder, scratch, needs):
    copy = shutil.copytree(fill(folder, {"to-link": "keep", "to-folder": "file\n"}), scratch / "copy")
    with client.create(chat, workspace=folder, policy=STAGED) as sandbox:
        sh(sandbox, r"printf 'one\n\t2' > edit; rm -r tree; mkdir new; echo n > new/n; chmod +x keep")
        sh(
            sandbox,
            "ln -s edit link; ln -sf keep to-link; rm to-folder; mkdir to-folder; echo f > to-folder/f",
        )
        subprocess.run(
            [needs("git"), "apply"], input=master.cli("changes", chat).stdout, cwd=copy, check=True
        )
        assert (
            master.cli("changes", chat, "--stat", "tree", "edit").stdout
            == b"M edit\nD tree/sub/y\nD tree/x\n"
        )
        assert master.cli("changes", chat, "--apply").returncode == 0
        assert snapshot(folder) == snapshot(copy)
        sh(sandbox, r"printf '\e[2J\n' > $'\e[H'")
        assert b"\x1b" not in master.cli("changes", chat).stdout


@once
def test_applying_waits_for_a_ticket_that_binds_the_set(master, client, chat, folder):
    before = snapshot(folder)
    with master.client(client.create_key(chat, ["service"]).token) as service:
        sandbox = client.create(chat, workspace=folder, policy=STAGED)
        sh(sandbox, "mkdir -p .git/hooks; touch {1..300}; echo evil > .git/hooks/pre-commit; echo 3 >> edit")
        ticket = service.apply_changes(chat)
        assert service.apply_changes(chat).ticket_id == ticket.ticket_id
        hook, edit = ticket.changes.changes[:2]
        assert (hook.path, "git" in hook.caution, "+evil" in hook.diff) == (
            ".git/hooks/pre-commit",
            True,
            True,
        )
        assert edit.diff.endswith("+3\n") and ticket.changes.added == 303
        assert b"caution: git" in master.cli("tickets", "show", ticket.ticket_id).stdout
        with refused(PermissionDeniedError, "ROLE_MISSING"):
            service.approve(ticket.ticket_id)

        sh(sandbox, "echo EVIL > .git/hooks/pre-commit")
        stale = client.approve(ticket.ticket_id).changes
        assert not stale.applied and "no longer" in stale.problem
        client.reject(service.apply_changes(chat).ticket_id)
        assert snapshot(folder) == before

        waiting = master.spawn(
            "changes", chat, "--apply", "edit", prefix=["env", f"SANDWARD_API_TOKEN=service:{master.token}"]
        )
        client.approve(eventually(lambda: client.list_tickets(chat_id=chat))[0].ticket_id)
        assert waiting.communicate() and waiting.returncode == 0
    assert sh(sandbox, "cat edit") == (folder / "edit").read_text() == "one\ntwo\n3\n"
    outcomes = [
        each.details["outcome"] for each in client.audit_records(chat_id=chat) if each.kind == "changes"
    ]
    assert outcomes == ["proposed", "failed", "proposed", "proposed", "applied"]


@for_both_users
def test_applying_follows_no_link_and_carries_nothing_special(
    shared_master, backend, ordinary_user, scratch, chat
):
    master = shared_master(backend, ordinary_user=ordinary_user)
    outside, folder = (
        fill(scratch / "outside", {"victim": "safe"}),
        fill(scratch / "w", {"program": "x", "d/f": ""}),
    )
    for name, target in (("file", outside / "victim"), ("folder", outside)):
        (folder / name).symlink_to(target)
    master.give(scratch)
    (folder / "program").chmod(0o4755)
    with master.client() as client, client.create(chat, workspace=folder, policy=STAGED) as sandbox:
        sh(
            sandbox,
            "rm file folder; mkdir folder; echo new | tee file folder/victim; mkfifo pipe; mv program moved",
        )
        sh(sandbox, f"rm -r d; ln -s {outside} d")
        sh(sandbox, "mkdir -p locked/in; echo x > locked/in/f; chmod 0 locked/in/f locked")
        apply(client, chat)
        assert listed(client, chat) == {}
    assert snapshot(outside).keys() == {"victim"} and (outside / "victim").read_text() == "safe"
    assert (folder / "folder/victim").read_text() == (folder / "file").read_text() == "new\n"
    assert (folder / "moved").stat().st_mode == stat.S_IFREG | 0o755 and not (folder / "pipe").exists()
    assert (folder / "locked").stat().st_mode == stat.S_IFDIR
    assert {each.lstat().st_uid for each in folder.iterdir()} == {folder.stat().st_uid}


@once
@pytest.mark.parametrize(
    ("script", "on_host", "path"),
    [
        ("echo mine >> edit", lambda folder: (folder / "edit").write_text("theirs"), "edit"),
        ("echo mine >> edit", lambda folder: (folder / "edit").unlink(), "edit"),
        ("rm edit", lambda folder: (folder / "edit").write_text("theirs"), "edit"),
        ("echo mine > new", lambda folder: (folder / "new").write_text("theirs"), "new"),
        ("rm -r tree", lambda folder: (folder / "tree/new").write_text("theirs"), "tree"),
    ],
)
def test_what_the_host_changed_too_is_refused_even_after_a_restart(
    client, chat, folder, script, on_host, path
):
    with client.create(chat, workspace=folder, policy=STAGED) as sandbox:
        sh(sandbox, f"{script}; echo fine > other")
        client.stop(chat)
        on_host(folder)
        before = snapshot(folder)
        client.start(chat)
        with refused(FailedPreconditionError, "CHANGE_CONFLICT", path):
            client.apply_changes(chat)
        client.discard_changes(chat, path)
        apply(client, chat)
    assert snapshot(folder) == before | {"other": (stat.S_IFREG | 0o644, b"fine\n")}


@once
def test_hard_links_umasks_and_equal_edits_are_no_conflict(client, chat, folder, scratch):
    os.link(folder / "keep", folder / "twin")
    with client.create(chat, workspace=folder, policy=STAGED) as sandbox:
        sh(sandbox, "rm keep twin tree/x; echo same > edit; mkdir cache; touch cache/mine")
        os.link(folder / "tree/x", scratch / "elsewhere")
        fill(folder, {"edit": "same\n", "cache/theirs": ""})
        (folder / "cache").chmod(0o775)
        client.stop(chat)
        client.start(chat)
        sh(sandbox, "echo more >> edit")
        apply(client, chat, "keep")
        apply(client, chat)
    assert snapshot(folder).keys() == {
        "edit",
        "cache",
        "cache/mine",
        "cache/theirs",
        "tree",
        "tree/sub",
        "tree/sub/y",
    }
    assert (folder / "edit").read_text() == "same\nmore\n" and (
        folder / "cache"
    ).stat().st_mode & 0o777 == 0o775


@once
def test_a_ticket_shows_what_lies_beside_installed_packages(client, chat, folder):
    with client.create(chat, workspace=folder, policy=STAGED) as sandbox:
        sh(sandbox, "mkdir -p node_modules/{1..250}; touch node_modules/{1..250}/package.json")
        sh(sandbox, "echo run > setup.py; echo 3 >> tree/x; ln -s tree .vscode")
        shown = {each.path: each for each in client.apply_changes(chat).changes.changes}
    assert [*shown][:2] == [".vscode", "setup.py"] and "editor" in shown[".vscode"].caution
    assert shown["tree/x"].diff.endswith("+3\n")


@once
def test_what_was_applied_follows_the_host_again(client, chat, folder):
    with client.create(chat, workspace=folder, policy=STAGED) as sandbox:
        sh(sandbox, "rm -r tree; mkdir tree; echo new > tree/new; echo mine > edit")
        client.discard_changes(chat, "tree/sub")
        assert listed(client, chat) == {"edit": "M", "tree/new": "A", "tree/x": "D"}
        apply(client, chat)
        client.stop(chat)
        fill(folder, {"edit": "theirs\n", "tree/x": "back\n"})
        client.start(chat)
        assert sh(sandbox, "cat edit tree/x tree/sub/y; echo more >> edit") == "theirs\nback\ny\n"
        apply(client, chat)
        with refused(NotFoundError, "CHANGES_NOT_FOUND"):
            client.apply_changes(chat)
        with refused(InvalidArgumentError, "INVALID_FIELD", "not in the workspace"):
            client.discard_changes(chat, "../chat")


@pytest.mark.long
def test_changes_last_and_one_chat_at_a_time_has_the_folder(new_master, folder):
    master = new_master({"storage": {"idle_ttl": 0.1}, "reconcile_interval": 0.2})
    with master.client() as client:
        sandbox = client.create("one", workspace=folder, policy=STAGED)
        sh(sandbox, "echo draft > new")
        with refused(FailedPreconditionError, "FOLDER_STAGED", "'one'"):
            client.create("two", workspace=folder / "tree", policy=STAGED)
        sandbox.close()
        client.create("idle").close()
        eventually(lambda: [each.chat_id for each in client.list_workspaces()] == ["one"])
    master.kill()
    with master.start().client() as client:
        with refused(FailedPreconditionError, "FOLDER_STAGED"):
            client.create("two", workspace=folder, policy=STAGED)
        with refused(FailedPreconditionError, "CHANGES_PENDING"):
            client.create("one", workspace=folder)
        with client.create("one", workspace=folder, policy=STAGED) as sandbox:
            assert sh(sandbox, "cat new") == "draft\n"
            client.discard_changes("one")
            assert fails(sandbox, "test -e new")
        client.create("two", workspace=folder, policy=STAGED)


@pytest.mark.long
@once
def test_applying_finishes_after_a_crash(new_master, folder):
    master = new_master()
    with master.client() as client:
        sh(
            client.create("c", workspace=folder, policy=STAGED),
            "rm -r tree keep; mkdir keep; seq 1500 | split -l1 -a3 - keep/",
        )
        ticket = client.apply_changes("c")
    approving = master.spawn("tickets", "approve", ticket.ticket_id)
    eventually(lambda: (folder / "keep/aab").exists())
    master.kill()
    approving.kill()  # It would wait for the next master.
    approving.communicate()
    assert len(os.listdir(folder / "keep")) < 1500
    with master.start().client() as client:
        eventually(lambda: client.get_ticket(ticket.ticket_id).changes.applied, seconds=90)
        assert client.get("c").state == Sandbox.STATE_RUNNING and listed(client, "c") == {}
        assert client.get_ticket(ticket.ticket_id).state == Ticket.STATE_APPROVED
    assert sorted(os.listdir(folder)) == ["edit", "keep"]
    assert sorted(int(each.read_text()) for each in (folder / "keep").iterdir()) == list(range(1, 1501))


@pytest.mark.long
@once
@pytest.mark.parametrize("meanwhile", ["another ticket", "a discard", "an unstaged sandbox", "an upgrade"])
def test_a_ticket_says_that_it_was_applied_whatever_came_before_its_record(new_master, folder, meanwhile):
    def in_database(statement):
        with contextlib.closing(sqlite3.connect(master.home / "master.db")) as database, database:
            return database.execute(statement, (ticket.ticket_id,)).fetchall()

    master = new_master()
    with master.client() as client:
        sh(client.create("c", workspace=folder, policy=STAGED), "echo 1 > one; echo 2 > two")
        ticket = client.approve(client.apply_changes("c", "one").ticket_id)
        if meanwhile == "another ticket":
            assert client.approve(client.apply_changes("c", "two").ticket_id).changes.applied
        elif meanwhile != "an upgrade":
            client.delete("c")
            client.discard_changes("c")
        if meanwhile == "an unstaged sandbox":
            client.create("c")
    master.kill()
    in_database("UPDATE tickets SET undelivered = 1 WHERE id = ?")
    if meanwhile == "an upgrade":
        [record] = master.home.glob("chats/*/applied.json")
        record.unlink()
        (record.parent / "stage/applying.json").write_text(
            json.dumps({"ticket": ticket.ticket_id, "left": []})
        )
    with master.start().client() as client:
        eventually(lambda: in_database("SELECT undelivered FROM tickets WHERE id = ?") == [(0,)])
        changes = client.get_ticket(ticket.ticket_id).changes
    assert (changes.applied, changes.problem, (folder / "one").read_text()) == (True, "", "1\n")


def test_restricted_paths_hold_and_open_no_way_to_the_host(client, chat, folder):
    before, files = (
        snapshot(folder),
        {"staged": True, "denied": ["/workspace/tree/sub/y"], "read_only": ["/workspace/keep"]},
    )
    with client.create(chat, workspace=folder, policy={"filesystem": files}) as sandbox:
        assert fails(sandbox, "cat tree/sub/y") and fails(sandbox, "echo >> keep")
        sh(sandbox, "echo x > tree/sub/new; rm tree/x")
        assert snapshot(folder) == before
    with client.create(chat, workspace=folder, policy=STAGED) as sandbox:
        sh(sandbox, "rm -r tree; ln -s /etc tree")
    with refused(FailedPreconditionError, "CHANGES_PENDING", "tree/sub/y"):
        client.create(chat, workspace=folder, policy={"filesystem": files})
    with refused(InvalidArgumentError, "INVALID_POLICY", "way round"):
        client.create(
            chat, workspace=folder, policy={"filesystem": {"staged": True, "read_write": [str(folder)]}}
        )


@once
@pytest.mark.long
def test_a_tree_too_deep_to_compare_is_refused_and_can_be_discarded(master, client, chat, folder):
    with client.create(chat, workspace=folder, policy=STAGED) as sandbox:
        sh(sandbox, "mkdir -p " + "d/" * 1500)
        with pytest.raises(Exception, match="folders deep"):
            client.apply_changes(chat)
        assert master.cli("changes", chat, "--discard", "d").returncode == 0
        assert listed(client, chat) == {}


@once
def test_discarding_a_mistyped_path_says_so_and_drops_nothing(master, client, chat, folder):
    with client.create(chat, workspace=folder, policy=STAGED) as sandbox:
        sh(sandbox, "touch secret.env; rm edit")
        done = master.cli("changes", chat, "--discard", "edit", "secrets.env")
        assert done.returncode == 1 and b"nothing has changed at secrets.env" in done.stderr
        assert listed(client, chat) == {"edit": "D", "secret.env": "A"}
        assert master.cli("changes", chat, "--discard", "./edit", "/workspace/secret.env").returncode == 0
        assert listed(client, chat) == {}


@once
@pytest.mark.parametrize(
    ("script", "held"),
    [
        ("rm -rf tree; echo x > edit; find . -delete", False),
        ("git reset --hard; git clean -fdx", False),
        ("git push --force", True),
        ("git -C /chat reset --hard", True),
        ("rm -rf /chat/", True),
    ],
)
def test_the_gate_asks_only_for_what_the_stage_cannot_undo(shared_master, chat, folder, script, held):
    with (
        shared_master("process", gated=True).client() as client,
        client.create(chat, workspace=folder, policy=STAGED) as sandbox,
    ):
        assert bool(sandbox.run(script).action.ticket_id) == held
