"""The ArtifactBytes port. An artifact is a shelf of parts, each named by its place and its digest."""

import contextlib
import hashlib
import shutil
from collections.abc import AsyncGenerator, Callable, Iterator
from pathlib import Path
from typing import TypeVar

from master_service.adapter.volumes.history.remote import Remote, copy_files
from master_service.domain.artifacts import MAX_ARTIFACT_BYTES, Artifact
from master_service.usecase.background import Threads
from master_service.usecase.ports.files import Room
from sandward.wire.checkpoints.shelves import FolderShelf, Shelf, damaged
from sandward.wire.errors import Reason, Refusal, failure_reason, field_refusal

T = TypeVar("T")

_PART_BYTES = 2 * 2**20
_AT_ONCE, _SECONDS = 4, 3600


class StoredArtifacts:
    def __init__(self, home: Path, remote: Remote | None, room: Room) -> None:
        # Among the chats, so that a backup of those has them.
        self._folder, self._remote, self._room = home / "chats/artifacts", remote, room
        self._threads = Threads("artifacts", _AT_ONCE)

    async def write(
        self, artifact_id: str, parts: AsyncGenerator[bytes, None], *, shared: bool
    ) -> tuple[int, str]:
        draft, whole, pending, size = self._folder / f"{artifact_id}.draft", hashlib.sha256(), bytearray(), 0

        def put(last: bool) -> None:
            draft.mkdir(0o700, parents=True, exist_ok=True)
            with FolderShelf.at(draft) as shelf:
                while len(pending) >= (1 if last else _PART_BYTES):
                    self._room.require()
                    whole.update(part := bytes(pending[:_PART_BYTES]))
                    shelf.write(f"{size - len(pending):012}-{hashlib.sha256(part).hexdigest()}", part)
                    del pending[:_PART_BYTES]
                if last:
                    shelf.flush()
                    draft.rename(self._folder / artifact_id)

        async with contextlib.aclosing(parts):
            async for data in parts:
                if (size := size + len(data)) > MAX_ARTIFACT_BYTES:
                    raise field_refusal(
                        "path", f"is larger than {MAX_ARTIFACT_BYTES} bytes, which is the limit"
                    )
                pending += data
                if len(pending) >= _PART_BYTES:
                    await self._run(put, False)
        await self._run(put, True)
        if shared and self._remote:
            await self._run(self._move, artifact_id)
        return size, whole.hexdigest()

    async def read(self, artifact: Artifact) -> AsyncGenerator[bytes, None]:
        """Its folder may move to the remote store meanwhile, so each part is looked for afresh."""

        def on_shelf(work: Callable[[Shelf], T]) -> T:
            for shelf in self._shelves(artifact.id):
                with contextlib.suppress(FileNotFoundError):
                    return work(shelf)
            raise damaged(f"artifact {artifact.id} is missing, or is on another master's disk")

        def listed(shelf: Shelf) -> list[str]:
            if sum((sizes := shelf.sizes()).values()) != artifact.size:
                raise FileNotFoundError
            return sorted(sizes)

        names, whole = await self._run(on_shelf, listed) if artifact.size else [], hashlib.sha256()
        for name in names:
            whole.update(part := await self._run(on_shelf, lambda shelf, name=name: shelf.read(name)))
            intact = name.endswith(hashlib.sha256(part).hexdigest())
            if not intact or (name == names[-1] and whole.hexdigest() != artifact.sha256):
                raise damaged(f"part {name} of artifact {artifact.id} does not match its digest")
            yield part

    async def remove(self, artifact_id: str) -> None:
        if self._remote:
            self._remote.forget(f"artifacts/{artifact_id}")
        for name in (artifact_id, f"{artifact_id}.draft"):
            await self._run(shutil.rmtree, self._folder / name, True)

    async def upload(self) -> None:
        with contextlib.suppress(Refusal):  # The store is away, or it has been deleted this moment.
            for folder in self._folder.glob("*"):
                if not folder.suffix:
                    await self._run(self._move, folder.name)

    def _move(self, artifact_id: str) -> None:
        assert self._remote
        with contextlib.suppress(FileNotFoundError), FolderShelf.at(self._folder / artifact_id) as shelf:
            copy_files(shelf, self._remote.shelf(f"artifacts/{artifact_id}"), list(shelf.sizes()))
            shutil.rmtree(self._folder / artifact_id)

    def _shelves(self, artifact_id: str) -> Iterator[Shelf]:
        with contextlib.suppress(FileNotFoundError), FolderShelf.at(self._folder / artifact_id) as shelf:
            yield shelf
        if self._remote:
            yield self._remote.shelf(f"artifacts/{artifact_id}")

    async def _run(self, work: Callable[..., T], *arguments: object) -> T:
        try:
            return await self._threads.run(work, *arguments, seconds=_SECONDS)
        except OSError as error:
            problem = f"the artifact can't be stored or read: {error.strerror or error}"
            raise Refusal(failure_reason(error, Reason.FILE_UNSUITABLE), problem) from error
