import io
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandward.agent.v1.file_pb2 import FileInfo, ReadFolderResponse
from sandward.client import SandwardError, transfer
from sandward.wire import archives

FILES = {"é" * 120 + "/" + "n" * 200: b"long", "empty": b"", "block": bytes(512), "odd": b"x" * 1300}


def packed(files, form=tarfile.PAX_FORMAT):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=form) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return archive.getvalue()


@given(st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]), st.integers(1, 3000))
def test_an_archive_reads_the_same_however_it_is_cut(form, size):
    data, unpacker, files = packed(FILES, form), archives.Unpacker(), {}
    for start in range(0, len(data), size):
        for item in unpacker.feed(data[start : start + size]):
            if isinstance(item, bytes):
                files[next(reversed(files))] += item
            else:
                files[item.name] = b""
    assert files == FILES and unpacker.ended


class HostileAgent:
    def __init__(self, archive):
        self.archive = archive

    async def stat(self, path):
        return FileInfo(path=path, type=FileInfo.TYPE_DIRECTORY, mode=0o755)

    async def are_known(self):
        return True

    async def read(self, path):
        yield ReadFolderResponse(data=self.archive)


@pytest.mark.parametrize(
    ("archive", "naming"),
    [
        (lambda outside: packed({"../outside/f": b""}), "outside its folder"),
        (lambda outside: packed({f"{outside}/f": b""}), "outside its folder"),
        (lambda outside: packed({"planted/f": b""}), "through a link"),
        (lambda outside: packed({".": b""}), "broken header"),
        (lambda outside: packed({"f": bytes(5000)})[:2000], "cut short"),
        (lambda outside: packed({"f" * 100_000: b""}), "a header of more than"),
        (lambda outside: b"junk" * 200, "not a plain tar"),
    ],
)
async def test_a_hostile_archive_writes_nothing(tmp_path, archive, naming):
    folder, outside = tmp_path / "folder", tmp_path / "outside"
    for each in (folder, outside):
        each.mkdir()
    (folder / "planted").symlink_to(outside)
    agent = HostileAgent(archive(outside))
    with pytest.raises(SandwardError, match=naming):
        await transfer.download(agent, agent, "/workspace", folder, transfer.Meter(None))
    assert [each.name for each in (*folder.iterdir(), *outside.iterdir())] == ["planted"]
