"""A workspace for Pydantic AI: `Agent(model, capabilities=[SandwardWorkspace()])`.

Pydantic AI never says that it has finished with a workspace, and a later run may continue in it. So a lease
is renewed during a run or a call, and is then left to run out.
"""

import asyncio
import contextlib
import errno
import math
import posixpath
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, Self, Unpack

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai.capabilities import AbstractCapability, WrapRunHandler
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from sandward.agent.v1.file_pb2 import FileInfo
from sandward.client import AsyncSandbox, SandwardError
from sandward.frameworks.calls import OUTPUT_BYTES, builtin_errors, run
from sandward.frameworks.holding import Holder, Settings, is_chat_of, new_chat, uninterrupted

_PROVIDER, _FRAMEWORK = "sandward", "pydantic-ai"
# As in Linux.
_MAX_LINKS = 40


class SandwardBackend:
    """Its first call creates a sandbox, or attaches to that of the chat which `ref` names.

    In an `async with` block the lease is renewed between calls too.
    """

    def __init__(self, ref: WorkspaceRef | None = None, **settings: Unpack[Settings]) -> None:
        if ref and ref.provider != _PROVIDER:
            raise ValueError(f"the ref's provider is {ref.provider}, not {_PROVIDER}")
        self._ref = ref
        self._holder = Holder(_FRAMEWORK, ref.id if ref else new_chat(_FRAMEWORK), settings)
        self._users = 0
        self._lock = asyncio.Lock()
        self._working_dir = ""

    async def __aenter__(self) -> Self:
        self._users += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        await uninterrupted(self._release_if_unused())

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    async def destroy(self) -> None:
        """End the sandbox, and remove its files."""
        await uninterrupted(self._holder.destroy())

    async def working_dir(self) -> str:
        async with self._using() as sandbox:
            self._working_dir = self._working_dir or (await sandbox.files.stat(".")).path
        return self._working_dir

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        return await self.run_in_directory(command, cwd="", shell=shell, env=env, timeout=timeout)

    async def run_in_directory(
        self,
        command: WorkspaceCommand,
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("a string needs shell=True, and a list of arguments shell=False")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError("timeout must be a positive number of seconds, or None")
        argv = ["sh", "-c", command] if isinstance(command, str) else list(command)
        async with self._using() as sandbox:
            done = await run(sandbox, argv, OUTPUT_BYTES, cwd=cwd, env=env, timeout=timeout)
        stdout, stderr, message = done.text, done.stderr.decode(errors="replace"), done.action.result.message
        if done.missing_bytes:
            problem = f"the command printed more than {OUTPUT_BYTES} bytes"
            raise WorkspaceOutputLimitError(problem, limit=OUTPUT_BYTES, stdout=stdout, stderr=stderr)
        if done.outcome == "timed_out":
            raise WorkspaceTimeoutError(message, stdout=stdout, stderr=stderr)
        if done.outcome != "exited" and await self._holder.is_gone():
            raise WorkspaceUnavailableError(f"the sandbox of {self._holder.chat_id} ended during the command")
        return CommandResult(exit_code=done.exit_code, stdout=stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        async with self._using() as sandbox:
            return await sandbox.files.read(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._using() as sandbox:
            await sandbox.files.write(path, data)

    async def stat(self, path: str) -> FileEntry:
        async with self._using() as sandbox:
            return _entry(path, await sandbox.files.stat(path))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        async with self._using() as sandbox:
            if not (await self.stat(path)).is_dir:
                raise NotADirectoryError(errno.ENOTDIR, "Not a directory", path)
            entries = []
            for info in await sandbox.files.list_folder(path):
                entry = _entry(posixpath.join(path, posixpath.basename(info.path)), info)
                if info.type == FileInfo.TYPE_SYMLINK:
                    with contextlib.suppress(OSError):
                        entry = await self.stat(entry.path)
                entries.append(entry)
            return entries

    async def make_dir(self, path: str) -> None:
        async with self._using() as sandbox:
            await sandbox.files.make_folder(path)

    async def remove(self, path: str) -> None:
        async with self._using() as sandbox:
            target = (await sandbox.files.lstat(path)).path
            if posixpath.commonpath([target, await self.working_dir()]) == target:
                raise ValueError(f"{path} is or holds the working directory")
            await sandbox.files.delete(path, recursive=True)

    async def move(self, src: str, dst: str) -> None:
        async with self._using() as sandbox:
            await sandbox.files.move(src, dst, overwrite=True)

    async def exists(self, path: str) -> bool:
        try:
            await self.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    async def realpath(self, path: str) -> str:
        async with self._using() as sandbox:
            with contextlib.suppress(OSError), builtin_errors():
                if (info := await sandbox.files.stat(path)).type != FileInfo.TYPE_SYMLINK:
                    return info.path
            # Some of it is missing, or it has a loop.
            resolved, names, links = "/", posixpath.join(await self.working_dir(), path).split("/"), 0
            while names:
                step, target = posixpath.normpath(posixpath.join(resolved, names.pop(0))), ""
                with contextlib.suppress(OSError), builtin_errors():
                    target = (await sandbox.files.lstat(step)).link_target
                if not target:
                    resolved = step
                elif (links := links + 1) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, "Too many levels of symbolic links", path)
                else:
                    resolved, names = "/" if target.startswith("/") else resolved, target.split("/") + names
            return resolved

    @contextlib.asynccontextmanager
    async def _using(self) -> AsyncIterator[AsyncSandbox]:
        async with self:
            try:
                await uninterrupted(self._hold())
                with builtin_errors():
                    yield self._holder.sandbox
            except SandwardError as error:
                if self._ref and await self._holder.is_gone():
                    raise WorkspaceUnavailableError(f"the sandbox of {self._ref.id} has ended") from error
                raise

    async def _hold(self) -> None:
        async with self._lock:
            if self._ref is None:
                await self._holder.create()
                self._ref = WorkspaceRef(provider=_PROVIDER, id=self._holder.chat_id)
            elif not self._holder.is_held:
                await self._holder.attach()

    async def _release_if_unused(self) -> None:
        async with self._lock:
            if not self._users:
                await self._holder.release(linger=True)


class SandwardWorkspace(AbstractCapability[Any]):
    """Gives a conversation a sandbox, which its later runs find again by the ref in their history."""

    def __init__(self, **settings: Unpack[Settings]) -> None:
        super().__init__()
        self._settings = settings

    def get_workspace(self, ctx: RunContext[Any], *, ref: WorkspaceRef | None) -> SandwardBackend | None:
        # A history may come from a browser, and must not lead into a chat that something else made.
        if ref and not (ref.provider == _PROVIDER and is_chat_of(_FRAMEWORK, ref.id)):
            return None
        return SandwardBackend(ref, **self._settings)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        backend = ctx.workspace.backend
        async with backend if isinstance(backend, SandwardBackend) else contextlib.nullcontext():
            return await handler()


def _entry(path: str, info: FileInfo) -> FileEntry:
    return FileEntry(
        name=posixpath.basename(path.rstrip("/")),
        path=path,
        is_dir=info.type == FileInfo.TYPE_DIRECTORY,
        size=info.size if info.type == FileInfo.TYPE_FILE else None,
    )
