"""ArtifactService."""

import contextlib
import posixpath
from collections.abc import AsyncIterator
from dataclasses import dataclass
from urllib.parse import quote

from google.protobuf.empty_pb2 import Empty

from master_service.adapter.grpc.callers import Callers
from master_service.adapter.grpc.messages import missing_allowed, next_page_token, timestamp
from master_service.domain.artifacts import Artifact
from master_service.domain.roles import Permission
from master_service.usecase.artifacts import Artifacts
from sandward.master.v1 import artifact_pb2 as pb
from sandward.wire import fields
from sandward.wire.serving import Context

# Each may have a path of 4 KiB.
_MAX_PAGE_SIZE = 500


@dataclass(frozen=True)
class ArtifactServicer:
    callers: Callers
    artifacts: Artifacts

    async def CreateArtifact(self, request: pb.CreateArtifactRequest, context: Context) -> pb.Artifact:
        caller, chat_id = await self.callers.of(context, Permission.WORK), fields.chat_id(request.chat_id)
        path, request_id = fields.path("path", request.path), fields.request_id(request.request_id)
        return _message(await self.artifacts.create(caller, chat_id, path, request_id))

    async def GetArtifact(self, request: pb.GetArtifactRequest, context: Context) -> pb.Artifact:
        caller = await self.callers.of(context, Permission.READ)
        return _message(await self.artifacts.get(caller.tenant, _id(request.artifact_id)))

    async def ListArtifacts(
        self, request: pb.ListArtifactsRequest, context: Context
    ) -> pb.ListArtifactsResponse:
        found, position = await self.artifacts.store.page(
            (await self.callers.of(context, Permission.READ)).tenant,
            request.chat_id and fields.chat_id(request.chat_id),
            after=fields.page_number(request.page_token),
            size=min(fields.page_size(request.page_size), _MAX_PAGE_SIZE),
        )
        return pb.ListArtifactsResponse(
            artifacts=map(_message, found), next_page_token=next_page_token(position)
        )

    async def ReadArtifact(
        self, request: pb.ReadArtifactRequest, context: Context
    ) -> AsyncIterator[pb.ReadArtifactResponse]:
        caller = await self.callers.of(context, Permission.READ)
        artifact = await self.artifacts.get(caller.tenant, _id(request.artifact_id))
        async with contextlib.aclosing(self.artifacts.parts.volumes.artifacts.read(artifact)) as parts:
            async for data in parts:
                yield pb.ReadArtifactResponse(data=data)

    async def DeleteArtifact(self, request: pb.DeleteArtifactRequest, context: Context) -> Empty:
        caller = await self.callers.of(context, Permission.WORK)
        with missing_allowed(request.allow_missing):
            await self.artifacts.delete(caller, _id(request.artifact_id))
        return Empty()

    async def CreateArtifactLink(
        self, request: pb.CreateArtifactLinkRequest, context: Context
    ) -> pb.ArtifactLink:
        caller = await self.callers.of(context, Permission.STEER_WORK)
        ttl = fields.seconds("ttl", request.ttl)
        artifact, token, expiry = await self.artifacts.link(caller, _id(request.artifact_id), ttl)
        name = quote(posixpath.basename(artifact.path), safe="")
        return pb.ArtifactLink(path=f"/api/v1/links/{token}/{name}", expire_time=timestamp(expiry))

    async def ReadArtifactLink(
        self, request: pb.ReadArtifactLinkRequest, context: Context
    ) -> AsyncIterator[pb.ReadArtifactLinkResponse]:
        artifact = await self.artifacts.linked(request.link_token)
        async with contextlib.aclosing(self.artifacts.parts.volumes.artifacts.read(artifact)) as parts:
            async for data in parts:
                yield pb.ReadArtifactLinkResponse(data=data)


def _id(artifact_id: str) -> str:
    return fields.label("artifact_id", artifact_id, fields.MAX_REQUEST_ID_BYTES)


def _message(artifact: Artifact) -> pb.Artifact:
    return pb.Artifact(
        artifact_id=artifact.id,
        chat_id=artifact.chat_id,
        path=artifact.path,
        size_bytes=artifact.size,
        sha256=artifact.sha256,
        create_time=timestamp(artifact.create_time),
    )
