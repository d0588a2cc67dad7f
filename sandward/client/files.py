"""A sandbox's files. Paths are relative to /workspace. A change that is held waits for its ticket."""

import contextlib
import functools
import io
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from google.protobuf.empty_pb2 import Empty

from sandward.agent.v1 import file_pb2 as pb
from sandward.agent.v1.action_pb2 import Result
from sandward.agent.v1.agent_pb2 import ActionEvent, AttachRequest
from sandward.client import outages, transfer
from sandward.client.arguments import PathText, message, wrong_type
from sandward.client.connection import Connection, M
from sandward.client.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    PermissionDeniedError,
    SandwardError,
    UnimplementedError,
    error_for,
)
from sandward.client.process import AsyncProcess
from sandward.client.watches import AsyncWatch
from sandward.wire.errors import Reason

_CHUNK_BYTES = 2**20


class AsyncFiles:
    def __init__(
        self, agent: Callable[[], Awaitable[Connection]], chat_id: str, held_timeout: float | None = None
    ) -> None:
        self._agent = agent
        self._chat_id = chat_id
        self._held_timeout = held_timeout

    def within(self, seconds: float) -> "AsyncFiles":
        """The same calls. One that is held for that long is withdrawn, and raises DeadlineExceededError."""
        return AsyncFiles(self._agent, self._chat_id, seconds)

    async def read(self, path: PathText, *, offset: int = 0, limit: int = 0) -> bytes:
        return b"".join([chunk async for chunk in self.stream(path, offset=offset, limit=limit)])

    async def stream(self, path: PathText, *, offset: int = 0, limit: int = 0) -> AsyncGenerator[bytes, None]:
        request = message(pb.ReadFileRequest, chat_id=self._chat_id, path=path, offset=offset, limit=limit)
        async with contextlib.aclosing(
            (await self._agent()).stream("ReadFile", request, pb.ReadFileResponse)
        ) as parts:
            async for part in parts:
                yield part.data

    async def write(
        self,
        path: PathText,
        content: bytes | str | IO[bytes],
        *,
        mode: int | None = None,
        attributes: Mapping[str, str] | None = None,
        callers_file: bool = False,
        on_bytes: Callable[[int], object] | None = None,
    ) -> pb.FileInfo:
        """The file appears whole or not at all. `on_bytes` is told the size of each part sent.

        With `callers_file`, the gate asks before the file is deleted or replaced.
        """
        content = content.encode() if isinstance(content, str) else content
        source = io.BytesIO(content) if isinstance(content, bytes | bytearray | memoryview) else content
        first = message(
            pb.WriteFileRequest,
            chat_id=self._chat_id,
            path=path,
            mode=mode,
            attributes=attributes,
            callers_file=callers_file,
        )
        if not hasattr(source, "read"):
            raise wrong_type("content", content, "it must be bytes, text or a binary file")

        def chunks() -> Iterator[bytes]:
            while data := source.read(_CHUNK_BYTES):
                yield data
                if on_bytes:
                    on_bytes(len(data))
            if data is None:  # Not its end.
                raise BlockingIOError("the source is set not to block, and has nothing to read yet")

        return await self._send("WriteFile", first, chunks(), lambda: self._written(path))

    async def make_folder(self, path: PathText, *, mode: int | None = None) -> None:
        await self._make(
            message(pb.WriteFileRequest, chat_id=self._chat_id, path=path, directory=True, mode=mode)
        )

    async def make_link(self, path: PathText, target: PathText) -> None:
        await self._make(message(pb.WriteFileRequest, chat_id=self._chat_id, path=path, link_target=target))

    async def edit(self, path: PathText, old_text: str, new_text: str, *, replace_all: bool = False) -> int:
        """Gives the number of replacements."""
        request = message(
            pb.EditFileRequest,
            chat_id=self._chat_id,
            path=path,
            old_text=old_text,
            new_text=new_text,
            replace_all=replace_all,
        )
        return (await self._repeatable("EditFile", request, pb.EditFileResponse)).replacements

    async def move(self, source: PathText, destination: PathText, *, overwrite: bool = False) -> pb.FileInfo:
        request = message(
            pb.MoveFileRequest,
            chat_id=self._chat_id,
            source=source,
            destination=destination,
            overwrite=overwrite,
        )
        return await self._repeatable("MoveFile", request, pb.FileInfo)

    async def delete(self, path: PathText, *, recursive: bool = False, allow_missing: bool = False) -> None:
        request = message(
            pb.DeleteFileRequest,
            chat_id=self._chat_id,
            path=path,
            recursive=recursive,
            allow_missing=allow_missing,
        )
        await self._once_approved((await self._agent()).call("DeleteFile", request, Empty), _nothing)

    async def stat(self, path: PathText) -> pb.FileInfo:
        """What the path leads to, with links resolved."""
        request = message(pb.ListFilesRequest, chat_id=self._chat_id, path=path, page_size=1)
        return (await (await self._agent()).call("ListFiles", request, pb.ListFilesResponse)).root

    async def lstat(self, path: PathText) -> pb.FileInfo:
        """As `stat`, but a link is itself described."""
        request = message(pb.GetFileInfoRequest, chat_id=self._chat_id, path=path, no_follow=True)
        return await (await self._agent()).call("GetFileInfo", request, pb.FileInfo)

    async def watch(self, path: PathText = "", *, recursive: bool = False) -> AsyncWatch:
        request, agent = (
            message(pb.CreateWatchRequest, chat_id=self._chat_id, path=path, recursive=recursive),
            await self._agent(),
        )
        return AsyncWatch(agent, self._chat_id, (await agent.call("CreateWatch", request, pb.Watch)).watch_id)

    async def list_folder(self, path: PathText = "", *, recursive: bool = False) -> list[pb.FileInfo]:
        request = message(pb.ListFilesRequest, chat_id=self._chat_id, path=path, recursive=recursive)
        pages = (await self._agent()).pages("ListFiles", request, pb.ListFilesResponse)
        return [info async for page in pages for info in page.files]

    async def upload(
        self, local: str | Path, remote: PathText, *, progress: transfer.Progress | None = None
    ) -> list[str]:
        """Copy a file or a folder in. Gives a line for each entry that was left out."""
        return await transfer.upload(
            self, _Archives(self), Path(local), os.fspath(remote), transfer.Meter(progress)
        )

    async def download(
        self, remote: PathText, local: str | Path, *, progress: transfer.Progress | None = None
    ) -> list[str]:
        """Copy a file or a folder out. Gives a line for each entry that was left out."""
        return await transfer.download(
            self, _Archives(self), os.fspath(remote), local, transfer.Meter(progress)
        )

    async def _send(
        self,
        method: str,
        first: pb.WriteFileRequest | pb.WriteFolderRequest,
        chunks: Iterator[bytes],
        afterwards: Callable[[], Awaitable[pb.FileInfo]],
    ) -> pb.FileInfo:
        failures: list[Exception] = []

        def parts() -> Iterator[pb.WriteFileRequest | pb.WriteFolderRequest]:
            part = first
            try:
                for data in chunks:
                    part.data = data
                    yield part
                    part = type(first)()
            except Exception as failure:
                failures.append(failure)  # gRPC would only log it.
                return
            part.finish = True
            yield part

        try:
            sending = (await self._agent()).send(method, first, parts(), pb.FileInfo)
            return await self._once_approved(sending, afterwards)
        except SandwardError:
            if failures:
                raise failures[0] from None
            raise

    async def _written(self, path: PathText) -> pb.FileInfo:
        try:
            return await self.stat(path)
        except PermissionDeniedError:  # The lease may write, but not read.
            return pb.FileInfo(path=os.fspath(path), type=pb.FileInfo.TYPE_FILE)

    async def _make(self, request: pb.WriteFileRequest) -> None:
        request.finish = True
        sending = (await self._agent()).send("WriteFile", request, iter([request]), pb.FileInfo)
        await self._once_approved(sending, _nothing)

    async def _repeatable(
        self, method: str, request: pb.EditFileRequest | pb.MoveFileRequest, answer: type[M]
    ) -> M:
        request.request_id = os.urandom(16).hex()
        call = functools.partial((await self._agent()).call, method, request, answer)
        return await self._once_approved(call(), call)

    async def _once_approved(self, call: Awaitable[M], afterwards: Callable[[], Awaitable[M]]) -> M:
        """If the gate holds the change, wait for its end; `afterwards` then gives the answer."""
        try:
            return await call
        except FailedPreconditionError as error:
            if error.reason != "APPROVAL_PENDING":
                raise
            request = AttachRequest(chat_id=self._chat_id, action_id=error.metadata["action_id"])
        agent = await self._agent()
        process = await AsyncProcess.attach(agent, request)
        if self._held_timeout is not None:
            await self._withdraw_if_late(agent, request, process)
        done = await process.wait()
        if done.outcome == "failed":
            result = done.action.result
            # An older sandbox agent gives no reason, and a newer one may give one that is unknown here.
            reason = Reason.__members__.get(result.error_reason, Reason.FILE_UNSUITABLE)
            raise error_for(reason.code, result.message, reason.name, result.error_metadata)
        if done.exit_code:
            raise PermissionDeniedError(done.action.result.message, "ACTION_REFUSED")
        return await outages.with_agent(agent, self._chat_id).call(afterwards)

    async def _withdraw_if_late(
        self, agent: Connection, request: AttachRequest, process: AsyncProcess
    ) -> None:
        with contextlib.suppress(DeadlineExceededError):
            async for event in agent.stream(
                "Attach", request, ActionEvent, timeout=self._held_timeout or 1e-3
            ):
                if event.action.HasField("start_time") or event.action.HasField("result"):
                    return
        # It may have been approved this moment, and then goes on.
        if (action := await process.signal("TERM")).result.outcome == Result.OUTCOME_CANCELLED:
            await process.detach()
            problem = (
                f"ticket {action.ticket_id} was not decided in {self._held_timeout:g} s, so it was withdrawn"
            )
            raise DeadlineExceededError(problem, "APPROVAL_PENDING", {"ticket_id": action.ticket_id})


class _Archives:
    """ReadFolder and WriteFolder, which the SDK offers only as `download` and `upload`."""

    def __init__(self, files: AsyncFiles) -> None:
        self._files = files

    async def are_known(self) -> bool:
        """Asked with no path, which fails either way. An upload may not hear why it was refused."""
        try:
            async for _ in self.read(""):
                pass
        except UnimplementedError:
            return False
        except (InvalidArgumentError, PermissionDeniedError):
            pass
        return True

    async def read(self, path: str) -> AsyncGenerator[pb.ReadFolderResponse, None]:
        request = pb.ReadFolderRequest(chat_id=self._files._chat_id, path=path)
        agent = await self._files._agent()
        async with contextlib.aclosing(agent.stream("ReadFolder", request, pb.ReadFolderResponse)) as parts:
            async for part in parts:
                yield part

    async def write(self, path: str, chunks: Iterator[bytes]) -> None:
        first = pb.WriteFolderRequest(chat_id=self._files._chat_id, path=path)
        await self._files._send("WriteFolder", first, chunks, _nothing)


async def _nothing() -> Any:
    return None
