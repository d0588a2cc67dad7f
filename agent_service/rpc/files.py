"""FileService."""

import asyncio
import contextlib
import functools
import itertools
import os
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, TypeVar

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from agent_service.actions.action import Action
from agent_service.actions.dispatcher import Dispatcher
from agent_service.actions.workspace import workspace
from agent_service.approvals.provenance import Provenance
from agent_service.files import listing, paths
from agent_service.files.changes import Delete, Edit, FileChange, MakeFolder, MakeLink, Move, Write
from agent_service.files.draft import Draft
from agent_service.processes.launch import MAX_INPUT_BYTES
from agent_service.processes.spawner import Spawner
from agent_service.rpc.access import Access
from agent_service.rpc.follow import require_performed
from sandward.agent.v1 import file_pb2 as pb
from sandward.policy.v1.scope_pb2 import SCOPE_READ, SCOPE_WRITE
from sandward.wire import fields
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.serving import Context, write_first

if TYPE_CHECKING:
    from agent_service.files.watches import Watches

Part = TypeVar("Part", pb.WriteFileRequest, pb.WriteFolderRequest)

_CHUNK_BYTES = 512 * 1024
_MAX_PAGE_BYTES = 2**20
_MAX_WAIT_SECONDS = 300


class FileServicer:
    def __init__(
        self, access: Access, dispatcher: Dispatcher, spawner: Spawner, provenance: Provenance
    ) -> None:
        self._access = access
        self._dispatcher = dispatcher
        self._spawner = spawner
        self._provenance = provenance

    async def ReadFile(self, request: pb.ReadFileRequest, context: Context) -> None:
        async with self._access.hold(context, request.chat_id, SCOPE_READ, for_one_file=True):
            self._access.check_path(context, request.path)
            path = paths.resolve("path", request.path)
            offset = fields.not_negative("offset", request.offset)
            limit = fields.not_negative("limit", request.limit)
            with paths.explained(request.path), open(paths.open_regular(path), "rb", buffering=0) as file:
                response = pb.ReadFileResponse(info=paths.describe(path))
                size = response.info.size = os.fstat(file.fileno()).st_size
                remaining = max(0, min(size - offset, limit or size))
                file.seek(min(offset, size))
                while True:
                    response.data = await asyncio.to_thread(file.read, min(remaining, _CHUNK_BYTES))
                    if response.HasField("info"):
                        await write_first(context, response)
                    else:
                        await context.write(response)
                    remaining -= len(response.data)
                    if not remaining or not response.data:
                        return
                    response = pb.ReadFileResponse()

    async def WriteFile(self, requests: AsyncIterator[pb.WriteFileRequest], context: Context) -> Message:
        async with self._access.hold(context, "", SCOPE_WRITE, for_one_file=True) as lease_id:
            first = await anext(requests, pb.WriteFileRequest())
            self._access.check_chat(first.chat_id)
            self._access.check_path(context, "" if first.directory or first.link_target else first.path)
            attributes = fields.variables("attributes", first.attributes, paths.MAX_ATTRIBUTES_BYTES)
            if first.directory:
                path = paths.resolve("path", first.path)
            else:
                path = paths.resolve_file(first.path, follow=not first.link_target)
            if first.mode > 0o777:
                raise field_refusal("mode", "may hold only the permission bits, up to 0o777")
            mode = first.mode if first.HasField("mode") else None
            if sum(map(bool, (first.data, first.directory, first.link_target))) > 1:
                raise field_refusal("data", "give only one of data, directory and link_target")
            if first.callers_file and (first.directory or first.link_target):
                raise field_refusal("callers_file", "is only for a file")
            if first.link_target:
                return await self._perform(MakeLink(path, first.link_target), lease_id, first)
            if first.directory:
                return await self._perform(MakeFolder(path, mode), lease_id, first)

            with paths.explained(first.path), contextlib.ExitStack() as unless_submitted:
                with self._provenance.running():
                    draft = Draft(path, mode)
                unless_submitted.callback(draft.discard)
                draft.set_attributes(attributes)
                await _receive(draft.write, first, requests)
                action = self._dispatcher.submit(
                    lambda: Write(draft, callers_file=first.callers_file), lease_id, first
                )
                unless_submitted.pop_all()
            return await _answer(action)

    async def ReadFolder(self, request: pb.ReadFolderRequest, context: Context) -> None:
        async with self._access.hold(context, request.chat_id, SCOPE_READ):
            path = paths.resolve("path", request.path)
            from agent_service.files.folders import read_folder

            with paths.explained(request.path):
                responses = read_folder(path)
                await write_first(context, await asyncio.to_thread(next, responses, None))
                while (response := await asyncio.to_thread(next, responses, None)) is not None:
                    await context.write(response)

    async def WriteFolder(self, requests: AsyncIterator[pb.WriteFolderRequest], context: Context) -> Message:
        async with self._access.hold(context, "", SCOPE_WRITE) as lease_id:
            from agent_service.files.folders import WriteFolder

            first = await anext(requests, pb.WriteFolderRequest())
            self._access.check_chat(first.chat_id)
            with paths.explained(first.path), contextlib.ExitStack() as unless_submitted:
                with self._provenance.running():
                    upload = WriteFolder(paths.resolve("path", first.path))
                unless_submitted.callback(upload.release)
                await _receive(upload.write, first, requests)
                await asyncio.to_thread(upload.finish)
                action = self._dispatcher.submit(lambda: upload, lease_id, first)
                unless_submitted.pop_all()
            return await _answer(action)

    async def EditFile(self, request: pb.EditFileRequest, context: Context) -> Message:
        async with self._access.hold(context, request.chat_id, SCOPE_WRITE) as lease_id:
            return await self._perform(Edit(request), lease_id, request)

    async def MoveFile(self, request: pb.MoveFileRequest, context: Context) -> Message:
        async with self._access.hold(context, request.chat_id, SCOPE_WRITE) as lease_id:
            return await self._perform(Move(request, self._spawner), lease_id, request)

    async def DeleteFile(self, request: pb.DeleteFileRequest, context: Context) -> Message:
        async with self._access.hold(context, request.chat_id, SCOPE_WRITE) as lease_id:
            return await self._perform(Delete(request), lease_id, request)

    async def ListFiles(self, request: pb.ListFilesRequest, context: Context) -> pb.ListFilesResponse:
        async with self._access.hold(context, request.chat_id, SCOPE_READ):
            return await asyncio.to_thread(_list_page, request)

    async def GetFileInfo(self, request: pb.GetFileInfoRequest, context: Context) -> pb.FileInfo:
        async with self._access.hold(context, request.chat_id, SCOPE_READ):
            with paths.explained(request.path):
                return paths.describe(paths.resolve("path", request.path, follow=not request.no_follow))

    async def CreateWatch(self, request: pb.CreateWatchRequest, context: Context) -> pb.Watch:
        async with self._access.hold(context, request.chat_id, SCOPE_READ):
            root = paths.resolve("path", request.path or workspace.path)
            with paths.explained(request.path):
                return pb.Watch(watch_id=await self._watches.create(root, recursive=request.recursive))

    async def ReadWatch(self, request: pb.ReadWatchRequest, context: Context) -> pb.ReadWatchResponse:
        async with self._access.hold(context, request.chat_id, SCOPE_READ):
            after = fields.whole_number("cursor", request.cursor) if request.cursor else None
            seconds = min(fields.seconds("wait", request.wait) or 0, _MAX_WAIT_SECONDS)
            return await self._watches.get(request.watch_id).read(after, seconds)

    async def DeleteWatch(self, request: pb.DeleteWatchRequest, context: Context) -> Empty:
        async with self._access.hold(context, request.chat_id, SCOPE_READ):
            self._watches.delete(request.watch_id)
            return Empty()

    @functools.cached_property
    def _watches(self) -> "Watches":
        from agent_service.files.watches import Watches  # Few sandboxes need it.

        return Watches()

    async def _perform(self, change: FileChange, lease_id: str, request: Message) -> Message:
        return await _answer(self._dispatcher.submit(lambda: change, lease_id, request))


async def _answer(action: Action) -> Message:
    await require_performed(action)
    work = action.work
    assert isinstance(work, FileChange)
    if isinstance(work.answer, Refusal):
        raise work.answer
    return work.answer


async def _receive(write: Callable[[bytes], None], first: Part, rest: AsyncIterator[Part]) -> None:
    message: Part | None = first
    while message is not None:
        fields.check_size("data", len(message.data), MAX_INPUT_BYTES)
        await asyncio.to_thread(write, message.data)
        if message.finish:
            return
        message = await anext(rest, None)
    raise Refusal(Reason.UPLOAD_INCOMPLETE, "no message said `finish`, so nothing was written")


def _list_page(request: pb.ListFilesRequest) -> pb.ListFilesResponse:
    size, after = fields.page_size(request.page_size), fields.page_position(request.page_token)
    root = paths.resolve("path", request.path or workspace.path)
    with paths.explained(request.path or workspace.path):
        response = pb.ListFilesResponse(root=paths.describe(root))
        if response.root.type != pb.FileInfo.TYPE_DIRECTORY:
            response.files.append(response.root)
            return response
        page_bytes = 0
        for position, info in itertools.islice(
            listing.walk(
                root, recursive=request.recursive, after=after, with_attributes=request.with_attributes
            ),
            size + 1,
        ):
            if len(response.files) == size or page_bytes > _MAX_PAGE_BYTES:
                response.next_page_token = fields.page_token(after)
                break
            response.files.append(info)
            page_bytes += info.ByteSize()
            after = position
    return response
