"""WorkspaceService."""

import contextlib
import functools
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace

from google.protobuf.empty_pb2 import Empty

from master_service.adapter.grpc.approvals import ticket_message
from master_service.adapter.grpc.callers import Callers
from master_service.adapter.grpc.change_messages import change_message, held_changes
from master_service.adapter.grpc.messages import missing_allowed, timestamp
from master_service.domain.changes import Selection, checked_paths, checked_patterns
from master_service.domain.roles import Permission
from master_service.usecase.changes import Changes
from master_service.usecase.workspaces import Workspaces
from sandward.master.v1 import workspace_pb2 as pb
from sandward.master.v1.approval_pb2 import Ticket
from sandward.wire import fields
from sandward.wire.errors import field_refusal
from sandward.wire.serving import Context

# Each is measured.
_MAX_PAGE_SIZE = 100
_MAX_BRANCH_BYTES = 200


@dataclass(frozen=True)
class WorkspaceServicer:
    callers: Callers
    workspaces: Workspaces
    changes: Changes

    async def ListWorkspaces(
        self, request: pb.ListWorkspacesRequest, context: Context
    ) -> pb.ListWorkspacesResponse:
        caller = await self.callers.of(context, Permission.READ)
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
        caller = await self.callers.of(context, Permission.WORK)
        with missing_allowed(request.allow_missing):
            await self.workspaces.delete(caller, fields.chat_id(request.chat_id))
        return Empty()

    async def ListChanges(self, request: pb.ListChangesRequest, context: Context) -> pb.ListChangesResponse:
        page = await self.changes.page(
            await self.callers.of(context, Permission.READ),
            fields.chat_id(request.chat_id),
            _selection(request.paths, request.exclude, request.include_ignored),
            after=fields.page_position(request.page_token),
            size=fields.page_size(request.page_size),
            diffs=not request.omit_diffs,
            hashed=request.with_fingerprints,
        )
        return pb.ListChangesResponse(
            changes=[change_message(each, fingerprint=request.with_fingerprints) for each in page.changes],
            next_page_token=fields.page_token(page.changes[-1].path) if page.more else "",
            ignored_files=page.ignored_files,
            refs_changed=page.refs_changed,
        )

    async def ExportPatch(
        self, request: pb.ExportPatchRequest, context: Context
    ) -> AsyncIterator[pb.ExportPatchResponse]:
        caller = await self.callers.of(context, Permission.READ)
        selection = _selection(request.paths, request.exclude, request.include_ignored)
        async with contextlib.aclosing(
            self.changes.patch(caller, fields.chat_id(request.chat_id), selection)
        ) as parts:
            async for part in parts:
                yield pb.ExportPatchResponse(data=part)

    async def ApplyChanges(self, request: pb.ApplyChangesRequest, context: Context) -> Ticket:
        caller = await self.callers.of(context, Permission.STEER_WORK)
        selection = replace(
            _selection(request.paths, request.exclude, request.include_ignored), merge=request.merge
        )
        if branch := fields.label("branch", request.branch, _MAX_BRANCH_BYTES, required=False):
            if selection != Selection() or request.shown_fingerprints:
                raise field_refusal("branch", "takes whole commits, so no path or other choice goes with it")
            selection = Selection(branch=branch)
        describe = functools.partial(held_changes, selection)
        return ticket_message(
            await self.changes.propose(
                caller,
                fields.chat_id(request.chat_id),
                selection,
                describe,
                fields.requester(request.requester),
                frozenset(request.shown_fingerprints),
            )
        )

    async def DiscardChanges(self, request: pb.DiscardChangesRequest, context: Context) -> Empty:
        caller = await self.callers.of(context, Permission.STEER_WORK)
        chat_id, selection = fields.chat_id(request.chat_id), _selection(request.paths, request.exclude)
        await self.changes.discard(caller, chat_id, selection, keep_running=request.keep_running)
        return Empty()


def _selection(paths: Sequence[str], exclude: Sequence[str], include_ignored: bool = False) -> Selection:
    return Selection(checked_paths(paths), checked_patterns(exclude), include_ignored)
