"""WorkspaceService."""

from dataclasses import dataclass

from google.protobuf.empty_pb2 import Empty

from master_service.adapter.grpc.messages import missing_allowed, timestamp
from master_service.usecase.authentication import Authenticator
from master_service.usecase.workspaces import Workspaces
from sandward.master.v1 import workspace_pb2 as pb
from sandward.wire import fields
from sandward.wire.serving import Context, bearer_token

# Each is measured.
_MAX_PAGE_SIZE = 100


@dataclass(frozen=True)
class WorkspaceServicer:
    keys: Authenticator
    workspaces: Workspaces

    async def ListWorkspaces(
        self, request: pb.ListWorkspacesRequest, context: Context
    ) -> pb.ListWorkspacesResponse:
        caller = await self.keys.authenticate(bearer_token(context))
        size, after = (
            min(fields.page_size(request.page_size), _MAX_PAGE_SIZE),
            fields.page_position(request.page_token),
        )
        found = await self.workspaces.chats.page(caller.tenant, after=after, size=size + 1)
        return pb.ListWorkspacesResponse(
            workspaces=[
                pb.Workspace(
                    chat_id=kept.chat_id,
                    size_bytes=size_bytes,
                    idle_time=timestamp(kept.idle_since),
                    expire_time=timestamp(self.workspaces.expire_time(kept)),
                )
                for kept, size_bytes in zip(found, await self.workspaces.sizes(found[:size]), strict=False)
            ],
            next_page_token=fields.page_token(found[size - 1].storage_id) if len(found) > size else "",
        )

    async def DeleteWorkspace(self, request: pb.DeleteWorkspaceRequest, context: Context) -> Empty:
        caller = await self.keys.authenticate(bearer_token(context))
        with missing_allowed(request.allow_missing):
            await self.workspaces.delete(caller, fields.chat_id(request.chat_id))
        return Empty()
