import hashlib
import io
import os
import queue
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from sandward.agent.v1.file_pb2 import FileInfo, WriteFileRequest
from sandward.agent.v1.file_pb2_grpc import FileServiceStub
from sandward.client import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ToolCall,
)
from tests.support.calls import bearer, raw_stub, refused, sh
from tests.support.processes import eventually

pytestmark = pytest.mark.backends()


@pytest.mark.parametrize("size", [0, 19_000, 4 * 2**20 + 1, 200_000_000])
@pytest.mark.long
def test_uploads_and_downloads_match_by_hash(sandbox, size):
    data = (random.Random(size).randbytes(1_000_003) * 200)[:size]
    digest = hashlib.sha256(data).hexdigest()
    assert sandbox.files.write("new/folder/blob", data).size == size
    assert sh(sandbox, "sha256sum new/folder/blob").split()[0] == digest
    assert hashlib.sha256(sandbox.files.read("new/folder/blob")).hexdigest() == digest
    sh(sandbox, "echo more >> new/folder/blob && touch new/folder/other")


@pytest.mark.backends("process", "docker")  # On gVisor, the agent's descriptors can't be seen from outside.
@pytest.mark.parametrize("ending", ["cancelled", "unfinished"])
@pytest.mark.parametrize("path", ["kept", "deep/new"])
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can see an agent's descriptors")
def test_an_aborted_upload_leaves_nothing(master, sandbox, ending, path):
    sandbox.files.write("kept", "old")
    descriptors = Path(f"/proc/{master.agent_pid(sandbox.info.sandbox_id)}/fd")

    def drafts():
        return [fd for fd in descriptors.iterdir() if "/workspace/#" in os.path.realpath(fd)]

    parts = queue.SimpleQueue()
    parts.put(WriteFileRequest(path=path, data=b"x" * 100_000))
    with raw_stub(sandbox, FileServiceStub) as stub:
        call = stub.WriteFile.future(iter(parts.get, None), metadata=bearer(sandbox.lease.token))
        eventually(drafts)
        assert sh(sandbox, "ls -A; cat kept") == "kept\nold"
        if ending == "cancelled":
            call.cancel()
        parts.put(None)
        assert call.code() == (
            grpc.StatusCode.CANCELLED if ending == "cancelled" else grpc.StatusCode.INVALID_ARGUMENT
        )
    eventually(lambda: not drafts())
    assert sh(sandbox, "ls -A; cat kept") == "kept\nold"


def test_a_failing_source_writes_nothing(sandbox):
    class Failing(io.BytesIO):
        def read(self, size):
            return super().read(size) or 1 / 0

    with pytest.raises(ZeroDivisionError):
        sandbox.files.write("half", Failing(b"first part"))
    assert sandbox.files.list_folder() == []


def test_writing_keeps_the_mode_and_goes_through_a_link(sandbox):
    sh(sandbox, "echo old > real; chmod 750 real; ln -s real link")
    assert sandbox.files.write("link", "new").path == "/workspace/real"
    assert sh(sandbox, "find real -printf '%m\\n'; readlink link; cat real") == "750\nreal\nnew"


def test_reading_a_range(sandbox):
    sandbox.files.write("digits", "0123456789")
    assert sandbox.files.read("digits", offset=3, limit=4) == b"3456"
    assert sandbox.files.read("digits", offset=2**62) == b""


def test_editing(sandbox):
    files = sandbox.files
    files.write("a", b"one\r\ntwo\r\n\xffone\r\n")
    with refused(FailedPreconditionError, "EDIT_MISMATCH", "2 times"):
        files.edit("a", "one", "1")
    with refused(FailedPreconditionError, "EDIT_MISMATCH", "not in the file"):
        files.edit("a", "three", "3")
    assert files.edit("a", "one\ntwo", "one\n2") == 1
    assert files.edit("a", "one", "1", replace_all=True) == 2
    assert files.read("a") == b"1\r\n2\r\n\xff1\r\n"


def test_moving(backend, sandbox):
    files = sandbox.files
    sh(sandbox, "mkdir -p /tmp/tree/sub; echo 1 > /tmp/tree/sub/f; echo 2 > a; echo 3 > b")
    assert files.move("/tmp/tree", "into/tree").type == FileInfo.TYPE_DIRECTORY
    with refused(AlreadyExistsError, "FILE_EXISTS"):
        files.move("a", "b")
    for fixed in ("/workspace", "/dev/null" if backend == "image" else "/usr/bin/env"):
        with refused(PermissionDeniedError, "PATH_FORBIDDEN"):
            files.move(fixed, "/tmp/gone")
    files.move("a", "b", overwrite=True)
    assert sh(sandbox, "ls; (cd /tmp; ls); cat b into/tree/sub/f") == "b\ninto\n2\n1\n"


def test_deleting(sandbox):
    files = sandbox.files
    sh(sandbox, "mkdir -p tree/sub keep; touch keep/f; ln -s ../keep tree/link; ln -s keep link")
    with refused(FailedPreconditionError, "FILE_UNSUITABLE", "not empty"):
        files.delete("tree")
    with refused(PermissionDeniedError, "PATH_FORBIDDEN"):
        files.delete("/workspace", recursive=True)
    files.delete("tree", recursive=True)
    files.delete("link/", recursive=True)
    files.delete("link", allow_missing=True)
    assert sh(sandbox, "find . -mindepth 1") == "./keep\n./keep/f\n"


def test_listing_pages_through_a_tree(sandbox):
    sh(sandbox, r"mkdir -p a/b a.x; touch a/b/{0001..1500} a/z $'bad\xff'; ln -s /etc link")
    listed = sandbox.files.list_folder(recursive=True)
    expected = ["a", "a/b", *(f"a/b/{n:04}" for n in range(1, 1501)), "a/z", "a.x", "bad\\xff", "link"]
    assert [info.path.removeprefix("/workspace/") for info in listed] == expected
    assert (listed[-1].type, listed[-1].link_target) == (FileInfo.TYPE_SYMLINK, "/etc")
    assert [info.path for info in sandbox.files.list_folder("a")] == ["/workspace/a/b", "/workspace/a/z"]


def test_errors_name_the_path_and_the_cause(backend, sandbox):
    files = sandbox.files
    sh(sandbox, "mkfifo pipe; ln -s loop loop; echo x > locked; chmod 400 locked")
    with refused(NotFoundError, "FILE_NOT_FOUND", "missing: No such file"):
        files.read("missing")
    for path in ("pipe", "/workspace", "/dev/zero", "loop"):
        with refused(FailedPreconditionError, "FILE_UNSUITABLE", path):
            files.read(path)
        with refused(FailedPreconditionError, "FILE_UNSUITABLE", path):
            files.write(path, "x")
    for path in ("/dev/new", "locked", *("/usr/bin/new", "/new") * (backend != "image")):
        with refused(PermissionDeniedError, "PATH_FORBIDDEN", path):
            files.write(path, "x")
    for path in ("", "a\0b", "folder/", "x" * 5000, "y" * 300):
        with refused(InvalidArgumentError, "INVALID_FIELD"):
            files.write(path, "x")
    with refused(InvalidArgumentError, "INVALID_FIELD", "mode"):
        files.write("setuid", "x", mode=0o4755)
    assert sh(sandbox, "ls -A") == "locked\nloop\npipe\n"


@pytest.mark.backends("process")
@pytest.mark.long
def test_a_stop_lets_a_change_that_has_begun_finish(client, sandbox, chat):
    sh(sandbox, "mkdir many; cd many; seq 20000 | xargs touch")
    with ThreadPoolExecutor() as threads:
        deleting = threads.submit(sandbox.files.delete, "many", recursive=True)
        eventually(lambda: sum(each.HasField("start_time") for each in sandbox.list_actions()) == 2)
        client.stop(chat)
        assert getattr(deleting.exception(), "reason", "") != "INTERNAL"
    outcomes = [
        each.details["outcome"] for each in client.audit_records(chat_id=chat) if each.kind == "outcome"
    ]
    assert outcomes == ["exited", "exited"]


def test_a_leading_tilde_is_the_home_folder(sandbox):
    assert sandbox.files.write("~/notes/a", "one\n").path == "/chat/notes/a"
    assert sandbox.files.move("~/notes/a", "~/b").path == "/chat/b"
    assert sh(sandbox, "cat b; test ! -e '/workspace/~'", cwd="~") == "one\n"
    found = sandbox.run(ToolCall(name="search", arguments='{"pattern": "one", "path": "~"}'))
    assert found.output == "/chat/b:1:one\n"
    for name in ("~lock", "./~"):
        assert sandbox.files.write(name, "").path == f"/workspace/{name.removeprefix('./')}"
