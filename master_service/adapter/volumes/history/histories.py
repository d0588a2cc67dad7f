"""The History port. An agent writes its chat's store; the master reads it, wherever it is, and copies it."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import TypeVar

from master_service.adapter.agents.link import GrpcAgentLink
from master_service.adapter.host.state_folder import write_private
from master_service.adapter.host.trees import flush_file_system
from master_service.adapter.volumes.folders import ChatStorage
from master_service.adapter.volumes.history.changes import changes_page
from master_service.adapter.volumes.history.pods import PodShelf
from master_service.adapter.volumes.history.remote import Bucket, Remote, mirror
from master_service.adapter.volumes.history.seeds import Seeds, drafted, write_files
from master_service.adapter.volumes.trash import Trash
from master_service.domain.changes import Change
from master_service.domain.sandbox import Placement
from master_service.usecase.background import Threads
from master_service.usecase.ports.files import Checkpoint, CheckpointSite
from sandward.agent.v1 import control_pb2 as pb
from sandward.wire.boot import FILLED
from sandward.wire.checkpoints.objects import Objects
from sandward.wire.checkpoints.records import RECORD, Record
from sandward.wire.checkpoints.shelves import FolderShelf, Shelf, damaged
from sandward.wire.checkpoints.store import Store
from sandward.wire.checkpoints.trees import mark_needed
from sandward.wire.errors import Reason, Refusal, failure_reason

T = TypeVar("T")

_AT_ONCE, _SECONDS = 4, 3600
# Its agent may be rewriting packs meanwhile.
_TRIES = 3


class Histories:
    def __init__(self, home: Path, agents: GrpcAgentLink, bucket: "Bucket | None", trash: Trash) -> None:
        self._home, self._agents, self._trash = home, agents, trash
        self.remote = Remote(bucket, home) if bucket else None
        self.seeds = Seeds(home, trash)
        self._threads = Threads("checkpoints", _AT_ONCE)
        self._loop = asyncio.get_running_loop()
        # By chat: the names in its store when that was last uploaded, hashed.
        self._uploaded: dict[str, int] = {}

    async def take(
        self, site: CheckpointSite, name: str = "", request_id: str = "", *, if_changed: bool = False
    ) -> Record:
        request = pb.TakeCheckpointRequest(name=name, request_id=request_id, only_if_changed=if_changed)
        return await self._take(site, request)

    async def undo(
        self, site: CheckpointSite, to: str, request_id: str, key_name: str, lease_id: str
    ) -> tuple[Record, Record]:
        assert site.agent
        request = pb.RestoreCheckpointRequest(
            checkpoint=to, request_id=request_id, key_name=key_name, lease_id=lease_id
        )
        answer = await self._agents.ask(*site.agent, "RestoreCheckpoint", request)
        if site.in_pod:
            await self.upload(site)
        return Record.decoded(answer.before), Record.decoded(answer.after)

    async def all_of(self, site: CheckpointSite) -> list[Checkpoint]:
        store = await self._reading(site, Store)
        return [Checkpoint(each, each.id in store.held) for each in store.records.values()]

    async def diff(
        self, site: CheckpointSite, checkpoint: str, base: str, *, skip: int, size: int, diffs: bool
    ) -> tuple[list[Change], bool]:
        return await self._reading(
            site, lambda shelf: changes_page(Store(shelf), checkpoint, base, skip, size, diffs)
        )

    async def delete(self, site: CheckpointSite, checkpoint: str, *, even_if_held: bool) -> None:
        def delete(shelf: Shelf) -> None:
            assert isinstance(shelf, FolderShelf)
            (store := Store(shelf)).delete(checkpoint, even_if_held=even_if_held)
            with contextlib.suppress(Refusal):  # Its space comes back with a later one's.
                store.collect((), waste=0, flush=shelf.flush)

        storage = self._chat(site.storage_id)
        if site.in_pod and not site.agent:
            raise Refusal(
                Reason.WRONG_STATE, "a pod's checkpoint is deleted from inside; start the chat's sandbox"
            )
        if self.remote and not (site.agent or storage.folder.exists()):
            await self._run(self._download, storage)
        before = await self._reading(site, lambda shelf: shelf.sizes()) if self.remote else {}
        if site.agent:
            request = pb.DropCheckpointRequest(checkpoint=checkpoint, even_if_held=even_if_held)
            await self._agents.ask(*site.agent, "DropCheckpoint", request)
        else:
            storage.make()
            await self._reading(site, delete)
        if self.remote:
            # A mirror keeps the newest, which it can't tell from one that the source has yet to get.
            remote = self._remote_shelf(site.storage_id)
            left = await self._reading(site, lambda shelf: shelf.sizes())
            with contextlib.suppress(Refusal):
                for name in (each for each in before.keys() - left.keys() if each.endswith(RECORD)):
                    await self._run(remote.remove, name)

    @contextlib.asynccontextmanager
    async def seed(self, site: CheckpointSite, checkpoint: str, owner: int | None) -> AsyncIterator[str]:
        record = await self._reading(site, lambda shelf: Store(shelf).find(checkpoint))
        name = f"{site.storage_id}-{record.tree.digest.hex()[:24]}-{owner}"
        make = functools.partial(
            self._reading, site, lambda shelf: self.seeds.make(name, shelf, Store(shelf), record, owner)
        )
        async with self.seeds.reserved(name, make):
            yield name

    async def with_all_stored(self, site: CheckpointSite, work: Callable[[Objects, Record], T]) -> T:
        """On a thread, with a checkpoint of the files as they are."""
        record = await self._take(
            site, pb.TakeCheckpointRequest(only_if_changed=True, whatever_the_size=True)
        )
        return await self._reading(site, lambda shelf: work(Store(shelf).objects, record))

    async def bring_in(self, placement: Placement) -> None:
        """Makes the folder of a chat that has none on this disk, from the remote store or its seed."""
        storage = self._chat(placement.storage_id)
        if self.remote and not placement.is_new:
            await self._run(self._download, storage)
        if placement.plan.seed and not storage.folder.exists():
            await self._run(self.seeds.grow, placement.plan.seed, storage)

    async def fill_pod(self, placement: Placement, address: str, *, from_remote: bool) -> None:
        site = CheckpointSite(placement.storage_id, True, agent := (placement.id, address))

        def copy_in(shelf: Shelf) -> bool:
            if FILLED in shelf.sizes():
                return False
            if from_remote and mirror(self._remote_shelf(site.storage_id), shelf):
                return True
            if placement.plan.seed:
                with FolderShelf.at(self.seeds.require(placement.plan.seed).checkpoints) as seed:
                    mirror(seed, shelf)
            return bool(placement.plan.seed)

        if await self._reading(site, copy_in):
            await self._agents.ask(*agent, "FillFromStore", pb.FillFromStoreRequest())
            await self.upload(site)

    async def save(self, site: CheckpointSite, *, last: bool) -> None:
        request = pb.TakeCheckpointRequest(only_if_changed=True, whatever_the_size=site.in_pod, last=last)
        record = await self._take(site, request)
        if last and not (site.in_pod or record.omitted):
            write_private(self._chat(site.storage_id).final_mark, record.id)

    async def upload(self, site: CheckpointSite) -> None:
        def upload(shelf: Shelf) -> None:
            names = _hashed(shelf)
            if not isinstance(shelf, FolderShelf | PodShelf) or self._uploaded.get(site.storage_id) == names:
                return
            mirror(shelf, self._remote_shelf(site.storage_id))
            self._uploaded[site.storage_id] = names

        if self.remote:
            await self._reading(site, upload)

    async def not_uploaded(self) -> list[str]:
        def is_behind(folder: Path) -> bool:
            with contextlib.suppress(OSError), FolderShelf.at(folder) as shelf:
                return _hashed(shelf) != self._uploaded.get(folder.parent.name, hash(frozenset()))
            return False

        stores = (self._home / "chats").glob("*/checkpoints")
        return await self._run(
            lambda: [each.parent.name for each in stores if not each.parent.suffix and is_behind(each)]
        )

    async def offloadable(self) -> set[str]:
        return await self._run(lambda: {each.parent.name for each in (self._home / "chats").glob("*/final")})

    async def offload(self, storage_id: str) -> None:
        def is_whole_there(storage: ChatStorage) -> bool:
            # A root's layer holds its image, which is on this disk alone.
            if not storage.final_mark.exists() or any(storage.layers.glob("*/*")) or storage.roots.exists():
                return False
            with FolderShelf.at(storage.checkpoints) as shelf:
                mirror(shelf, remote := self._remote_shelf(storage_id))
            newest = (store := Store(remote)).require_newest()
            if not (newest and newest.id == storage.final_mark.read_text().strip()):
                storage.final_mark.unlink()
                return False
            mark_needed(store.objects, newest.tree, needed := set[bytes](), set())
            store.objects.verify(needed)
            return True

        if await self._run(is_whole_there, storage := self._chat(storage_id)):
            self._trash.take(storage.folder, storage_id)
            self._uploaded.pop(storage_id, None)

    async def _take(self, site: CheckpointSite, request: pb.TakeCheckpointRequest) -> Record:
        assert site.agent
        record = Record.decoded((await self._agents.ask(*site.agent, "TakeCheckpoint", request)).record)
        if site.in_pod:
            await self.upload(site)
        return record

    def _download(self, storage: ChatStorage) -> None:
        """If the remote store has nothing of the chat, it makes no folder."""
        if not (remote := self._remote_shelf(storage.folder.name)).sizes():
            return
        with drafted(storage) as draft:
            draft.make()
            with FolderShelf.at(draft.checkpoints) as shelf:
                mirror(remote, shelf)
                newest = Store(shelf).require_newest()
            # Only a lost disk leaves a caller's folder as the newest, and the caller still has that.
            if newest and not newest.folder:
                write_files(draft, newest)
                write_private(draft.final_mark, newest.id)
            flush_file_system(draft.folder)

    async def _reading(self, site: CheckpointSite, work: Callable[[Shelf], T]) -> T:
        def read() -> T:
            for _ in range(_TRIES):
                try:
                    with self._shelf(site) as shelf:
                        return work(shelf)
                except FileNotFoundError as error:
                    missing = error.filename or error
            raise damaged(f"{missing} is missing")

        return await self._run(read)

    async def _run(self, work: Callable[..., T], *arguments: object) -> T:
        try:
            return await self._threads.run(work, *arguments, seconds=_SECONDS)
        except OSError as error:
            problem = f"the chat's checkpoints can't be used: {error.strerror or error}"
            raise Refusal(failure_reason(error, Reason.FILE_UNSUITABLE), problem) from error

    @contextlib.contextmanager
    def _shelf(self, site: CheckpointSite) -> Iterator[Shelf]:
        storage = self._chat(site.storage_id)
        if site.in_pod and site.agent:
            yield PodShelf(self._agents, self._loop, site.agent)
        elif storage.checkpoints.exists():
            with FolderShelf.at(storage.checkpoints) as shelf:
                yield shelf
        elif self.remote and not storage.folder.exists():
            yield self._remote_shelf(site.storage_id)
        elif site.in_pod:
            raise Refusal(
                Reason.WRONG_STATE, "a pod's checkpoints are on its volume; start the chat's sandbox"
            )
        else:
            yield _NoFiles()

    def _remote_shelf(self, storage_id: str) -> Shelf:
        assert self.remote
        return self.remote.shelf(f"chats/{storage_id}")

    def _chat(self, storage_id: str) -> ChatStorage:
        return ChatStorage.of(self._home, storage_id)


class _NoFiles:
    """The shelf of a chat that no agent with checkpoints has served."""

    def sizes(self) -> dict[str, int]:
        return {}

    def read(self, name: str, offset: int = 0, length: int = 0) -> bytes:
        raise FileNotFoundError(name)

    def write(self, name: str, data: bytes) -> None:
        raise PermissionError(name)

    def remove(self, name: str) -> None:
        """There is none."""


def _hashed(shelf: Shelf) -> int:
    return hash(frozenset(shelf.sizes()))
