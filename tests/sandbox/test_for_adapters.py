"""What frameworks ask of a sandbox: labels, whole results, large inputs, and more about files."""

import errno
import hashlib
import json
import time
from pathlib import PurePosixPath

import pytest

from sandward.agent.v1.agent_pb2 import CompleteRequest, ExecuteRequest
from sandward.agent.v1.file_pb2 import FileEvent, FileInfo
from sandward.client import (
    AlreadyExistsError,
    DeadlineExceededError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    SandwardError,
)
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.support.calls import bearer, raw_stub, refused, sh
from tests.support.processes import eventually

everywhere = pytest.mark.backends()


def test_labels_filter_lists_and_watches(master, client, chat):
    mark = {"team": chat, "note": 'a "b" %_\\é'}
    with client.create(chat, labels=mark) as sandbox, client.create(f"{chat}-2", labels={"team": chat}):
        assert [each.chat_id for each in client.list_sandboxes(labels=mark)] == [chat]
        assert len(client.list_sandboxes(labels={"team": chat})) == 2
        assert client.list_sandboxes(labels={"team": chat[:-1] + "_"}) == []
        [listed] = json.loads(master.cli("ls", "--json", "--label", f"note={mark['note']}").stdout)
        assert listed["labels"] == mark
        with refused(AlreadyExistsError, "SANDBOX_CONFLICT", "labels"):
            client.create(chat, labels={"team": "other"})
        with refused(InvalidArgumentError, "INVALID_FIELD", "labels"):
            client.create("never", labels={"a=b": "c"})

        changes = client.watch_sandboxes(labels=mark)
        assert next(changes).state == Sandbox.STATE_RUNNING
        client.pause(chat)
        assert next(changes).state == Sandbox.STATE_PAUSED
        client.delete(chat)
        assert next(each for each in changes if each.state == Sandbox.STATE_DELETED).chat_id == chat
    assert client.look_up(sandbox.info.sandbox_id).state == Sandbox.STATE_DELETED
    assert chat in master.cli("show", "--id", sandbox.info.sandbox_id, text=True).stdout
    with refused(NotFoundError, "SANDBOX_NOT_FOUND"):
        client.look_up(chat)


@pytest.mark.parametrize(
    ("on_expiry", "state"), [("delete", "DELETED"), ("stop", "STOPPED"), ("pause", "PAUSED")]
)
def test_a_timeout_passes_whatever_its_leases(client, chat, on_expiry, state):
    sandbox = client.create(chat, timeout=1000, ttl=2000, policy={"on_expiry": on_expiry})
    assert 900 < sandbox.info.expire_time.seconds - time.time() <= 1000
    assert client.set_timeout(chat, None).expire_time.seconds - time.time() > 1900
    client.set_timeout(chat, 0.05)
    eventually(lambda: client.look_up(sandbox.info.sandbox_id).state == Sandbox.State.Value(f"STATE_{state}"))
    if on_expiry != "delete":
        assert client.start(chat).expire_time.seconds - time.time() > 1900
        client.delete(chat)


@everywhere
def test_the_users_home_and_the_sandboxs_env(client, chat):
    with client.create(
        chat, policy={"filesystem": {"home": "user"}}, env={"A": "secret", "B": "1"}
    ) as sandbox:
        assert "secret" not in str(client.get(chat))
        script = "echo $USER $HOME $A $B; touch ~/a /code/b /workspace/c"
        assert sh(sandbox, script, env={"B": "2"}, login=True) == "user /home/user secret 2\n"


@everywhere
def test_a_command_has_its_pid_and_takes_large_input(sandbox):
    done = sandbox.complete("echo $$")
    assert done.text == f"{done.action.pid}\n"
    data = bytes(range(256)) * 40_000
    assert sandbox.complete(["cat"], stdin=data).stdout == data
    assert sandbox.complete(["true"], stdin=data).exit_code == 0
    words = ["x" * 100_000] * 10
    printed = sandbox.complete(["sh", "-c", 'printf %s "$@" | sha256sum', "-", *words]).text
    assert printed.split()[0] == hashlib.sha256("".join(words).encode()).hexdigest()
    assert sandbox.usage().memory_bytes > 0


def test_one_call_gives_the_output_up_to_its_limit(sandbox):
    request = CompleteRequest(
        command=ExecuteRequest(script="echo a >&2; sleep 0.1; head -c 4M /dev/zero; exit 3")
    )
    with raw_stub(sandbox) as stub:
        done = stub.Complete(request, metadata=bearer(sandbox.lease.token))
    assert (done.action.result.exit_code, done.stderr) == (3, b"a\n")
    assert (len(done.stdout), done.missing_bytes) == (3 * 2**20 - 2, 2**20 + 2)


def test_a_command_too_long_for_a_person_to_read_is_denied_not_held(shared_master, chat):
    with shared_master("process", gated=True).client() as client, client.create(chat) as sandbox:
        done = sandbox.complete(["rm", "absent", *["x" * 100_000] * 3])
        assert done.exit_code == 126 and "too long" in done.action.result.message


@everywhere
def test_links_errnos_and_paths(sandbox):
    files, folder = sandbox.files, PurePosixPath("folder")
    files.write(folder / "file", "abc")
    files.make_link("link", folder / "file")
    assert (files.lstat("link").type, files.stat("link").type) == (FileInfo.TYPE_SYMLINK, FileInfo.TYPE_FILE)
    assert sandbox.complete(["cat", PurePosixPath("file")], cwd=folder).text == "abc"
    for attempt, number in (
        (lambda: files.read("missing"), errno.ENOENT),
        (lambda: files.read(folder), errno.EISDIR),
        (lambda: files.lstat("link/below"), errno.ENOTDIR),
        (lambda: files.delete(folder), errno.ENOTEMPTY),
    ):
        with pytest.raises(SandwardError) as caught:
            attempt()
        assert caught.value.errno == number


def test_a_wrong_type_is_named(sandbox):
    for attempt, field in (
        (lambda: sandbox.files.read(3), "path"),
        (lambda: sandbox.files.write("a", 3), "content"),
        (lambda: sandbox.execute(["echo", 3]), "argv"),
        (lambda: sandbox.execute("true", env={"A": 1}), "env"),
    ):
        with refused(InvalidArgumentError, "INVALID_FIELD", f"{field}: can't be given this"):
            attempt()


@everywhere
def test_a_watch_tells_of_changes_below_a_folder(sandbox):
    seen = []
    with sandbox.files.watch(recursive=True) as watch:
        sandbox.files.write("file", "a")
        sh(sandbox, "mkdir -p a/b; touch a/b/early; rm file")
        while not {("file", FileEvent.KIND_DELETED), ("a/b/early", FileEvent.KIND_CREATED)} <= set(seen):
            seen += [(each.path, each.kind) for each in watch.read().events]
    assert {path for path, _ in seen} == {"file", "a", "a/b", "a/b/early"}
    with refused(NotFoundError, "WATCH_NOT_FOUND"):
        watch.read(0)


def test_a_watch_says_when_it_has_lost_events(sandbox):
    with sandbox.files.watch() as watch:
        sh(sandbox, "touch {1..12000}")
        assert watch.read().lost


def test_a_held_file_call_is_withdrawn_at_its_time_limit(shared_master, chat, scratch):
    (scratch / "precious").write_text("old")
    with shared_master("process", gated=True).client() as client, client.create(chat, workspace=scratch):
        with client.connect(chat, scopes=["write"]) as writer:
            with refused(DeadlineExceededError, "APPROVAL_PENDING", "withdrawn"):
                writer.files.within(0.1).write("precious", "new")
            with refused(PermissionDeniedError, "SCOPE_MISSING"):
                writer.execute("true")
        eventually(lambda: not client.list_tickets(chat_id=chat))
    assert (scratch / "precious").read_text() == "old"


def test_a_slow_upload_to_a_callers_folder_is_the_sandboxs_own(shared_master, chat, scratch):
    with (
        shared_master("process", gated=True).client() as client,
        client.create(chat, workspace=scratch) as sandbox,
    ):
        sandbox.files.write("large", bytes(50 * 2**20))
        sandbox.files.within(0).delete("large")
    assert not (scratch / "large").exists()
