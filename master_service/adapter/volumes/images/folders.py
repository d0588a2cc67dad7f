"""Where a tenant's images are kept, and what holds each. No byte is shared between tenants.

`sandward run` uses these folders beside a master, so all that is known of an image is in them. Each thing
appears by a rename, and so is whole. Whoever adds or starts to use one holds the shared lock meanwhile, and
collection takes the exclusive one.
"""

import contextlib
import fcntl
import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from master_service.adapter.host.locks import locked
from master_service.adapter.host.trees import remove_tree
from master_service.domain.identity import new_id
from master_service.domain.images import Image, normal_name
from sandward.wire.errors import Reason, Refusal

FOLDER = "images"
CONFIG = "config.json"
# In a root's folder: its variables, and its two users.
DESCRIPTION = "root.json"


@dataclass(frozen=True)
class ImageFolders:
    folder: Path

    @classmethod
    def of_tenant(cls, home: Path, tenant: str) -> "ImageFolders":
        return cls(home / FOLDER / hashlib.sha256(tenant.encode()).hexdigest()[:16])

    @classmethod
    def of_key(cls, home: Path, key: str) -> "ImageFolders":
        return cls(home / FOLDER / key.partition("-")[0])

    @property
    def names(self) -> Path:
        return self.folder / "names"

    @property
    def images(self) -> Path:
        """By key: the configuration, and the roots that have been written of it."""
        return self.folder / "images"

    @property
    def layers(self) -> Path:
        """By the digest of the uncompressed archive."""
        return self.folder / "layers"

    @property
    def unfinished(self) -> Path:
        """What lets a pull go on: the part of a blob that has come, and its image's configuration."""
        return self.folder / "unfinished"

    @property
    def holds(self) -> Path:
        """By sandbox: the key of its image."""
        return self.folder / "holds"

    @property
    def drafts(self) -> Path:
        return self.folder / "drafts"

    def key_of(self, image_id: str) -> str:
        return f"{self.folder.name}-{image_id}"

    def name_file(self, name: str) -> Path:
        return self.names / f"{hashlib.sha256(normal_name(name).encode()).hexdigest()}.json"

    def find(self, name: str) -> Image | None:
        return _read(self.name_file(name))

    def all_named(self) -> list[Image]:
        return sorted(filter(None, map(_read, self.names.glob("*.json"))), key=lambda each: each.name)

    def require(self, key: str) -> Path:
        if not (folder := self.images / key).exists():
            problem = f"its image, sha256:{key.partition('-')[2]}, is no longer stored; pull it again"
            raise Refusal(Reason.IMAGE_NOT_FOUND, problem)
        return folder

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        if not self.drafts.exists():
            self.folder.parents[1].mkdir(0o700, parents=True, exist_ok=True)
            for each in (self.names, self.images, self.layers, self.unfinished, self.holds, self.drafts):
                each.mkdir(parents=True, exist_ok=True)
        with locked(self.folder, fcntl.LOCK_SH):
            yield

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """An empty folder, which is removed unless it is renamed."""
        (draft := self.drafts / new_id()).mkdir()
        try:
            yield draft
        finally:
            if draft.exists():
                remove_tree(draft)


def root_folder(image: Path, owner: tuple[int, int], *, writable: bool) -> Path:
    return image / f"{'writable' if writable else 'read-only'}-{owner[0]}-{owner[1]}"


def image_finder(home: Path) -> Callable[[str, str], Image | None]:
    return lambda tenant, name: ImageFolders.of_tenant(home, tenant).find(name)


def put_in_place(draft: Path, target: Path) -> None:
    """Another pull may have got there first, with the same content."""
    try:
        draft.rename(target)
    except OSError:
        if not target.exists():
            raise


def _read(name_file: Path) -> Image | None:
    try:
        return Image(**json.loads(name_file.read_bytes()))
    except FileNotFoundError:
        return None
