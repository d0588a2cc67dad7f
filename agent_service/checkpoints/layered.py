"""Checkpoints of a writable root. See sandward/wire/checkpoints/layers.py for how one is stored."""

import contextlib
import functools
import os
import stat
from collections.abc import Callable, Iterable, Mapping

from agent_service.checkpoints.scanning import Folder, Scanner
from sandward.wire.boot import IMAGES_FILES
from sandward.wire.checkpoints.layers import LISTING
from sandward.wire.checkpoints.objects import CHUNK_BYTES, EMPTY, PACK, Blob, Objects
from sandward.wire.checkpoints.restoring import DELETION, needs_writing
from sandward.wire.checkpoints.shelves import FolderShelf, damaged
from sandward.wire.checkpoints.store import Store
from sandward.wire.checkpoints.trees import IN_IMAGE, LAYER, Difference, Entry, entries_of, root_entry

_OPAQUE = "user.overlay.opaque"
_REMEMBERED_LISTINGS = 16


class Image:
    """The image under the root, by the descriptors that only the agent has."""

    def __init__(self, folder: int, layer: int) -> None:
        self._folder = f"/proc/self/fd/{folder}"
        self.layer = f"/proc/self/fd/{layer}/."
        with FolderShelf.at(f"{self._folder}/{LISTING}") as listing:
            if (record := Store(listing).require_newest()) is None:
                raise damaged("the image has no listing")
        self.key, self.base = record.image, record.base

    def add_listing(self, shelf: FolderShelf) -> None:
        """The root's own object is in the last pack, so a store that has it has all."""
        with FolderShelf.at(f"{self._folder}/{LISTING}") as listing:
            for name in sorted(each for each in listing.sizes() if each.endswith(PACK)):
                shelf.write(name, listing.read(name))

    def fetch(self, objects: Objects, steps: Iterable[Difference]) -> None:
        """Stores each file of the image's that those steps would bring back."""
        for step in steps:
            if step.new and step.new.group == IN_IMAGE and needs_writing(step):
                with open(f"{self._folder}/{IMAGES_FILES}{step.path.removeprefix(LAYER)}", "rb") as file:
                    chunks = iter(functools.partial(file.read, CHUNK_BYTES), b"")
                    objects.join(step.new.content.size, [*map(objects.put_chunk, chunks)] or [EMPTY.digest])


class LayeredScanner(Scanner):
    """It reads the overlay's upper layer, and lays each folder of that over the image's listing."""

    def __init__(
        self,
        objects: Objects,
        roots: Mapping[str, str],
        is_denied: Callable[[str], bool],
        image: Image,
        *,
        watching: bool,
    ) -> None:
        super().__init__(objects, {**roots, LAYER: image.layer}, is_denied, watching=watching)
        self._base = image.base
        self._listing = functools.lru_cache(_REMEMBERED_LISTINGS)(
            lambda tree: entries_of(objects, root_entry(tree))
        )

    def _scan_folder(self, folder: Folder, path: str, whole: bool, fd: int) -> None:
        if _is_in_layer(path):
            below = self._below(folder, path, fd)
            if below != folder.below:
                folder.below, folder.whole = below, True
                folder.tree = self._put_tree(folder)
            if whole or folder.whole:
                # The layer has the events of a copy from the image, and only the overlay has those of a
                # write.
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    shown = os.open(path.removeprefix(LAYER) or "/", os.O_PATH | os.O_DIRECTORY)
                    self._watch(shown, folder)
                    os.close(shown)
        super()._scan_folder(folder, path, whole, fd)

    def _below(self, folder: Folder, path: str, fd: int) -> Blob:
        assert folder.parent
        if path == LAYER:
            return self._base
        entry = self._listing(folder.parent.below).get(folder.name)
        if not entry or entry.kind != stat.S_IFDIR or _OPAQUE in os.listxattr(fd):
            return EMPTY
        return entry.content

    def _other_entry(
        self, fd: int | None, place: str, path: str, status: os.stat_result
    ) -> tuple[Entry | None, bytes]:
        entry, signature = super()._other_entry(fd, place, path, status)
        # A socket hides the image's entry too.
        return entry or (DELETION if _is_in_layer(path) else None), signature

    def _encoded_entries(self, folder: Folder) -> dict[str, bytes]:
        own = super()._encoded_entries(folder)
        below = {name: entry.encoded(name) for name, entry in self._listing(folder.below).items()}
        return {name: each for name, each in (below | own).items() if each != DELETION.encoded(name)}


def _is_in_layer(path: str) -> bool:
    return path.partition("/")[0] == LAYER
