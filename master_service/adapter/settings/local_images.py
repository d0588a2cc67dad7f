"""The default tenant's images, for commands that run with no master. Its methods are named as the SDK's."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from master_service.adapter.grpc.images import image_message
from master_service.adapter.settings.config import load_config
from master_service.adapter.settings.local import local_admission, local_settings
from master_service.adapter.volumes.images.store import StoredImages
from master_service.domain.identity import DEFAULT_TENANT
from master_service.domain.images import Image
from master_service.usecase.images import admit_pull, require_image
from sandward.master.v1 import image_pb2 as pb
from sandward.wire.image_sources import with_whole_path


class LocalImages:
    def __init__(self, home: Path, config_path: Path | None) -> None:
        self._admission, setup = local_admission(home, config_path), local_settings(home, config_path)[0]
        self._store = StoredImages(home, load_config(config_path).storage.min_free_bytes, setup.parent_proxy)

    def pull_image(self, source: str, *, name: str = "", progress: Callable[[int, int], object]) -> pb.Image:
        async def pull() -> Image:
            admitted = admit_pull(self._admission, DEFAULT_TENANT, with_whole_path(source), name, None)
            async with contextlib.aclosing(self._store.pull(DEFAULT_TENANT, admitted)) as steps:
                while not isinstance(step := await anext(steps), Image):
                    progress(*step)
            await self._store.collect()
            return step

        return image_message(asyncio.run(pull()))

    def list_images(self) -> list[pb.Image]:
        return list(map(image_message, self._store.all_of(DEFAULT_TENANT)))

    def export_image(self, name: str) -> Iterator[bytes]:
        parts = self._store.export(require_image(self._store, DEFAULT_TENANT, with_whole_path(name)))
        with asyncio.Runner() as runner, contextlib.suppress(StopAsyncIteration):
            while True:
                yield runner.get_loop().run_until_complete(anext(parts))

    def delete_image(self, name: str) -> None:
        image = require_image(self._store, DEFAULT_TENANT, with_whole_path(name))
        asyncio.run(self._store.remove(DEFAULT_TENANT, image.name))
