"""Stores one layer: each regular file under a number, and an index of all its entries. Blocks.

No device, owner, setuid bit or extended attribute is kept, and no name from the archive touches the disk.
"""

import gzip
import hashlib
import io
import json
import os
import posixpath
import stat
import tarfile
import zlib
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, NamedTuple

import zstandard

from master_service.adapter.volumes.images.manifests import check_digest, unsuitable
from sandward.wire.checkpoints.objects import CHUNK_BYTES, digest_of_chunks
from sandward.wire.checkpoints.trees import MAX_ENTRIES

BLOB, FILES, _INDEX, _FACTS = "blob", "files", "index.json", "facts.json"
# In place of a mode's type.
HARD_LINK, LEFT_OUT = 0, stat.S_IFCHR
# Real layers shrink to a third or so. The allowance is for a small one that has a sparse file.
_MAX_RATIO, _ALLOWANCE_BYTES = 100, 512 * 2**20
_MAX_HEADER_BYTES, _MAX_NAME_BYTES, _MAX_NAMES_BYTES, _MAX_GLOBAL_HEADERS = 2**20, 4096, 2**28, 100
_TYPE_OF_LAYER = "application/vnd.oci.image.layer.v1.tar"
_EXTENSIONS = b"xXgLK"
_DAMAGE = (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError, RecursionError)


class Item(NamedTuple):
    """One entry of a layer. A regular file's bytes are under its position in the index."""

    # With no ".." in it, and no slash at either end.
    path: str
    mode: int
    mtime_ns: int
    # Of a link of either kind.
    target: str = ""
    size: int = 0
    # As a checkpoint would have it, in hex.
    digest: str = ""


class Facts(NamedTuple):
    media_type: str
    # Of the blob.
    digest: str
    size: int
    file_bytes: int


class BoundedInfo(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile's hook for subclasses. It would read an extended header of any size into memory."""
        if self.type in _EXTENSIONS and self.size > _MAX_HEADER_BYTES:
            raise unsuitable(f"an archive has a header of {self.size} bytes")
        if len(archive.pax_headers) > _MAX_GLOBAL_HEADERS:
            raise unsuitable(f"an archive has more than {_MAX_GLOBAL_HEADERS} global headers")
        return super()._proc_member(archive)  # type: ignore[misc]


class _Measured(io.RawIOBase):
    def __init__(self, stream: IO[bytes], check: Callable[[int], None]) -> None:
        self._stream, self._check = stream, check
        self.hash, self._size = hashlib.sha256(), 0

    def read(self, size: int = -1) -> bytes:
        self.hash.update(data := self._stream.read(size))
        self._size += len(data)
        self._check(self._size)
        return data


def unpack(folder: Path, diff_id: str, before_writing: Callable[[int], None]) -> str:
    """Fills a folder that holds the blob. Gives the uncompressed archive's digest, which must be `diff_id` if
    that is given. `before_writing` is told each file's size, and may refuse.
    """
    with (folder / BLOB).open("rb") as blob:
        digest, size = hashlib.file_digest(blob, "sha256").hexdigest(), blob.tell()
        what, limit = f"layer sha256:{digest}", _ALLOWANCE_BYTES + _MAX_RATIO * size

        def check_size(unpacked: int) -> None:
            if unpacked > limit:
                raise unsuitable(f"{what} is too large once decompressed: its {size} bytes may give {limit}")

        blob.seek(0)
        suffix, plain = _decompressed(blob)
        stream, items, file_bytes = _Measured(plain, check_size), list[Item](), 0
        (folder / FILES).mkdir()
        try:
            for member, content in _members(stream):
                item = _item(member)
                if stat.S_ISREG(item.mode):
                    check_size(file_bytes := file_bytes + item.size)
                    before_writing(item.size)
                    item = item._replace(digest=_store(content(), f"{folder}/{FILES}/{len(items)}", item))
                items.append(item)
            while stream.read(CHUNK_BYTES):
                pass
        except (*_DAMAGE, ValueError, ArithmeticError) as error:
            raise unsuitable(
                f"{what} is not a whole tar archive, plain or with gzip or zstd: {error}"
            ) from None
    if diff_id:
        check_digest(f"{what}, once decompressed,", f"sha256:{diff_id}", stream.hash.hexdigest())
    (folder / _INDEX).write_text(json.dumps(items))
    (folder / _FACTS).write_text(json.dumps(Facts(_TYPE_OF_LAYER + suffix, digest, size, file_bytes)))
    return stream.hash.hexdigest()


def items_of(layer: Path) -> list[Item]:
    return [Item(*each) for each in json.loads((layer / _INDEX).read_bytes())]


def facts_of(layer: Path) -> Facts:
    return Facts(*json.loads((layer / _FACTS).read_bytes()))


def _decompressed(blob: io.BufferedReader) -> tuple[str, Any]:
    """By its first bytes: a Docker archive gives no type, and registries' types are often wrong."""
    start = blob.peek(4)
    if start.startswith(b"\x1f\x8b"):
        return "+gzip", gzip.GzipFile(fileobj=blob)
    if start.startswith(zstandard.FRAME_HEADER) or start[1:4] == b"\x2a\x4d\x18":
        return "+zstd", zstandard.ZstdDecompressor().stream_reader(blob, read_across_frames=True)
    return "", blob


def _members(stream: Any) -> Iterator[tuple[tarfile.TarInfo, Callable[[], Any]]]:
    names_bytes = 0
    try:
        archive = tarfile.open(fileobj=stream, mode="r|", tarinfo=BoundedInfo, encoding="utf-8")  # noqa: SIM115
    except tarfile.ReadError as error:
        if str(error) == "empty file":  # Some builders write an empty layer so.
            return
        raise
    for count, member in enumerate(iter(archive.next, None)):
        archive.members.clear()  # type: ignore[attr-defined]
        names_bytes += len(member.name) + len(member.linkname)
        if count >= MAX_ENTRIES or names_bytes > _MAX_NAMES_BYTES:
            raise unsuitable(
                f"a layer has more than {MAX_ENTRIES} entries, or {_MAX_NAMES_BYTES} bytes of names"
            )
        yield member, lambda: archive.extractfile(member)  # noqa: B023 - called at once


def _item(member: tarfile.TarInfo) -> Item:
    for text in (member.name, member.linkname):
        if "\0" in text or len(os.fsencode(text)) >= _MAX_NAME_BYTES:
            raise unsuitable(f"a layer has a name that no file can have: {text[:200]!r}")
    # A float would lose the nanoseconds.
    seconds = Decimal(member.pax_headers.get("mtime", member.mtime))
    path, mtime = _clean(member.name), int(max(min(seconds, Decimal(2**33)), Decimal(0)) * 10**9)
    mode = member.mode & 0o1777
    if member.isdir():
        return Item(path, stat.S_IFDIR | member.mode & 0o3777, mtime)
    if member.issym() and member.linkname:
        return Item(path, stat.S_IFLNK | 0o777, mtime, member.linkname)
    if member.islnk():
        return Item(path, HARD_LINK, mtime, _clean(member.linkname))
    if member.isreg():
        return Item(path, stat.S_IFREG | mode, mtime, size=member.size)
    return Item(path, stat.S_IFIFO | mode if member.isfifo() else LEFT_OUT, mtime)


def _clean(name: str) -> str:
    return posixpath.normpath(f"/{name}").lstrip("/")


def _store(content: IO[bytes], path: str, item: Item) -> str:
    digests = []
    with open(path, "xb") as file:
        while chunk := content.read(CHUNK_BYTES):
            digests.append(hashlib.sha256(chunk).digest())
            if len(chunk) == CHUNK_BYTES and not chunk.lstrip(b"\0"):
                file.truncate(file.seek(CHUNK_BYTES, os.SEEK_CUR))
            else:
                file.write(chunk)
    os.chmod(path, stat.S_IMODE(item.mode))
    os.utime(path, ns=(item.mtime_ns, item.mtime_ns))
    return digest_of_chunks(digests).hex()
