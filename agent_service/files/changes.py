"""The actions that change files."""

import asyncio
import contextlib
import errno
import os
import shutil
import stat

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from agent_service.actions.action import Action, Kind, Work
from agent_service.actions.path_text import as_text
from agent_service.files import paths
from agent_service.files.draft import Draft, draft_name
from agent_service.files.replacing import MAX_EDIT_BYTES, replace
from agent_service.gate.bash.scope import Scope
from agent_service.gate.judge import Judge
from agent_service.gate.values import from_outside
from agent_service.processes.command import Command
from agent_service.processes.launch import Launch
from agent_service.processes.spawner import Spawner
from sandward.agent.v1.action_pb2 import Result
from sandward.agent.v1.file_pb2 import (
    DeleteFileRequest,
    EditFileRequest,
    EditFileResponse,
    FileInfo,
    MoveFileRequest,
)
from sandward.agent.v1.verdict_pb2 import HeldAction
from sandward.wire import fields
from sandward.wire.boot import BASE_ENVIRONMENT
from sandward.wire.errors import Reason, Refusal, field_refusal

_SHOWN_BYTES = 32 * 1024
ROOT_SCOPE = Scope(("/",))


class FileChange(Work):
    runs_to_its_end = True

    def __init__(self, verb: str, path: str) -> None:
        self.path = path
        self.summary = f"{verb} {as_text(path)}"
        self.answer: Message | Refusal = Refusal(Reason.INTERNAL, "internal error in the sandbox agent")

    def submit_to(self, judge: Judge) -> None:
        with judge.reading(self.summary):
            self._submit(judge, from_outside(self.path))

    def _submit(self, judge: Judge, path: str) -> None:
        raise NotImplementedError

    async def perform(self, action: Action) -> Result:
        try:
            with paths.explained(self.path):
                self.answer = await self._apply(action)
        except Refusal as refusal:
            self.answer = Refusal(refusal.reason, as_text(str(refusal)), **refusal.metadata)
            return Result(
                outcome=Result.OUTCOME_FAILED,
                exit_code=125,
                message=str(self.answer),
                error_reason=refusal.reason.name,
                error_metadata=refusal.metadata,
            )
        return Result(outcome=Result.OUTCOME_EXITED, exit_code=0)

    async def _apply(self, action: Action) -> Message:
        return await asyncio.to_thread(self._change)

    def _change(self) -> Message:
        raise NotImplementedError


class Write(FileChange):
    kind = Kind.KIND_WRITE_FILE

    def __init__(self, draft: Draft, *, callers_file: bool = False) -> None:
        super().__init__("write", draft.destination)
        self._draft = draft
        self._callers_file = callers_file

    def _submit(self, judge: Judge, path: str) -> None:
        judge.effects.replace("write", path, ROOT_SCOPE)
        if self._callers_file:
            judge.effects.adopt(path, ROOT_SCOPE)

    def as_held(self) -> HeldAction:
        return HeldAction(command=f"{self.summary} ({self._draft.describe()})")

    def release(self) -> None:
        self._draft.discard()

    def _change(self) -> FileInfo:
        self._draft.commit()
        return paths.describe(self.path)


class MakeFolder(FileChange):
    kind = Kind.KIND_WRITE_FILE

    def __init__(self, path: str, mode: int | None) -> None:
        super().__init__("make folder", path)
        self._mode = 0o755 if mode is None else mode

    def _submit(self, judge: Judge, path: str) -> None:
        judge.effects.create("write", path, ROOT_SCOPE)

    def _change(self) -> FileInfo:
        make_folder(self.path, self._mode)
        return paths.describe(self.path)


class MakeLink(FileChange):
    kind = Kind.KIND_WRITE_FILE

    def __init__(self, path: str, target: str) -> None:
        super().__init__("link", path)
        self._target = fields.path("link_target", target)
        self.summary += f" to {target}"

    def _submit(self, judge: Judge, path: str) -> None:
        judge.effects.replace("write", path, ROOT_SCOPE, follow=False)

    def _change(self) -> FileInfo:
        make_link(self.path, self._target)
        return paths.describe(self.path)


class Edit(FileChange):
    kind = Kind.KIND_EDIT_FILE
    # Two edits of one file that overlapped would each read the old content, and one would be lost.
    _one_at_a_time = asyncio.Lock()

    def __init__(self, request: EditFileRequest) -> None:
        super().__init__("edit", paths.resolve("path", request.path))
        if not request.old_text:
            raise field_refusal("old_text", "is required")
        self._old, self._new = request.old_text.encode(), request.new_text.encode()
        self._replace_all = request.replace_all

    def _submit(self, judge: Judge, path: str) -> None:
        judge.effects.edit("edit", path, ROOT_SCOPE)

    def as_held(self) -> HeldAction:
        old, new = (text[:_SHOWN_BYTES].decode(errors="ignore") for text in (self._old, self._new))
        return HeldAction(command=f"{self.summary}\nreplacing:\n{old}\nwith:\n{new}")

    def release(self) -> None:
        self._old = self._new = b""

    async def _apply(self, action: Action) -> Message:
        async with self._one_at_a_time:
            return await super()._apply(action)

    def _change(self) -> EditFileResponse:
        with open(paths.open_regular(self.path), "rb") as file:
            content = file.read(MAX_EDIT_BYTES + 1)
        try:
            content, count = replace(content, self._old, self._new, replace_all=self._replace_all)
        except Refusal as refusal:
            raise Refusal(refusal.reason, f"{self.path}: {refusal}") from None
        draft = Draft(self.path, mode=None)
        try:
            draft.write(content)
            draft.commit()
        finally:
            draft.discard()
        return EditFileResponse(info=paths.describe(self.path), replacements=count)


class Move(FileChange):
    kind = Kind.KIND_MOVE_FILE

    def __init__(self, request: MoveFileRequest, spawner: Spawner) -> None:
        super().__init__("move", paths.resolve("source", request.source, follow=False))
        self.destination = paths.resolve("destination", request.destination, follow=False)
        self.summary += f" to {as_text(self.destination)}"
        self._overwrite = request.overwrite
        self._spawner = spawner

    def _submit(self, judge: Judge, path: str) -> None:
        judge.invoke(
            ["mv", "-fT" if self._overwrite else "-nT", "--", path, from_outside(self.destination)],
            ROOT_SCOPE,
            "",
        )

    async def _apply(self, action: Action) -> Message:
        try:
            return await super()._apply(action)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        # Between mounts a move is a copy of a whole tree, which mv does with the workload's rights.
        launch = Launch(["mv", "-fT", "--", self.path, self.destination], "/", BASE_ENVIRONMENT)
        mover = Command(launch, self.summary, self._spawner)
        result = await mover.perform(action)
        mover.release()
        if result.exit_code:
            complaint = action.output.retained(0, 1000).decode(errors="replace").partition("\n")[0]
            raise Refusal(Reason.FILE_UNSUITABLE, complaint or result.message)
        return paths.describe(self.destination)

    def _change(self) -> FileInfo:
        with paths.parent_of(self.path) as (source_folder, source):
            os.lstat(source, dir_fd=source_folder)
            paths.check_removable(self.path)
            with paths.parent_of(self.destination, create=True) as (folder, name):
                if not self._overwrite and os.path.lexists(self.destination):
                    raise Refusal(
                        Reason.FILE_EXISTS, f"{self.destination}: exists; set overwrite to replace it"
                    )
                os.rename(source, name, src_dir_fd=source_folder, dst_dir_fd=folder)
        return paths.describe(self.destination)


class Delete(FileChange):
    kind = Kind.KIND_DELETE_FILE

    def __init__(self, request: DeleteFileRequest) -> None:
        super().__init__("delete", paths.resolve("path", request.path, follow=False))
        self.recursive = request.recursive
        self._tolerated = (FileNotFoundError,) if request.allow_missing else ()

    def _submit(self, judge: Judge, path: str) -> None:
        if judge.effects.exists(path, ROOT_SCOPE):
            judge.invoke(["rm", *["-r"] * self.recursive, "--", path], ROOT_SCOPE, "")

    def _change(self) -> Empty:
        with contextlib.suppress(*self._tolerated), paths.parent_of(self.path) as (folder, name):
            if not stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                os.unlink(name, dir_fd=folder)
            elif self.recursive:
                paths.check_removable(self.path)
                shutil.rmtree(name, dir_fd=folder)
            else:
                os.rmdir(name, dir_fd=folder)
        return Empty()


def make_folder(path: str, mode: int) -> None:
    with paths.parent_of(path, create=True) as (folder, name):
        try:
            os.mkdir(name, mode, dir_fd=folder)
        except FileExistsError:
            if not stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                raise


def make_link(path: str, target: str) -> None:
    with paths.parent_of(path, create=True) as (folder, name):
        draft = draft_name()
        os.symlink(target, draft, dir_fd=folder)
        try:
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(draft, dir_fd=folder)
            raise
