import gzip
import io
import random

import e2b
import httpx
import pytest
from e2b import FileType

from tests.e2b.conftest import IS_OLD, newer
from tests.support.processes import eventually


def test_files_are_written_and_read(box):
    noise = random.Random(1).randbytes(3_000_000)
    info = box.files.write('deep/é "x".txt', "héllo")
    assert (info.name, info.path) == ('é "x".txt', '/home/user/deep/é "x".txt')
    written = box.files.write_files(
        [{"path": "/tmp/a/é", "data": io.BytesIO(noise)}, {"path": "empty", "data": ""}]
    )
    assert [each.path for each in written] == ["/tmp/a/é", "/home/user/empty"]
    assert (box.files.read(info.path), box.files.read("~/empty")) == ("héllo", "")
    assert box.files.read("/tmp/a/é", format="bytes") == noise
    assert "MemTotal" in box.files.read("/proc/meminfo")
    for missing in ("missing", "/proc/missing"):
        with pytest.raises(e2b.NotFoundException):
            box.files.read(missing)
    with pytest.raises(e2b.InvalidArgumentException):
        box.files.read("/proc/1/environ")
    with pytest.raises(e2b.InvalidArgumentException):
        box.files.read("deep")


@newer
def test_gzip_and_metadata(box):
    assert box.files.write("file", "a" * 5_000_000, gzip=True, metadata={"by": "me"}).metadata == {"by": "me"}
    assert box.files.read("file", gzip=True) == "a" * 5_000_000
    assert box.files.rename("file", "moved").metadata == box.files.list(".")[0].metadata == {"by": "me"}
    box.files.write("moved", "new")
    assert box.files.get_info("moved").metadata is None


def test_folders_are_made_listed_moved_and_removed(box):
    assert box.files.make_dir("a/b/c") and not box.files.make_dir("a/b")
    box.files.write("a/file", "12345")
    assert [(each.path, each.type) for each in box.files.list("a", depth=2)] == [
        ("/home/user/a/b", FileType.DIR),
        ("/home/user/a/b/c", FileType.DIR),
        ("/home/user/a/file", FileType.FILE),
    ]
    assert [each.name for each in box.files.list("a")] == ["b", "file"]
    info = box.files.rename("a/file", "new/place")
    assert (info.size, info.mode, info.permissions, info.owner) == (5, 0o644, "-rw-r--r--", "user")
    assert (
        box.files.exists("new/place")
        and not box.files.exists("a/file")
        and not box.files.exists("new/place/x")
    )
    with pytest.raises(e2b.InvalidArgumentException):
        box.files.make_dir("new/place")
    with pytest.raises(e2b.NotFoundException):
        box.files.rename("a/file", "b")
    for _ in range(2):
        box.files.remove("a")
    assert not box.files.exists("a")


def test_links_are_described(box):
    box.commands.run("echo > file; ln -s file link; ln -s nowhere dangling")
    link = box.files.get_info("link")
    assert (link.symlink_target, link.type) == (
        "/home/user/file",
        FileType.FILE if IS_OLD else FileType.SYMLINK,
    )
    assert box.files.get_info("dangling").symlink_target == "nowhere"


def watched(box, flavour, path, **options):
    events = []
    if flavour == "async":
        return box.files.watch_dir(path, events.append, **options), lambda: events
    handle = box.files.watch_dir(path, **options)
    return handle, lambda: events.extend(handle.get_new_events()) or events


def test_a_folder_is_watched(box, flavour):
    box.files.make_dir("seen")
    handle, events = watched(box, flavour, "seen", recursive=True)
    box.files.write("seen/file", "a")
    box.files.make_dir("seen/sub")
    eventually(lambda: len(events()) == 4)
    box.commands.run("cd seen; chmod +x file; mv file sub/moved; rm sub/moved")
    eventually(lambda: len(events()) == 8)
    assert [f"{each.type.value} {each.name}" for each in events()] == [
        *("create file", "chmod file", "write file", "create sub"),
        *("chmod file", "rename file", "create sub/moved", "remove sub/moved"),
    ]
    handle.stop()
    with pytest.raises(e2b.NotFoundException):
        watched(box, flavour, "missing")


@newer
def test_a_watchs_events_can_have_entries(box, flavour):
    _, events = watched(box, flavour, "/home/user", include_entry=True)
    box.files.write("file", "123")
    assert (eventually(events)[0].entry.path, events()[0].entry.size) == ("/home/user/file", 3)


@pytest.mark.parametrize(
    ("headers", "body", "named"),
    [
        ({"content-encoding": "gzip"}, gzip.compress(b"new" * 1000)[:-9], "cut short"),
        ({"content-encoding": "gzip"}, b"plain", "gzip"),
        ({"content-encoding": "br"}, b"new", "'br' is not supported"),
        (
            {"content-type": "multipart/form-data; boundary=b"},
            b'--b\r\nContent-Disposition: form-data; name="file"; filename="file"\r\n\r\nnew',
            "cut short",
        ),
        ({"content-type": "multipart/form-data; boundary=b"}, b"--b\r\nA: b\r\n\r\nnew\r\n--b--", "filename"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_upload_changes_nothing(create, headers, body, named):
    box = create()
    box.files.write("file", "old")
    answer = httpx.post(box.upload_url("file"), content=body, headers=headers)
    assert answer.status_code == 400 and named in answer.json()["message"]
    assert box.files.read("file") == "old"


def test_a_refused_upload_always_says_why(create):
    box = create()
    for size in range(0, 400_000, 10_000):
        with pytest.raises(e2b.SandboxException, match="Read-only"):
            box.files.write("/usr/file", bytes(size))
