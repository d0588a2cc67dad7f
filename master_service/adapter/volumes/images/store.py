"""The ImageStore port. What pulls and unpacks is imported at first use, as most masters never do."""

import asyncio
import contextlib
import functools
import threading
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from master_service.adapter.volumes.images.folders import FOLDER, ImageFolders
from master_service.domain.identity import DEFAULT_TENANT
from master_service.domain.images import Image
from master_service.usecase.background import Threads
from master_service.usecase.images import Progress, Pull
from master_service.usecase.ports.files import CheckpointSite
from sandward.wire.errors import Reason, Refusal, failure_reason
from sandward.wire.image_sources import LocalSource
from sandward.wire.logins import login_for

if TYPE_CHECKING:
    from master_service.adapter.volumes.history.histories import Histories
    from master_service.adapter.volumes.images.manifests import Source
    from sandward.wire.checkpoints.objects import Objects
    from sandward.wire.checkpoints.records import Record

T = TypeVar("T")

_AT_ONCE, _PROGRESS_SECONDS = 4, 0.2


class StoredImages:
    def __init__(
        self, home: Path, min_free_bytes: int, parent_proxy: str | None, history: "Histories | None" = None
    ) -> None:
        self._home, self._min_free_bytes, self._parent_proxy = home, min_free_bytes, parent_proxy
        self._history = history
        self._threads, self._collecting = Threads("images", _AT_ONCE), Threads("collecting images", 1)

    def find(self, tenant: str, name: str) -> Image | None:
        return ImageFolders.of_tenant(self._home, tenant).find(name)

    def all_of(self, tenant: str) -> list[Image]:
        return ImageFolders.of_tenant(self._home, tenant).all_named()

    async def pull(self, tenant: str, pull: Pull) -> AsyncGenerator[Progress | Image, None]:
        latest, abandoned = [Progress(0, 0)], threading.Event()

        def note(done: int, total: int) -> None:
            if abandoned.is_set():
                raise InterruptedError
            latest[0] = Progress(done, total)

        pulling, told = asyncio.ensure_future(self._run(self._pull, tenant, pull, note)), latest[0]
        try:
            while not pulling.done():
                await asyncio.wait([pulling], timeout=_PROGRESS_SECONDS)
                if latest[0] != told:
                    yield (told := latest[0])
            yield pulling.result()
        finally:
            abandoned.set()
            pulling.cancel()

    async def save(self, site: CheckpointSite, tenant: str, name: str, labels: Mapping[str, str]) -> Image:
        from master_service.adapter.volumes.images.adding import Adder
        from master_service.adapter.volumes.images.archives import layer_archive

        def save(objects: "Objects", record: "Record") -> Image:
            with (folders := ImageFolders.of_tenant(self._home, tenant)).in_use():
                layer = layer_archive(objects, record)
                return Adder(folders, self._min_free_bytes).save(record.image, layer, name, labels)

        assert self._history
        return await self._history.with_all_stored(site, save)

    async def export(self, image: Image) -> AsyncGenerator[bytes, None]:
        from master_service.adapter.volumes.images.archives import layout_archive

        def parts() -> Iterator[bytes]:
            with (folders := ImageFolders.of_key(self._home, image.key)).in_use():
                yield from filter(None, layout_archive(folders, image))

        next_part = functools.partial(next, parts(), b"")
        while part := await self._run(next_part):
            yield part

    async def remove(self, tenant: str, name: str) -> bool:
        try:
            ImageFolders.of_tenant(self._home, tenant).name_file(name).unlink()
        except FileNotFoundError:
            return False
        await self.collect()
        return True

    async def collect(self) -> None:
        if any((self._home / FOLDER).glob("*")):
            from master_service.adapter.volumes.images.collecting import collect

            await self._collecting.run(collect, self._home, time.time())

    def _pull(self, tenant: str, pull: Pull, note: Callable[[int, int], None]) -> Image:
        from master_service.adapter.volumes.images.adding import Adder
        from master_service.adapter.volumes.images.local import LocalImage
        from master_service.adapter.volumes.images.registry import Registry

        with (
            (folders := ImageFolders.of_tenant(self._home, tenant)).in_use(),
            contextlib.ExitStack() as stack,
        ):
            source: Source
            if isinstance(pull.source, LocalSource):
                source = LocalImage(pull.source, stack)
            else:  # The master's own logins are its operator's, whose tenant the default one is.
                login = pull.login or (login_for(pull.source.host) if tenant == DEFAULT_TENANT else None)
                source = Registry(pull.source, login, self._parent_proxy)
            adder = Adder(folders, self._min_free_bytes, note)
            return adder.pull(source, pull.name, with_own_names=pull.with_own_names)

    async def _run(self, work: Callable[..., T], *arguments: object) -> T:
        try:
            return await self._threads.run(work, *arguments)
        except OSError as error:
            problem = f"the image can't be read or stored: {error.strerror or error}"
            raise Refusal(failure_reason(error, Reason.IMAGE_UNSUITABLE), problem) from error
