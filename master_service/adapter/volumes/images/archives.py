"""Writes tar archives: a root's changes as a layer, and an image as an OCI layout. Blocks."""

import hashlib
import itertools
import json
import os
import posixpath
import stat
import tarfile
from collections.abc import Iterable, Iterator
from typing import Any

from master_service.adapter.volumes.images.folders import CONFIG, ImageFolders
from master_service.adapter.volumes.images.manifests import (
    INDEX,
    MANIFEST,
    REF_NAME,
    Config,
    parsed,
    unsuitable,
)
from master_service.adapter.volumes.images.merging import WHITEOUT
from master_service.adapter.volumes.images.unpacking import BLOB, facts_of
from master_service.domain.images import Image
from sandward.wire.checkpoints.layers import layer_of
from sandward.wire.checkpoints.objects import CHUNK_BYTES, Blob, Objects
from sandward.wire.checkpoints.records import Record
from sandward.wire.checkpoints.trees import LAYER
from sandward.wire.image_sources import reference_in

_TYPES = {stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFLNK: tarfile.SYMTYPE, stat.S_IFIFO: tarfile.FIFOTYPE}
_END = bytes(2 * tarfile.BLOCKSIZE)
_MAX_LINK_BYTES = 4096


def layer_archive(objects: Objects, record: Record) -> Iterator[bytes]:
    """Every entry is root's, as a checkpoint has no owners."""
    first_names: dict[tuple[int, Blob], str] = {}
    for path, entry in layer_of(objects, record):
        folder, name = posixpath.split(path := path.removeprefix(LAYER).lstrip("/") or ".")
        if name.startswith(WHITEOUT):
            raise unsuitable(f"/{path} can't be saved, as in an image such a name marks a deletion")
        if entry is None:
            yield from _member(tarfile.TarInfo(posixpath.join(folder, WHITEOUT + name)))
            continue
        info = tarfile.TarInfo(path)
        info.type, info.mode = _TYPES.get(entry.kind, tarfile.REGTYPE), stat.S_IMODE(entry.mode)
        info.pax_headers = {"mtime": "{}.{:09}".format(*divmod(max(entry.mtime_ns, 0), 10**9))}
        if info.issym() and entry.content.size < _MAX_LINK_BYTES:
            info.linkname = os.fsdecode(objects.read(entry.content))
        elif (
            entry.is_linked and (first := first_names.setdefault((entry.group, entry.content), path)) != path
        ):
            info.type, info.linkname = tarfile.LNKTYPE, first
        info.size = entry.content.size * info.isreg()
        yield from _member(info, objects.chunks(entry.content) if info.isreg() else ())
    yield _END


def layout_archive(folders: ImageFolders, image: Image) -> Iterator[bytes]:
    config = (folders.require(image.key) / CONFIG).read_bytes()
    layers = [folders.layers / each for each in parsed(Config, config, CONFIG).layers]
    manifest = _document(
        MANIFEST,
        config=_descriptor("application/vnd.oci.image.config.v1+json", config),
        layers=[
            {"mediaType": each.media_type, "digest": f"sha256:{each.digest}", "size": each.size}
            for each in map(facts_of, layers)
        ],
    )
    reference = reference_in(image.name)
    tagged = {"annotations": {REF_NAME: (reference and reference.tag) or "latest"}}
    small = {
        "oci-layout": json.dumps({"imageLayoutVersion": "1.0.0"}).encode(),
        "index.json": _document(INDEX, manifests=[_descriptor(MANIFEST, manifest) | tagged]),
        **{f"blobs/sha256/{hashlib.sha256(each).hexdigest()}": each for each in (manifest, config)},
    }
    for path, content in small.items():
        yield from _file(path, len(content), [content])
    for layer in dict.fromkeys(layers):
        with (layer / BLOB).open("rb") as blob:
            chunks = itertools.takewhile(bool, map(blob.read, itertools.repeat(CHUNK_BYTES)))
            yield from _file(f"blobs/sha256/{facts_of(layer).digest}", facts_of(layer).size, chunks)
    yield _END


def _document(media_type: str, **fields: Any) -> bytes:
    return json.dumps({"schemaVersion": 2, "mediaType": media_type, **fields}).encode()


def _descriptor(media_type: str, content: bytes) -> dict[str, Any]:
    digest = hashlib.sha256(content).hexdigest()
    return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(content)}


def _file(path: str, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    (info := tarfile.TarInfo(path)).size = size
    return _member(info, chunks)


def _member(info: tarfile.TarInfo, chunks: Iterable[bytes] = ()) -> Iterator[bytes]:
    yield info.tobuf(tarfile.PAX_FORMAT, "utf-8")
    yield from chunks
    yield bytes(-info.size % tarfile.BLOCKSIZE)
