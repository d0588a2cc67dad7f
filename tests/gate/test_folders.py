"""Folders that cross as one archive, with the gate on."""

import errno
import gzip
import os
import tarfile
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from agent_service.files import paths
from agent_service.files.folders import WriteFolder
from sandward.agent.v1.file_pb2 import WriteFolderRequest
from sandward.agent.v1.file_pb2_grpc import FileServiceStub
from sandward.client import AlreadyExistsError, PermissionDeniedError, transfer
from sandward.wire import archives
from tests.policy.conftest import fill
from tests.support.calls import bearer, raw_stub, refused, sh
from tests.support.folders import check_round_trip
from tests.support.processes import eventually

pytestmark = pytest.mark.backends("process")


@pytest.mark.backends("process", "docker", "gvisor")
def test_a_folder_crosses_in_one_action(sandbox, tmp_path):
    assert check_round_trip(sandbox, tmp_path) == 1
    sandbox.files.upload(tmp_path / "back", "new/copy")  # They are its own now, so nobody is asked.
    assert sh(sandbox, "find . -name '.sandward*'; rm -r new") == ""


async def test_without_nameless_files_an_upload_tidies_up_within_its_action(tmp_path, monkeypatch):
    """Later, the change to the folder would pass for the host's."""

    def open_named(path, flags, real=paths.open_resolved):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "as under gVisor")
        return real(path, flags)

    monkeypatch.setattr(paths, "open_resolved", open_named)
    upload = WriteFolder(str(tmp_path))
    upload.write(b"".join(archives.chunks([archives.header("sub", 0o755)])))
    upload.finish()
    assert len(os.listdir(tmp_path)) == 1
    assert (await upload.perform(None)).exit_code == 0
    assert os.listdir(tmp_path) == ["sub"]


def test_a_large_folder_takes_several_actions(sandbox, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "_BATCH_ENTRIES", 3)
    assert check_round_trip(sandbox, tmp_path) == 3


@pytest.mark.parametrize("then", ["approved", "rejected", "another file appears"])
def test_replacing_the_callers_files_asks_once_for_exactly_those(
    client, sandbox, chat, folder, tmp_path, then
):
    (folder / "alias").symlink_to("sub")
    source = fill(tmp_path / "source", {"a": "new", "alias/c": "new", "fresh": "new"})
    with ThreadPoolExecutor() as threads:
        uploading = threads.submit(sandbox.files.upload, source, ".")
        [ticket] = eventually(lambda: [each for each in client.list_tickets() if each.chat_id == chat])
        shown, untouched = ticket.action.command, not (folder / "fresh").exists()
        if then == "another file appears":
            (folder / "fresh").write_text("precious")
        (client.reject if then == "rejected" else client.approve)(ticket.ticket_id)
        assert shown.endswith("\nreplacing:\n/workspace/a\n/workspace/sub/c") and untouched
        assert getattr(uploading.exception(), "reason", None) == (
            None if then == "approved" else "ACTION_REFUSED"
        )
    texts = {(folder / name).read_text() for name in ("a", "sub/c", "fresh") if (folder / name).exists()}
    assert texts == {"new" if then == "approved" else "precious"}


def test_an_upload_has_only_the_workloads_rights(sandbox, tmp_path):
    source = fill(tmp_path / "source", {"locked": "new"})
    sh(sandbox, "echo old > locked; chmod 400 locked")
    with refused(PermissionDeniedError, "PATH_FORBIDDEN", "/workspace/locked"):
        sandbox.files.upload(source, ".")
    with refused(AlreadyExistsError, "FILE_EXISTS", "/workspace/a"):
        sandbox.files.upload(source, "a")
    sh(sandbox, "mkdir in; ln -s /proc/self/environ in/locked")
    with refused(PermissionDeniedError, "PATH_FORBIDDEN", "/proc"):
        sandbox.files.upload(source, "in")


def test_a_download_says_what_it_left_out(sandbox, tmp_path):
    sh(sandbox, r"mkdir d; cd d; touch kept shut $'bad\xff'; chmod 0 shut; mkfifo pipe")
    assert sandbox.files.download("d", tmp_path / "d") == [
        "/workspace/d/bad\\xff: its name is not UTF-8",
        "/workspace/d/pipe: not a file, a folder or a link",
        "/workspace/d/shut: Permission denied",
    ]
    assert os.listdir(tmp_path / "d") == ["kept"]


def test_a_bad_archive_changes_nothing(sandbox, folder):
    def file(name):
        return archives.header(name, 0o644, size=0)

    device, end = tarfile.TarInfo("device"), bytes(1024)
    device.type = tarfile.CHRTYPE
    for naming, archive in {
        "outside its folder": file("../up") + end,
        "two kinds": archives.header("l", 0o777, link_target="/chat") + file("l/f") + end,
        "not a file, a folder or a link": device.tobuf() + end,
        "not UTF-8": file("\udcff") + end,
        "not a plain tar": gzip.compress(os.urandom(600)),
        "cut short": file("second"),
        "10000 entries": b"".join(file(f"{n}/a/b/c/d") for n in range(2000)) + end,
    }.items():
        request = WriteFolderRequest(path="new", data=file("first") + archive, finish=True)
        with raw_stub(sandbox, FileServiceStub) as stub, pytest.raises(grpc.RpcError, match=naming):
            stub.WriteFolder(iter([request]), metadata=bearer(sandbox.lease.token))
    assert sorted(os.listdir(folder)) == ["a", "b", "sub"] and sandbox.list_actions() == []
