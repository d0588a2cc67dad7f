"""Bytes of any length, stored once each by their SHA-256, in packs."""

import collections
import contextlib
import hashlib
import itertools
import os
import struct
import time
from collections.abc import Callable, Iterable, Iterator, Set
from typing import NamedTuple

from sandward.wire.checkpoints.shelves import MAX_FILE_BYTES, Shelf, damaged

CHUNK_BYTES = 2**20
PACK = ".pack"
_DIGEST_BYTES = 32
_MAGIC = b"sandward-pack 1\n"
# The magic, the number of objects, and the digest of the index that follows.
_HEAD = struct.Struct(f">{len(_MAGIC)}sI32s")
_INDEXED = struct.Struct(">32sI")
_FULL_PACK_BYTES, _SMALL_PACK_BYTES = 2 * 2**20, 2**17
_FIRST_READ_BYTES = 16 * 1024


class Blob(NamedTuple):
    """Up to a chunk long, the object of that digest. Longer, that digest leads to its chunks' digests."""

    size: int
    digest: bytes

    @property
    def chunk_list(self) -> "Blob":
        return Blob(-(-self.size // CHUNK_BYTES) * _DIGEST_BYTES, self.digest)


EMPTY = Blob(0, hashlib.sha256().digest())


def blob_of(data: bytes) -> Blob:
    """What `Objects.put` would give."""
    starts = range(0, len(data), CHUNK_BYTES)
    return Blob(
        len(data), digest_of_chunks([hashlib.sha256(data[at:][:CHUNK_BYTES]).digest() for at in starts])
    )


def digest_of_chunks(digests: list[bytes]) -> bytes:
    if len(digests) > 1:
        return blob_of(b"".join(digests)).digest
    return digests[0] if digests else EMPTY.digest


class _Place(NamedTuple):
    pack: str
    offset: int
    length: int


class Objects:
    def __init__(self, shelf: Shelf, sizes: dict[str, int]) -> None:
        self._shelf = shelf
        self.packs = {name: size for name, size in sizes.items() if name.endswith(PACK)}
        # Is told the size of each pack of new objects before it is written, and may refuse.
        self.check_room: Callable[[int], None] = lambda size: None
        self._places: dict[bytes, _Place] = {}
        self._pending: dict[bytes, bytes] = {}
        self._pending_bytes = 0
        # A later copy of an object stands in for an earlier one, which may be damaged.
        for name in sorted(self.packs):
            with contextlib.suppress(FileNotFoundError):
                self._index(name, self._read_index(name))

    def put(self, data: bytes) -> Blob:
        if len(data) <= CHUNK_BYTES:
            return Blob(len(data), self.put_chunk(data))
        chunks = (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))
        return self.join(len(data), list(map(self.put_chunk, chunks)))

    def put_chunk(self, data: bytes) -> bytes:
        digest = hashlib.sha256(data).digest()
        if data and digest not in self._places and digest not in self._pending:
            self._add(digest, data, self.check_room)
        return digest

    def join(self, size: int, digests: list[bytes]) -> Blob:
        """Each chunk but the last is whole."""
        return Blob(size, digests[0] if size <= CHUNK_BYTES else self.put(b"".join(digests)).digest)

    def has(self, blob: Blob) -> bool:
        return not blob.size or blob.digest in self._places or blob.digest in self._pending

    def commit(self) -> None:
        self._write_pack(self.check_room)

    def abandon(self) -> None:
        """Forget what was put and is in no pack yet."""
        self._pending, self._pending_bytes = {}, 0

    def read(self, blob: Blob) -> bytes:
        return b"".join(self.chunks(blob))

    def chunks(self, blob: Blob) -> Iterator[bytes]:
        left = blob.size
        for digest in self._chunk_digests(blob):
            if len(chunk := self._get(digest)) != min(left, CHUNK_BYTES):
                raise damaged(f"object {digest.hex()} has the wrong length")
            left -= len(chunk)
            yield chunk

    def digests(self, blob: Blob) -> Iterator[bytes]:
        """Of every object that reading it needs."""
        yield from self._chunk_digests(blob)
        if blob.size > CHUNK_BYTES:
            yield from self.digests(blob.chunk_list)

    def packs_of(self, digests: Iterable[bytes]) -> set[str]:
        return {self._place(each).pack for each in digests}

    def verify(self, digests: Set[bytes]) -> None:
        """Reads each pack that has one of them once, whole."""
        places = sorted((self._place(each), each) for each in digests)
        for pack, held in itertools.groupby(places, key=lambda each: each[0].pack):
            data = self._shelf.read(pack)
            for (_, offset, length), digest in held:
                if hashlib.sha256(data[offset : offset + length]).digest() != digest:
                    raise damaged(f"object {digest.hex()} in {pack} does not match its digest")

    def keep_only(self, live: Set[bytes], *, waste: float, flush: Callable[[], None]) -> None:
        """Rewrites each pack that is small, or of which more than that share is not needed."""
        self._places = {digest: place for digest, place in self._places.items() if digest in live}
        held: dict[str, list[bytes]] = collections.defaultdict(list)
        for digest, place in self._places.items():
            held[place.pack].append(digest)
        for name in self.packs.keys() - held.keys():  # First, as the disk may be full.
            self._remove(name)

        def is_wasteful(name: str) -> bool:
            needed = _HEAD.size + sum(self._places[each].length + _INDEXED.size for each in held[name])
            return self.packs[name] < _SMALL_PACK_BYTES or needed < self.packs[name] * (1 - waste)

        rewritten = list(filter(is_wasteful, held))
        for name in rewritten:
            for digest in held[name]:
                self._add(digest, self._get(digest), None)
        self._write_pack(None)
        flush()
        for name in rewritten:
            self._remove(name)

    def _chunk_digests(self, blob: Blob) -> Iterator[bytes]:
        if blob.size > CHUNK_BYTES:
            for part in self.chunks(blob.chunk_list):
                yield from (part[at : at + _DIGEST_BYTES] for at in range(0, len(part), _DIGEST_BYTES))
        elif blob.size:
            yield blob.digest

    def _place(self, digest: bytes) -> _Place:
        if (place := self._places.get(digest)) is None:
            raise damaged(f"object {digest.hex()} is missing")
        return place

    def _get(self, digest: bytes) -> bytes:
        if (data := self._pending.get(digest)) is not None:
            return data
        data = self._shelf.read(*(place := self._place(digest)))
        if hashlib.sha256(data).digest() != digest:
            del self._places[digest]  # So that the next checkpoint stores it afresh, if it is still in use.
            raise damaged(f"object {digest.hex()} in {place.pack} does not match its digest")
        return data

    def _add(self, digest: bytes, data: bytes, check: Callable[[int], None] | None) -> None:
        self._pending[digest] = data
        self._pending_bytes += len(data) + _INDEXED.size
        if self._pending_bytes >= _FULL_PACK_BYTES:
            self._write_pack(check)

    def _write_pack(self, check: Callable[[int], None] | None) -> None:
        if not self._pending:
            return
        if check:
            check(self._pending_bytes)
        index = b"".join([_INDEXED.pack(digest, len(data)) for digest, data in self._pending.items()])
        head = _HEAD.pack(_MAGIC, len(self._pending), hashlib.sha256(index).digest())
        name = f"{time.time_ns():016x}{os.urandom(4).hex()}{PACK}"
        self._shelf.write(name, b"".join([head, index, *self._pending.values()]))
        self.packs[name] = _HEAD.size + self._pending_bytes
        self._index(name, index)
        self.abandon()

    def _read_index(self, name: str) -> bytes:
        """Empty if it is damaged, so that only what needs its objects fails."""
        start = self._shelf.read(name, 0, _FIRST_READ_BYTES).ljust(_HEAD.size)
        magic, count, digest = _HEAD.unpack_from(start)
        end = min(_HEAD.size + count * _INDEXED.size, MAX_FILE_BYTES)
        index = (start if end <= len(start) else self._shelf.read(name, 0, end))[_HEAD.size : end]
        whole = magic == _MAGIC and len(index) == count * _INDEXED.size
        return index if whole and hashlib.sha256(index).digest() == digest else b""

    def _index(self, name: str, index: bytes) -> None:
        offset = _HEAD.size + len(index)
        for digest, length in _INDEXED.iter_unpack(index):
            self._places[digest] = _Place(name, offset, length)
            offset += length

    def _remove(self, name: str) -> None:
        self._shelf.remove(name)
        del self.packs[name]
