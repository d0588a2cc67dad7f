"""The client's methods for the files that chats keep, and for their staged changes."""

import contextlib
import os
from collections.abc import AsyncGenerator, Sequence
from typing import TypeVar

from google.protobuf.empty_pb2 import Empty

from sandward.client.connection import Connection
from sandward.master.v1 import workspace_pb2 as pb
from sandward.master.v1.approval_pb2 import Ticket
from sandward.master.v1.change_pb2 import Change

R = TypeVar(
    "R", pb.ListChangesRequest, pb.ExportPatchRequest, pb.ApplyChangesRequest, pb.DiscardChangesRequest
)

_PAGE_SIZE = 1000


class ChangeList(list[Change]):
    """With `review: git`, it also says what was left out."""

    ignored_files = 0
    # The sandbox has made or moved a branch, a tag or a stash.
    refs_changed = False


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

    async def list_changes(
        self,
        chat_id: str,
        *paths: str,
        omit_diffs: bool = False,
        exclude: Sequence[str] = (),
        include_ignored: bool = False,
        with_fingerprints: bool = False,
    ) -> ChangeList:
        request = pb.ListChangesRequest(
            chat_id=chat_id,
            omit_diffs=omit_diffs,
            include_ignored=include_ignored,
            page_size=_PAGE_SIZE,
            with_fingerprints=with_fingerprints,
        )
        found = ChangeList()
        async for page in self._master.pages(
            "ListChanges", _naming(request, paths, exclude), pb.ListChangesResponse
        ):
            found.extend(page.changes)
            found.ignored_files += page.ignored_files
            found.refs_changed |= page.refs_changed
        return found

    async def export_patch(
        self, chat_id: str, *paths: str, exclude: Sequence[str] = (), include_ignored: bool = False
    ) -> AsyncGenerator[bytes, None]:
        """What `git apply` takes, a part at a time."""
        request = _naming(
            pb.ExportPatchRequest(chat_id=chat_id, include_ignored=include_ignored), paths, exclude
        )
        async with contextlib.aclosing(
            self._master.stream("ExportPatch", request, pb.ExportPatchResponse)
        ) as parts:
            async for part in parts:
                yield part.data

    async def apply_changes(
        self,
        chat_id: str,
        *paths: str,
        exclude: Sequence[str] = (),
        include_ignored: bool = False,
        merge: bool = False,
        branch: str = "",
        requester: str = "",
        shown_fingerprints: Sequence[str] = (),
    ) -> Ticket:
        """Open a ticket for them. They are applied when it is approved; with `branch`, as commits."""
        request = pb.ApplyChangesRequest(
            chat_id=chat_id,
            include_ignored=include_ignored,
            merge=merge,
            branch=branch,
            requester=requester,
            shown_fingerprints=shown_fingerprints,
        )
        return await self._master.call("ApplyChanges", _naming(request, paths, exclude), Ticket)

    async def discard_changes(
        self, chat_id: str, *paths: str, exclude: Sequence[str] = (), keep_running: bool = False
    ) -> None:
        """With `keep_running`, it raises where it would otherwise restart the sandbox."""
        request = pb.DiscardChangesRequest(chat_id=chat_id, keep_running=keep_running)
        await self._master.call("DiscardChanges", _naming(request, paths, exclude), Empty)


def _naming(request: R, paths: Sequence[str], exclude: Sequence[str]) -> R:
    """A byte that isn't UTF-8 is named as a listing shows it."""
    request.paths.extend(os.fsencode(each).decode(errors="backslashreplace") for each in paths)
    request.exclude.extend([exclude] if isinstance(exclude, str) else exclude)
    return request
