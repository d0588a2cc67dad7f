"""ImageService."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from google.protobuf.empty_pb2 import Empty

from master_service.adapter.grpc.callers import Callers
from master_service.adapter.grpc.messages import missing_allowed, next_page_token, timestamp
from master_service.domain.images import Image
from master_service.domain.roles import Permission
from master_service.usecase.images import Images, require_image
from sandward.master.v1 import image_pb2 as pb
from sandward.wire import fields
from sandward.wire.serving import Context

_MAX_NAME_BYTES = 512


@dataclass(frozen=True)
class ImageServicer:
    callers: Callers
    images: Images

    async def PullImage(
        self, request: pb.PullImageRequest, context: Context
    ) -> AsyncIterator[pb.PullImageResponse]:
        caller = await self.callers.of(context, Permission.ADMINISTER)
        source = fields.label("source", request.source, _MAX_NAME_BYTES)
        login = (request.username, request.password) if request.username else None
        pulling = self.images.pull(caller, source, request.name and _name(request.name), login)
        async with contextlib.aclosing(pulling) as steps:
            async for step in steps:
                if isinstance(step, Image):
                    yield pb.PullImageResponse(image=image_message(step))
                else:
                    yield pb.PullImageResponse(done_bytes=step.done_bytes, total_bytes=step.total_bytes)

    async def GetImage(self, request: pb.GetImageRequest, context: Context) -> pb.Image:
        caller = await self.callers.of(context, Permission.READ)
        return image_message(require_image(self.images.store, caller.tenant, _name(request.name)))

    async def ListImages(self, request: pb.ListImagesRequest, context: Context) -> pb.ListImagesResponse:
        found = self.images.store.all_of((await self.callers.of(context, Permission.READ)).tenant)
        start = fields.page_number(request.page_token)
        end = start + fields.page_size(request.page_size)
        return pb.ListImagesResponse(
            images=map(image_message, found[start:end]),
            next_page_token=next_page_token(end * bool(found[end:])),
        )

    async def SaveImage(self, request: pb.SaveImageRequest, context: Context) -> pb.Image:
        caller = await self.callers.of(context, Permission.WORK)
        return image_message(
            await self.images.save(
                caller,
                fields.chat_id(request.chat_id),
                _name(request.name),
                fields.labels("labels", request.labels),
            )
        )

    async def ExportImage(
        self, request: pb.ExportImageRequest, context: Context
    ) -> AsyncIterator[pb.ExportImageResponse]:
        caller = await self.callers.of(context, Permission.ADMINISTER)
        image = require_image(self.images.store, caller.tenant, _name(request.name))
        async with contextlib.aclosing(self.images.store.export(image)) as parts:
            async for data in parts:
                yield pb.ExportImageResponse(data=data)

    async def DeleteImage(self, request: pb.DeleteImageRequest, context: Context) -> Empty:
        caller = await self.callers.of(context, Permission.ADMINISTER)
        with missing_allowed(request.allow_missing):
            await self.images.remove(caller, _name(request.name))
        return Empty()


def image_message(image: Image) -> pb.Image:
    return pb.Image(
        name=image.name,
        image_id=f"sha256:{image.id}",
        size_bytes=image.size,
        create_time=timestamp(image.create_time),
        saved=image.saved,
        labels=image.labels,
    )


def _name(name: str) -> str:
    return fields.label("name", name, _MAX_NAME_BYTES)
