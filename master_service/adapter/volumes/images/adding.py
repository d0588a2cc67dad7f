"""Adds an image to a tenant's, from a source or as one more layer on another. Blocks."""

import contextlib
import dataclasses
import fcntl
import gzip
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from master_service.adapter.host.locks import locked
from master_service.adapter.host.state_folder import write_private
from master_service.adapter.host.trees import flush_file_system
from master_service.adapter.volumes.images.folders import CONFIG, ImageFolders, put_in_place
from master_service.adapter.volumes.images.manifests import (
    Blob,
    Config,
    Source,
    check_digest,
    checked_config,
    parsed,
)
from master_service.adapter.volumes.images.roots import write_root
from master_service.adapter.volumes.images.unpacking import BLOB, facts_of, unpack
from master_service.domain.images import Image
from sandward.wire.errors import Reason, Refusal
from sandward.wire.image_sources import can_be_name

# Of these, nothing is worth keeping for another try.
_HOPELESS = (Reason.IMAGE_UNSUITABLE, Reason.DIGEST_MISMATCH, Reason.NO_SPACE)
_QUICK_COMPRESSION = 1


@dataclass
class Adder:
    """Use it while the folders are `in_use`."""

    folders: ImageFolders
    min_free_bytes: int
    # Is told the bytes that have come and that are wanted. It is called often, and may raise to end the work.
    progress: Callable[[int, int], None] = lambda done, total: None
    _done: int = 0
    _total: int = 0

    def pull(self, source: Source, name: str, *, with_own_names: bool) -> Image:
        found = source.find()
        config, image_id = checked_config(found), hashlib.sha256(found.config).hexdigest()
        layers = dict(zip(config.layers, found.layers, strict=True))
        missing = {each: blob for each, blob in layers.items() if not (self.folders.layers / each).exists()}
        self._total = sum(blob.size for blob in missing.values())
        self._require_room(self._total)
        # It keeps the layers that are done from being collected before the next try.
        (marker := self.folders.unfinished / f"{image_id}.json").write_text(json.dumps(config.layers))
        try:
            for diff_id, blob in missing.items():
                self._fetch(source, blob, diff_id)
            own_names = [each for each in found.names if with_own_names and can_be_name(each)]
            image = self._name(found.config, [name, *own_names], {}, saved=False)
        except Refusal as refusal:
            if refusal.reason in _HOPELESS:
                marker.unlink(missing_ok=True)
            raise
        marker.unlink(missing_ok=True)
        return image

    def save(self, base_key: str, layer: Iterable[bytes], name: str, labels: Mapping[str, str]) -> Image:
        """`layer` is the parts of the new one's archive."""
        config = json.loads((self.folders.require(base_key) / CONFIG).read_bytes().decode("utf-8-sig"))
        with self.folders.draft() as draft:
            with gzip.GzipFile(draft / BLOB, "wb", _QUICK_COMPRESSION, mtime=0) as blob:
                for part in layer:
                    self._require_room(len(part))
                    blob.write(part)
            diff_id = self._unpack(draft, "")
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        config["rootfs"] = {
            "type": "layers",
            "diff_ids": [*(config["rootfs"].get("diff_ids") or ()), f"sha256:{diff_id}"],
        }
        config["created"] = now
        if isinstance(config.get("history"), list):
            config["history"].append({"created": now, "created_by": "sandward images save"})
        return self._name(json.dumps(config).encode(), [name], labels, saved=True)

    def _fetch(self, source: Source, blob: Blob, diff_id: str) -> None:
        path = self.folders.unfinished / f"{diff_id}-{blob.digest.removeprefix('sha256:') or blob.size}"
        before = self._done
        with path.open("a+b") as part, self.folders.draft() as draft:

            def note() -> None:
                self._done = before + min(part.tell(), blob.size)
                self._require_room(0)

            fcntl.flock(part, fcntl.LOCK_EX)  # Another pull may be fetching the same.
            if not (self.folders.layers / diff_id).exists():
                if not (os.path.exists(path) and os.path.samestat(os.fstat(part.fileno()), path.stat())):
                    return self._fetch(source, blob, diff_id)  # That one failed, and took the file with it.
                had = part.seek(0, os.SEEK_END)
                if had < blob.size:
                    source.copy(blob, part, note)
                part.seek(0)
                digest = hashlib.file_digest(part, "sha256").hexdigest()
                path.rename(draft / BLOB)
                if had and blob.digest not in ("", f"sha256:{digest}"):
                    self._done = before
                    return self._fetch(source, blob, diff_id)  # A power cut may have spoiled what it had.
                if blob.digest:
                    check_digest("a layer", blob.digest, digest)
                self._unpack(draft, diff_id)
        self._done = before + blob.size
        return self.progress(self._done, self._total)

    def _unpack(self, draft: Path, diff_id: str) -> str:
        diff_id = unpack(draft, diff_id, self._require_room)
        flush_file_system(draft)
        put_in_place(draft, self.folders.layers / diff_id)
        return diff_id

    def _name(self, config: bytes, names: Sequence[str], labels: Mapping[str, str], *, saved: bool) -> Image:
        """The roots are written first, so that an image whose layers don't fit together gets no name."""
        key = self.folders.key_of(image_id := hashlib.sha256(config).hexdigest())
        if not (self.folders.images / key).exists():
            with self.folders.draft() as draft:
                (draft / CONFIG).write_bytes(config)
                for writable in (False, True):
                    self._require_room(0)
                    write_root(self.folders, draft, key, (os.geteuid(), os.getegid()), writable=writable)
                put_in_place(draft, self.folders.images / key)
        size = sum(
            facts_of(self.folders.layers / each).file_bytes for each in parsed(Config, config, CONFIG).layers
        )
        images = [Image(name, image_id, key, size, time.time(), saved, labels) for name in names]
        with locked(self.folders.names):
            for image in images:
                write_private(self.folders.name_file(image.name), json.dumps(dataclasses.asdict(image)))
        return images[0]

    def _require_room(self, size: int) -> None:
        self.progress(self._done, self._total)
        with contextlib.suppress(FileNotFoundError):
            if (free := shutil.disk_usage(self.folders.folder).free) - size < self.min_free_bytes:
                problem = (
                    f"the image would leave the disk less than storage.min_free_bytes; {free} bytes are free"
                )
                raise Refusal(Reason.NO_SPACE, problem)
