"""The client's methods for artifacts."""

import contextlib
from collections.abc import AsyncGenerator

from google.protobuf.empty_pb2 import Empty

from sandward.client.checkpoints import LONG_CALL_SECONDS
from sandward.client.connection import Connection, duration
from sandward.master.v1 import artifact_pb2 as pb


class ArtifactMethods:
    _master: Connection

    async def create_artifact(self, chat_id: str, path: str, *, request_id: str = "") -> pb.Artifact:
        """Keep a copy of a file in the chat's sandbox, which outlives the chat's files."""
        request = pb.CreateArtifactRequest(chat_id=chat_id, path=path, request_id=request_id)
        return await self._master.call("CreateArtifact", request, pb.Artifact, LONG_CALL_SECONDS)

    async def get_artifact(self, artifact_id: str) -> pb.Artifact:
        return await self._master.call(
            "GetArtifact", pb.GetArtifactRequest(artifact_id=artifact_id), pb.Artifact
        )

    async def list_artifacts(self, chat_id: str = "") -> list[pb.Artifact]:
        pages = self._master.pages(
            "ListArtifacts", pb.ListArtifactsRequest(chat_id=chat_id), pb.ListArtifactsResponse
        )
        return [artifact async for page in pages for artifact in page.artifacts]

    async def read_artifact(self, artifact_id: str) -> AsyncGenerator[bytes, None]:
        """Its bytes, a part at a time."""
        request = pb.ReadArtifactRequest(artifact_id=artifact_id)
        async with contextlib.aclosing(
            self._master.stream("ReadArtifact", request, pb.ReadArtifactResponse)
        ) as parts:
            async for part in parts:
                yield part.data

    async def delete_artifact(self, artifact_id: str, *, allow_missing: bool = False) -> None:
        request = pb.DeleteArtifactRequest(artifact_id=artifact_id, allow_missing=allow_missing)
        await self._master.call("DeleteArtifact", request, Empty)

    async def link_artifact(self, artifact_id: str, *, ttl: float | None = None) -> pb.ArtifactLink:
        """Its `path`, on a gateway, gives the file to anyone, by default for an hour."""
        request = pb.CreateArtifactLinkRequest(artifact_id=artifact_id, ttl=duration(ttl))
        return await self._master.call("CreateArtifactLink", request, pb.ArtifactLink)
