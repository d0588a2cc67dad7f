"""What forks are made from: one checkpoint, with its packs and its files, which all its forks share.

Each fork's folder holds a hard link to its seed's pin, so the pin's count of links tells whether it is used.
"""

import asyncio
import collections
import contextlib
import dataclasses
import os
import time
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path

from master_service.adapter.host.state_folder import write_private
from master_service.adapter.host.trees import copy_tree, flush_file_system, give_tree, remove_tree
from master_service.adapter.volumes.folders import ChatStorage, make_upper
from master_service.adapter.volumes.history.remote import copy_files
from master_service.adapter.volumes.trash import Trash
from sandward.wire.checkpoints.layers import layer_of
from sandward.wire.checkpoints.objects import EMPTY
from sandward.wire.checkpoints.records import FOUND, Record
from sandward.wire.checkpoints.restoring import DELETION, Restoration
from sandward.wire.checkpoints.shelves import FolderShelf, Shelf
from sandward.wire.checkpoints.store import Store
from sandward.wire.checkpoints.trees import LAYER, ROOTS, Difference, mark_needed
from sandward.wire.errors import Reason, Refusal

# Among the chats, so that a backup of those is whole.
_FOLDER, _PIN = "chats/seeds", "pin"


def seed_of(home: Path, name: str) -> ChatStorage:
    """It has the layout of a chat's folder."""
    return ChatStorage(home / _FOLDER / name)


class Seeds:
    def __init__(self, home: Path, trash: Trash) -> None:
        self._home, self._trash = home, trash
        self._reserved: collections.Counter[str] = collections.Counter()
        self._making: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def reserved(self, name: str, make: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
        self._reserved[name] += 1
        try:
            async with self._making.setdefault(name, asyncio.Lock()):
                if not (seed_of(self._home, name).folder / _PIN).exists():
                    await make()
            yield
        finally:
            self._reserved -= collections.Counter([name])

    def make(self, name: str, source: Shelf, store: Store, record: Record, owner: int | None) -> None:
        """Blocks. With no `owner` it is for a pod, and has only the packs."""
        seed, needed = seed_of(self._home, name), set[bytes]()
        remove_tree(seed.folder)
        seed.make()
        for tree in (record.tree, record.base):
            mark_needed(store.objects, tree, needed, set())
        with FolderShelf.at(seed.checkpoints) as shelf:
            share_files(source, shelf, sorted(store.objects.packs_of(needed)))
            first = Record(1, time.time(), FOUND, record.tree, summary="fork", omitted=record.omitted)
            first = dataclasses.replace(first, image=record.image, base=record.base)
            shelf.write(first.file_name, first.encoded())
        if owner is not None:
            write_files(seed, record)
            if os.geteuid() == 0:
                for folder in filter(Path.exists, (seed.home, seed.workspace, seed.roots)):
                    give_tree(folder, owner, owner)
            flush_file_system(seed.folder)
        write_private(seed.folder / _PIN, name)

    def grow(self, name: str, storage: ChatStorage) -> None:
        """Blocks. Makes a fork's folder, in which the workspace is an empty layer over the seed's."""
        seed = self.require(name)
        with drafted(storage) as draft:
            draft.seed_pin.hardlink_to(seed.folder / _PIN)
            draft.checkpoints.mkdir(0o700)
            with FolderShelf.at(seed.checkpoints) as source, FolderShelf.at(draft.checkpoints) as target:
                share_files(source, target, list(source.sizes()))
            status = seed.workspace.stat()
            make_upper(draft.forked, str(seed.workspace), status.st_uid, status.st_gid)
            os.utime(draft.forked, ns=(status.st_atime_ns, status.st_mtime_ns))
            if any(seed.home.iterdir()):
                copy_tree(seed.home, draft.home)
            else:
                make_upper(draft.home, str(seed.home), status.st_uid, status.st_gid)
            if seed.roots.exists():
                copy_tree(seed.roots, draft.roots)
            if os.geteuid() == 0:
                os.chown(draft.checkpoints, status.st_uid, status.st_gid)

    def require(self, name: str) -> ChatStorage:
        if not ((seed := seed_of(self._home, name)).folder / _PIN).exists():
            raise Refusal(
                Reason.LAUNCH_FAILED, "its fork was cut short; remove it and its files, and fork again"
            )
        return seed

    def discard_unused(self) -> bool:
        unused = [
            folder
            for folder in (self._home / _FOLDER).glob("*")
            if folder.name not in self._reserved
            and not ((folder / _PIN).exists() and (folder / _PIN).stat().st_nlink > 1)
        ]
        for folder in unused:
            self._trash.take(folder, "seed")
        return bool(unused)


@contextlib.contextmanager
def drafted(storage: ChatStorage) -> Iterator[ChatStorage]:
    """A chat's folder that appears whole. What a crash leaves of one goes at the next try."""
    draft = dataclasses.replace(storage, folder=storage.folder.with_suffix(".draft"))
    if draft.folder.exists():
        remove_tree(draft.folder)
    draft.folder.mkdir(0o700, parents=True)
    try:
        yield draft
        draft.folder.rename(storage.folder)
    except BaseException:
        remove_tree(draft.folder)
        raise


def share_files(source: Shelf, target: FolderShelf, names: list[str]) -> None:
    """As hard links where it can, since such a file never changes."""
    if not isinstance(source, FolderShelf):
        return copy_files(source, target, names)
    for name in names:
        os.link(name, name, src_dir_fd=source.fd, dst_dir_fd=target.fd, follow_symlinks=False)
    return None


def write_files(storage: ChatStorage, record: Record) -> None:
    """From its own store, into folders that are empty, and that no workload has yet."""
    with FolderShelf.at(storage.checkpoints) as shelf:
        places = {name: str(storage.folder / name) for name in ROOTS}
        for place in places.values():
            os.rmdir(place)
        restorations = [Restoration(objects := Store(shelf).objects, places, (EMPTY, record.tree))]
        if record.image:
            storage.roots.mkdir()
            layer = Restoration(objects, {LAYER: str(storage.roots / record.image)}, (EMPTY, EMPTY))
            layer.steps = [Difference(path, None, new or DELETION) for path, new in layer_of(objects, record)]
            restorations.append(layer)
        for restoration in restorations:
            for problem in restoration.run():
                raise Refusal(restoration.reason, f"the checkpoint's files can't be written: {problem}")
    storage.make()
