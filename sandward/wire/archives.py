"""A folder as a tar archive, packed and unpacked piece by piece as it crosses a stream.

tarfile codes each header. Its own reader can't be fed from a stream of messages, and trusts the sizes
that it finds, while either end here may be hostile.
"""

import errno
import tarfile
from collections.abc import Iterable, Iterator
from tarfile import BLOCKSIZE, TarInfo
from typing import IO

# In one WriteFolder, so that the gate can look at each.
MAX_ENTRIES = 10_000
_CHUNK_BYTES = 512 * 1024
_MAX_EXTENSION_BYTES = 64 * 1024
_LONG_FIELDS = {tarfile.GNUTYPE_LONGNAME: "path", tarfile.GNUTYPE_LONGLINK: "linkpath"}
_EXTENSIONS = (*_LONG_FIELDS, tarfile.XHDTYPE, tarfile.XGLTYPE)
_CONTENT_TYPES = (tarfile.REGTYPE, tarfile.AREGTYPE)


def header(name: str, mode: int, *, link_target: str = "", size: int | None = None, time: int = 0) -> bytes:
    """Of a link, a file of that size, or else a folder."""
    member = TarInfo(name)
    member.type = tarfile.SYMTYPE if link_target else tarfile.DIRTYPE if size is None else tarfile.REGTYPE
    member.mode, member.linkname, member.size, member.mtime = mode, link_target, size or 0, time
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8")


def content(file: IO[bytes], size: int, name: str, notes: list[str] | None = None) -> Iterator[bytes]:
    """What follows a file's header. With `notes`, one that shrinks is padded, and named there."""
    remaining = size
    while remaining:
        if not (data := file.read(min(remaining, _CHUNK_BYTES))):
            if notes is None:
                raise OSError(errno.EIO, f"{name} shrank while it was read")
            notes.append(f"{name}: its end, as it shrank while it was read; the copy has zeros there")
            yield from (bytes(min(remaining - at, _CHUNK_BYTES)) for at in range(0, remaining, _CHUNK_BYTES))
            break
        remaining -= len(data)
        yield data
    yield bytes(-size % BLOCKSIZE)


def chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The archive that headers and contents make, in sizes that suit a message."""
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk) + bytes(2 * BLOCKSIZE)


class Unpacker:
    """Reads the ustar, GNU and pax formats. Raises ValueError for anything else."""

    def __init__(self) -> None:
        self.ended = False
        self._unread = b""
        self._content_left = self._padding = 0
        # What extension headers have said of the next entry.
        self._fields: dict[str, str] = {}

    def feed(self, data: bytes) -> Iterator[TarInfo | bytes]:
        """Each entry, with a checked name that is relative, or "" for the folder itself; then its content."""
        data, at = self._unread + data, 0
        while at < len(data) and not self.ended:
            if self._content_left:
                piece = data[at : at + self._content_left]
                at, self._content_left = at + len(piece), self._content_left - len(piece)
                yield piece
                continue
            body = at + self._padding + BLOCKSIZE
            if body > len(data):
                break
            if (member := _parse(data[body - BLOCKSIZE : body])) is None:
                self.ended = True
            elif member.type not in _EXTENSIONS:
                self._complete(member)
                at, self._content_left, self._padding = body, member.size, -member.size % BLOCKSIZE
                yield member
            elif body + member.size <= len(data):
                at, self._padding = body + member.size, -member.size % BLOCKSIZE
                self._extend(member.type, data[body:at])
            else:
                break
        self._unread = b"" if self.ended else data[at:]

    def _extend(self, kind: bytes, body: bytes) -> None:
        if kind in _LONG_FIELDS:
            self._fields[_LONG_FIELDS[kind]] = body.partition(b"\0")[0].decode()
        while kind == tarfile.XHDTYPE and body:
            length = int(body.partition(b" ")[0])
            if not 0 < length <= len(body):
                raise ValueError("has a broken pax header")
            key, _, value = body[: length - 1].partition(b" ")[2].partition(b"=")
            if key.startswith(b"GNU.sparse"):
                raise ValueError("holds a sparse file")
            if key in (b"path", b"linkpath", b"size"):
                self._fields[key.decode()] = value.decode()
            body = body[length:]

    def _complete(self, member: TarInfo) -> None:
        fields, self._fields = self._fields, {}
        member.name = relative_name(fields.get("path", member.name))
        member.linkname = fields.get("linkpath", member.linkname)
        member.size = int(fields.get("size", member.size)) if member.type in _CONTENT_TYPES else 0
        if member.size < 0 or not (member.name or member.isdir()):
            raise ValueError("has a broken header")
        if member.type not in (*_CONTENT_TYPES, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE):
            raise ValueError(f"holds {member.name!r}, which is not a file, a folder or a link")
        # A name that isn't UTF-8 raises here.
        if b"\0" in (member.name + member.linkname).encode():
            raise ValueError("has a name with a NUL character")


def relative_name(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise ValueError(f"holds {name!r}, which is outside its folder")
    return "/".join(parts)


def _parse(block: bytes) -> TarInfo | None:
    """None at the archive's end."""
    if block == bytes(BLOCKSIZE):
        return None
    try:
        member = TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        raise ValueError("is not a plain tar archive, or is damaged") from None
    if member.type in _EXTENSIONS and not 0 <= member.size <= _MAX_EXTENSION_BYTES:
        raise ValueError(f"has a header of more than {_MAX_EXTENSION_BYTES} bytes")
    return member
