"""Checkpoints and undo, on every backend."""

import os
import subprocess

import pytest

from sandward.client import AlreadyExistsError, FailedPreconditionError, NotFoundError, ToolCall
from sandward.master.v1.checkpoint_pb2 import Checkpoint
from tests.checkpoints.conftest import AUTO, auto
from tests.support.calls import fails, refused, sh
from tests.support.masters import CHECKOUT
from tests.support.trees import describe, describe_inside

pytestmark = pytest.mark.backends(but="gvisor")

ODDITIES = r"""
mkdir -p empty deep/er/still locked read-only
echo one > plain; : > nothing; head -c 2500000 /dev/urandom > large
truncate -s 40M sparse; echo end >> sparse
echo x > $'line\nbreak'; echo x > $'not-utf8-\xff'; echo x > ' -rf '; echo x > "$(printf 'n%.0s' {1..255})"
ln -s plain link; ln -s /no/where dangling; ln -s $'\xfe' odd; ln plain deep/same; ln -s /chat out
echo x > read-only/in; echo x > locked/in; echo x > sealed; echo x > runs
touch -d '1999-12-31 23:59:59.123456789' plain deep/er; touch -h -d 2001-01-01 link
chmod 555 read-only; chmod 0 locked sealed; chmod 751 runs; chmod 1777 deep
echo home > ~/note
"""
WIPE = "chmod -R u+rwX .; rm -rf ./* ~/note"


@pytest.mark.parametrize("how", ["undo", "to"])
def test_all_comes_back_exactly(client, chat, sandbox, how):
    sh(sandbox, ODDITIES)
    before, named = describe_inside(sandbox), client.checkpoint(chat, "whole")
    sh(sandbox, f"{WIPE}; mkdir plain; echo new > empty; ln -s /tmp deep")
    undone = client.undo(chat, to="whole" if how == "to" else "")
    assert describe_inside(sandbox) == before
    assert sh(sandbox, "cat ~/note; chmod u+rx locked sealed; cat locked/in sealed; du -k sparse").split()[
        :3
    ] == ["home", "x", "x"]
    assert client.diff_checkpoints(chat, undone.after.checkpoint_id, base=named.checkpoint_id) == []


def test_each_change_has_a_checkpoint_that_its_result_and_its_audit_record_name(client, chat, sandbox):
    results = [
        sandbox.execute(script).wait().action
        for script in ("echo a > one", "cat one; touch lock; rm lock", "echo b >> one; mkdir two; exit 3")
    ]
    sandbox.files.write("~/three", "c")
    first, *made = client.list_checkpoints(chat)
    assert (first.cause, first.added) == (Checkpoint.CAUSE_FOUND, 0)
    assert [each.result.checkpoint_id for each in results] == [
        made[0].checkpoint_id,
        "",
        made[1].checkpoint_id,
    ]
    assert [(each.added, each.modified, each.paths) for each in made] == [
        (1, 0, ["one"]),
        (1, 1, ["one", "two"]),
        (1, 0, ["/chat/three"]),
    ]
    assert made[1].action_id == results[2].action_id
    assert [(each.path, each.diff) for each in client.diff_checkpoints(chat, made[1].checkpoint_id)] == [
        ("one", "@@ -1 +1,2 @@\n a\n+b\n"),
        ("two", ""),
    ]
    client.stop(chat)
    audited = {
        each.action_id: each.details["checkpoint"]
        for each in client.audit_records(chat_id=chat)
        if "checkpoint" in each.details
    }
    assert audited == {each.action_id: each.checkpoint_id for each in made}


def test_undo_walks_back_and_can_be_taken_back(client, chat, sandbox):
    server = sandbox.execute(["cat"], keep_stdin_open=True)
    for number in "123":
        sh(sandbox, f"echo {number} >> log")
    first = client.undo(chat, request_id="once")
    assert client.undo(chat, request_id="once") == first and sh(sandbox, "cat log") == "1\n2\n"
    assert client.undo(chat).after.summary == "undo: echo 2 >> log" and sh(sandbox, "cat log") == "1\n"
    client.undo(chat, to=first.before.checkpoint_id)
    assert sh(sandbox, "cat log") == "1\n2\n3\n"
    for _ in range(2):
        client.undo(chat)
    assert fails(sandbox, "test -e log")
    with refused(NotFoundError, "CHECKPOINT_NOT_FOUND", "no action is left"):
        client.undo(chat)
    server.write("alive", close=True)
    assert server.wait().text == "alive"


def test_without_auto_only_what_was_asked_for_is_stored(client, chat):
    with client.create(chat) as sandbox:
        assert sandbox.execute("echo a > one").wait().action.result.checkpoint_id == ""
        assert client.list_checkpoints(chat) == [] and "undo" not in [
            each.name for each in sandbox.list_tools().available
        ]
        taken = client.checkpoint(chat, "mine", request_id="r")
        assert client.checkpoint(chat, "mine", request_id="r") == taken
        with refused(AlreadyExistsError, "CHECKPOINT_EXISTS", "mine"):
            client.checkpoint(chat, "mine")
        sh(sandbox, "echo b > one")
        with refused(NotFoundError, "CHECKPOINT_NOT_FOUND", "checkpoints: auto"):
            client.undo(chat)
        client.stop(chat)
        client.undo(chat, to=taken.checkpoint_id)
        assert sh(sandbox, "cat one") == "a\n"
        client.delete_checkpoint(chat, "mine")
        with refused(NotFoundError, "CHECKPOINT_NOT_FOUND", "mine"):
            client.undo(chat, to="mine")


def test_they_outlive_the_sandbox(client, chat, sandbox):
    sh(sandbox, "echo a > one")
    sh(sandbox, "rm one")
    client.delete(chat)
    with client.create(chat, policy=AUTO) as again:
        client.undo(chat)
        assert sh(again, "cat one") == "a\n"


def test_a_model_has_them_as_tools(sandbox):
    def call(name, arguments="{}"):
        return sandbox.run(ToolCall(name=name, arguments=arguments))

    sh(sandbox, "echo a > one")
    assert "took checkpoint good" in call("checkpoint", '{"name": "good"}').text
    for text in "bc":
        sh(sandbox, f"echo {text} > one")
    assert "undo: echo c > one" in call("undo").text and sh(sandbox, "cat one") == "b\n"
    call("undo", '{"to": "good"}')
    assert sh(sandbox, "cat one") == "a\n"
    assert "no checkpoint 'other'" in call("undo", '{"to": "other"}').text


def test_the_workload_cannot_reach_them(client, chat, sandbox):
    sh(sandbox, "echo secret > one")
    sh(sandbox, "rm one")
    places = "/run /opt/sandward/private /proc/1/fd/ /proc/1/root/run /chat /workspace"
    assert sh(sandbox, f"find -L {places} -maxdepth 3 -name '*.pack' 2> /dev/null; true") == ""
    for fd in range(3, 45):
        for cwd in (f"/proc/self/fd/{fd}", f"/proc/self/fd/{fd}/../checkpoints"):
            assert ".pack" not in sandbox.execute(["ls"], cwd=cwd).wait().text


@pytest.mark.on_host
@pytest.mark.parametrize("staged", [False, True])
def test_rm_rf_of_a_real_repository_is_undone_byte_for_byte(client, chat, scratch, staged):
    repository = scratch / "repository"
    repository.mkdir()
    script = (
        f"cp -a {CHECKOUT}/docs {CHECKOUT}/protos .; git init -q; git add docs; git commit -qm 1; git gc -q"
    )
    names = {
        f"GIT_{who}_{what}": "a@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    subprocess.run(
        f"{script}; git add .; git commit -qm 2",
        shell=True,
        cwd=repository,
        env=os.environ | names,
        check=True,
    )
    before = describe(repository)
    with client.create(chat, workspace=repository, policy=auto(staged=staged)) as sandbox:
        inside = describe_inside(sandbox)
        assert sh(sandbox, "rm -rf .git ./*; ls -A") == ""
        client.undo(chat)
        assert describe_inside(sandbox) == inside and describe(repository) == before
        assert sh(sandbox, "git fsck --strict && git --no-optional-locks status --short") == ""
    assert client.list_changes(chat) == []


@pytest.mark.on_host
def test_it_reverts_only_its_own_paths_and_refuses_one_that_changed_since(client, chat, folder):
    with client.create(chat, workspace=folder, policy=AUTO) as sandbox:
        sh(sandbox, "echo agent > a; mkdir new; echo agent > new/one")
        (folder / "b").write_text("owner")
        (folder / "new/mine").write_text("owner")
        with refused(FailedPreconditionError, "CHANGE_CONFLICT", "new/mine changed after `echo agent"):
            client.undo(chat)
        assert (folder / "a").read_text() == "agent\n"
        (folder / "new/mine").rename(folder / "mine")
        client.undo(chat)
    files = {each.name: each.read_text() for each in folder.iterdir() if each.is_file()}
    assert files == {"a": "precious a\n", "b": "owner", "mine": "owner"} and not (folder / "new").exists()


@pytest.mark.on_host
def test_denied_paths_are_in_none_and_restricted_ones_are_never_written(master, client, chat, folder):
    (folder / "keys").mkdir()
    for name in ("keys/one", ".env"):
        (folder / name).write_text("top-secret")
    restrictions = {
        "denied": ["/workspace/.env", f"{folder}/keys", "/workspace/late"],
        "read_only": ["/workspace/sub"],
    }
    with client.create(chat, workspace=folder, policy=auto(**restrictions)) as sandbox:
        (folder / "late").write_text("top-secret")
        assert client.checkpoint(chat, "start").omitted == 3
        (folder / "sub/c").write_text("the owner's")
        sh(sandbox, "rm a")
        client.undo(chat, to="start")
        assert (folder / "a").exists() and (folder / "sub/c").read_text() == "the owner's"
    assert not any(
        b"top-secret" in each.read_bytes() for each in master.home.glob("chats/*/checkpoints/*.pack")
    )
    with client.create(chat, workspace=folder, policy=AUTO):
        client.undo(chat, to="start")
    assert [(folder / name).read_text() for name in (".env", "keys/one", "late")] == ["top-secret"] * 3


@pytest.mark.on_host
def test_a_checkpoint_of_one_folder_is_not_restored_into_another(client, chat, folder):
    with client.create(chat, policy=AUTO) as sandbox:
        sh(sandbox, "touch one")
        client.checkpoint(chat, "kept")
    with client.create(chat, workspace=folder, policy=AUTO):
        with refused(FailedPreconditionError, "WRONG_STATE", "fork from it"):
            client.undo(chat, to="kept")
        with refused(NotFoundError, "CHECKPOINT_NOT_FOUND"):
            client.undo(chat)
    assert sorted(os.listdir(folder)) == ["a", "b", "sub"]


@pytest.mark.parametrize(
    "script",
    [
        "python3 -c \"import mmap; f = open('one', 'r+b'); mmap.mmap(f.fileno(), 0)[:3] = b'new'\"",
        "touch -r one /tmp/time; printf new 1<> one; touch -r /tmp/time one",
        "printf new 1<> far/same",
        "mv far near; printf new 1<> near/same; mv near far",
        "seq 20000 | xargs touch; printf new 1<> one; seq 20000 | xargs rm",
    ],
    ids=["a mapping", "a time set back", "a hard link", "a moved folder", "an overflow"],
)
def test_no_way_of_writing_goes_unnoticed(client, chat, sandbox, backend, script):
    if "20000" in script and backend != "process":
        script = script.replace("20000", "20")
    sh(sandbox, "printf old > one; mkdir far" + "; ln one far/same" * ("same" in script))
    made = sandbox.execute(script).wait().action.result.checkpoint_id
    assert "one" in [each.path for each in client.diff_checkpoints(chat, made)]
    client.undo(chat)
    assert sh(sandbox, "cat one") == "old"
