"""An image in an OCI layout or a `docker save` archive, as a folder or a tar file. Blocks."""

import contextlib
import errno
import os
import posixpath
import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from pydantic import BaseModel, RootModel

from master_service.adapter.host.folder import Folder
from master_service.adapter.host.paths import open_exactly
from master_service.adapter.volumes.images import manifests
from master_service.adapter.volumes.images.manifests import Blob, Descriptor, Found, Manifest, unsuitable
from master_service.adapter.volumes.images.unpacking import BoundedInfo
from master_service.domain.images import normal_name
from sandward.wire.errors import Reason, Refusal
from sandward.wire.image_sources import LocalSource

_CHUNK_BYTES = 2**20


class _Saved(BaseModel):
    Config: str
    RepoTags: list[str] | None = None
    Layers: list[str]


class LocalImage:
    """Its path has its links resolved. No link inside a folder is followed, as it could lead anywhere."""

    def __init__(self, source: LocalSource, stack: contextlib.ExitStack) -> None:
        self._source = source
        self._archive: tarfile.TarFile | None = None
        if not os.path.isdir(source.path):
            stack.callback(os.close, place := open_exactly(source.path))
            with self._explained():
                self._archive = stack.enter_context(
                    tarfile.open(f"/proc/self/fd/{place}", tarinfo=BoundedInfo)  # noqa: SIM115
                )

    def find(self) -> Found:
        with self._explained():
            if self._source.kind not in ("oci", "oci-archive") and self._has("manifest.json"):
                return self._saved_by_docker()
            index = manifests.parsed(Manifest, self._read("index.json"), "index.json")
            by_tag: dict[str, list[Descriptor]] = {}
            for each in index.manifests or ():
                by_tag.setdefault((each.annotations or {}).get(manifests.REF_NAME, ""), []).append(each)
            chosen = Manifest(manifests=by_tag[self._choose(list(by_tag), str)])
            return manifests.follow(chosen, lambda _, digest: self._read(_blob_path(digest)))

    def copy(self, blob: Blob, part: IO[bytes], note: Callable[[], None]) -> None:
        with self._explained(), self._opened(_blob_path(blob.digest) if blob.digest else blob.place) as file:
            file.seek(part.tell())
            while part.tell() <= blob.size and (chunk := file.read(_CHUNK_BYTES)):
                part.write(chunk)
                note()

    def _saved_by_docker(self) -> Found:
        saved = manifests.parsed(RootModel[list[_Saved]], self._read("manifest.json"), "manifest.json").root
        by_name = {name: each for each in saved for name in each.RepoTags or [each.Config]}
        image = saved[0] if len(saved) == 1 and not self._source.choice else None
        image = image or by_name[self._choose(list(by_name), normal_name)]
        layers = []
        for path in image.Layers:
            with self._opened(path) as file:
                layers.append(Blob(path, file.seek(0, os.SEEK_END), ""))
        return Found(self._read(image.Config), layers, tuple(image.RepoTags or ()))

    def _choose(self, names: list[str], normal: Callable[[str], str]) -> str:
        path, choice = self._source.path, self._source.choice
        matching = [each for each in names if not choice or normal(each) == normal(choice)]
        if len(matching) == 1:
            return matching[0]
        held = ", ".join(sorted(each[:200] or "one with no tag" for each in names)[:20]) or "none"
        if choice or not names:
            raise Refusal(Reason.IMAGE_NOT_FOUND, f"{path} has no image {choice}; it has {held}")
        raise unsuitable(f"{path} has several images; add a colon and one of {held}")

    def _has(self, name: str) -> bool:
        with contextlib.suppress(FileNotFoundError), self._opened(name):
            return True
        return False

    def _read(self, name: str) -> bytes:
        with self._opened(name) as file:
            return file.read(manifests.MAX_DOCUMENT_BYTES + 1)

    @contextlib.contextmanager
    def _opened(self, name: str) -> Iterator[IO[bytes]]:
        name, file = posixpath.normpath(f"/{name}").lstrip("/"), None
        with contextlib.ExitStack() as stack:
            if self._archive:
                for spelling in (name, f"./{name}"):
                    with contextlib.suppress(KeyError):
                        file = file or self._archive.extractfile(spelling)
            elif (top := stack.enter_context(Folder.at(self._source.path, unlocking=False))) and (
                folder := stack.enter_context(top.parent_of(name))
            ):
                file = stack.enter_context(folder.file(posixpath.basename(name)))
            if file is None:
                raise FileNotFoundError(errno.ENOENT, "", name)
            yield file

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            problem = f"is not a whole OCI layout or Docker archive: it has no file {error.filename!r}"
            raise unsuitable(f"{self._source.path} {problem}") from None
        except (tarfile.TarError, EOFError, zlib.error, RecursionError, ValueError) as error:
            cause = str(error).partition(":")[0]
            raise unsuitable(f"{self._source.path} is not a whole tar archive: {cause}") from None


def _blob_path(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"
