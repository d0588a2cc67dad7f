"""The client's methods for the files that chats keep, and for their staged changes."""

from google.protobuf.empty_pb2 import Empty

from sandward.client.connection import Connection
from sandward.master.v1 import workspace_pb2 as pb
from sandward.master.v1.approval_pb2 import Ticket
from sandward.master.v1.change_pb2 import Change


class WorkspaceMethods:
    _master: Connection

    async def list_workspaces(self) -> list[pb.Workspace]:
        request = pb.ListWorkspacesRequest()
        pages = self._master.pages("ListWorkspaces", request, pb.ListWorkspacesResponse)
        return [workspace async for page in pages for workspace in page.workspaces]

    async def delete_workspace(self, chat_id: str, *, allow_missing: bool = False) -> None:
        """Remove the files that are kept for a chat with no live sandbox. A caller's own folder stays."""
        request = pb.DeleteWorkspaceRequest(chat_id=chat_id, allow_missing=allow_missing)
        await self._master.call("DeleteWorkspace", request, Empty)

    async def list_changes(self, chat_id: str, *paths: str, omit_diffs: bool = False) -> list[Change]:
        request = pb.ListChangesRequest(chat_id=chat_id, paths=paths, omit_diffs=omit_diffs)
        pages = self._master.pages("ListChanges", request, pb.ListChangesResponse)
        return [change async for page in pages for change in page.changes]

    async def apply_changes(self, chat_id: str, *paths: str) -> Ticket:
        """Open a ticket for them. They are applied when it is approved."""
        request = pb.ApplyChangesRequest(chat_id=chat_id, paths=paths)
        return await self._master.call("ApplyChanges", request, Ticket)

    async def discard_changes(self, chat_id: str, *paths: str) -> None:
        request = pb.DiscardChangesRequest(chat_id=chat_id, paths=paths)
        await self._master.call("DiscardChanges", request, Empty)
