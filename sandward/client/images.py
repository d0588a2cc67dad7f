"""The client's methods for images."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Mapping

from google.protobuf.empty_pb2 import Empty

from sandward.client.checkpoints import LONG_CALL_SECONDS
from sandward.client.connection import Connection
from sandward.client.errors import UnavailableError, error_of
from sandward.master.v1 import image_pb2 as pb
from sandward.wire.errors import Refusal
from sandward.wire.image_sources import local_source_in, reference_in, with_whole_path
from sandward.wire.logins import login_for


class ImageMethods:
    _master: Connection

    async def pull_image(
        self,
        source: str,
        *,
        name: str = "",
        login: tuple[str, str] | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> pb.Image:
        """`login` is a user's name and password, by default from this user's Docker credential file.

        `progress` is told the bytes that have come, and that are wanted.
        """
        if not (login or local_source_in(source)) and (reference := reference_in(source)):
            try:
                login = login_for(reference.host)
            except Refusal as refusal:
                raise error_of(refusal) from None
        username, password = login or ("", "")
        request = pb.PullImageRequest(
            source=with_whole_path(source), name=name, username=username, password=password
        )
        async with contextlib.aclosing(
            self._master.stream("PullImage", request, pb.PullImageResponse)
        ) as steps:
            async for step in steps:
                if step.HasField("image"):
                    return step.image
                if progress:
                    progress(step.done_bytes, step.total_bytes)
        raise UnavailableError("the pull was cut short; another goes on from there")

    async def get_image(self, name: str) -> pb.Image:
        return await self._master.call("GetImage", pb.GetImageRequest(name=with_whole_path(name)), pb.Image)

    async def list_images(self) -> list[pb.Image]:
        pages = self._master.pages("ListImages", pb.ListImagesRequest(), pb.ListImagesResponse)
        return [image async for page in pages for image in page.images]

    async def save_image(
        self, chat_id: str, name: str, *, labels: Mapping[str, str] | None = None
    ) -> pb.Image:
        """Make an image of the chat's writable root."""
        request = pb.SaveImageRequest(chat_id=chat_id, name=name, labels=labels)
        return await self._master.call("SaveImage", request, pb.Image, LONG_CALL_SECONDS)

    async def export_image(self, name: str) -> AsyncGenerator[bytes, None]:
        """A tar archive of an OCI layout, a part at a time."""
        request = pb.ExportImageRequest(name=with_whole_path(name))
        async with contextlib.aclosing(
            self._master.stream("ExportImage", request, pb.ExportImageResponse)
        ) as parts:
            async for part in parts:
                yield part.data

    async def delete_image(self, name: str, *, allow_missing: bool = False) -> None:
        request = pb.DeleteImageRequest(name=with_whole_path(name), allow_missing=allow_missing)
        await self._master.call("DeleteImage", request, Empty)
