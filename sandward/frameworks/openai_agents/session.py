"""One session: a chat whose sandbox runs from `start` until `shutdown`, and whose files go with `delete`."""

import asyncio
import contextlib
import io
import shlex
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from agents.sandbox import errors
from agents.sandbox.session import BaseSandboxSession, SandboxSessionState
from agents.sandbox.session.pty_types import (
    PtyExecUpdate,
    allocate_pty_process_id,
    clamp_pty_yield_time_ms,
    resolve_pty_write_yield_time_ms,
    truncate_text_by_tokens,
)
from agents.sandbox.session.tar_workspace import workspace_tar_exclude_args
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User
from agents.sandbox.util.tar_utils import UnsafeTarMemberError, validate_tar_bytes

from sandward.client import AsyncProcess, Completed, NotFoundError, PortForward, SandwardError, exit_code_of
from sandward.frameworks.calls import OUTPUT_BYTES, explanation, run, started
from sandward.frameworks.holding import Holder, uninterrupted

_ARCHIVE_BYTES = 2**30
_TERMINAL = (24, 80)


class SandwardSessionState(SandboxSessionState):
    type: Literal["sandward"] = "sandward"


class SandwardSession(BaseSandboxSession):
    def __init__(self, state: SandwardSessionState, holder: Holder) -> None:
        self.state = state
        self._holder = holder
        self._forwards: dict[int, PortForward] = {}
        # Commands that the model may come back to, and those of them that have a terminal.
        self._processes: dict[int, AsyncProcess] = {}
        self._terminals: set[int] = set()

    async def destroy(self) -> None:
        await self._shutdown_backend()
        await self._holder.destroy()

    async def running(self) -> bool:
        try:
            await self._holder.sandbox.ping()
        except SandwardError:
            return False
        return True

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        return io.BytesIO(await self._read(path, user))

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        content = coerce_write_payload(path=path, data=data).stream.read()
        if user:
            await self._check_write_with_exec(path, user=user)
        target = await self._validate_path_access(path, for_write=True)
        try:
            await self._holder.sandbox.files.write(target.as_posix(), content)
        except SandwardError as error:
            raise errors.WorkspaceArchiveWriteError(path=path, cause=error, message=str(error)) from error

    async def persist_workspace(self) -> io.IOBase:
        root = self._workspace_root_path()
        excluded = shlex.split(" ".join(workspace_tar_exclude_args(self)))
        done = await self._run(["tar", *excluded, "-C", root.as_posix(), "-cf", "-", "."], _ARCHIVE_BYTES)
        if done.exit_code not in (0, 1):  # 1 says that a file changed as it was read.
            raise errors.WorkspaceArchiveReadError(path=root, context=_complaint(done))
        return io.BytesIO(done.stdout)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        root = self._workspace_root_path()
        archive = coerce_write_payload(path=root, data=data).stream.read()
        try:
            # A link that leads out is kept, as every venv has one. No member may lie beneath a link.
            validate_tar_bytes(archive, reject_rel_paths=self._mount_relpaths_within_workspace())
        except (UnsafeTarMemberError, tarfile.TarError) as error:
            raise errors.WorkspaceArchiveWriteError(path=root, cause=error, message=str(error)) from error
        done = await self._run(["tar", "-C", root.as_posix(), "-xof", "-"], stdin=archive)
        if done.exit_code:
            raise errors.WorkspaceArchiveWriteError(path=root, context=_complaint(done))

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        argv = self._prepare_exec_command(*command, shell=shell, user=user)
        milliseconds = clamp_pty_yield_time_ms(10_000 if yield_time_s is None else int(yield_time_s * 1000))
        with _transport_errors(argv):
            async with started(
                self._holder.sandbox,
                argv,
                cwd=self.state.manifest.root,
                env=await self.state.manifest.environment.resolve(),
                timeout=timeout,
                terminal=_TERMINAL if tty else None,
            ) as process:
                # The time that a person takes to decide is not the command's.
                while not (process.action.HasField("start_time") or process.action.HasField("result")):
                    await process.next_state()
                number = allocate_pty_process_id(set(self._processes))
                self._processes[number] = process
                if tty:
                    self._terminals.add(number)
                return await self._update(number, milliseconds, max_output_tokens)

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        process = self._resolve_pty_session_entry(pty_processes=self._processes, session_id=session_id)
        if chars and session_id not in self._terminals:
            raise RuntimeError("stdin is not available for this process")  # The SDK looks for these words.
        milliseconds = resolve_pty_write_yield_time_ms(
            yield_time_ms=int((yield_time_s or 0) * 1000), input_empty=not chars
        )
        with _transport_errors(["write_stdin"]):
            try:
                if chars:
                    await process.write(chars)
            except SandwardError as error:
                if error.reason != "INPUT_CLOSED":  # It has ended, as the update will say.
                    raise
            return await self._update(session_id, milliseconds, max_output_tokens)

    async def pty_terminate_all(self) -> None:
        self._terminals.clear()
        while self._processes:
            with contextlib.suppress(SandwardError):
                await self._processes.popitem()[1].kill()

    async def _update(self, number: int, milliseconds: int, max_tokens: int | None) -> PtyExecUpdate:
        process, parts, size = self._processes[number], [], 0
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(milliseconds / 1000), contextlib.aclosing(process.text()) as texts:
                async for part in texts:
                    parts.append(part)
                    if (size := size + len(part)) > OUTPUT_BYTES:
                        break
        await process.detach()
        if ended := process.action.HasField("result"):
            self._processes.pop(number, None)
            self._terminals.discard(number)
        text, tokens = truncate_text_by_tokens("".join(parts), max_tokens)
        return PtyExecUpdate(
            process_id=None if ended else number,
            output=text.encode() + explanation(process.action),
            exit_code=exit_code_of(process.action) if ended else None,
            original_token_count=tokens,
        )

    async def _ensure_backend_started(self) -> None:
        # Asked first, as a sandbox that starts makes them anew.
        self._set_start_state_preserved(self.state.workspace_root_ready and await self._holder.has_files())
        if not self._holder.is_held:
            try:
                await uninterrupted(self._holder.create())
            except asyncio.CancelledError:
                await self._shutdown_backend()
                raise
        files, root = self._holder.sandbox.files, self.state.manifest.root
        try:
            await files.stat(root)
        except NotFoundError:
            await files.make_folder(root)

    def _should_compute_snapshot_fingerprint_on_persist(self) -> bool:
        """The SDK's script for that has code which the gate can't read, so it would ask after every run."""
        return False

    async def _remove_workspace_entry_on_resume(self, path: Path) -> None:
        """The inherited one refuses a link that leads out."""
        await self._holder.sandbox.files.delete(path.as_posix(), recursive=True)

    async def _after_start_failed(self) -> None:
        await self._shutdown_backend()

    async def _shutdown_backend(self) -> None:
        while self._forwards:
            await asyncio.to_thread(self._forwards.popitem()[1].close)
        await uninterrupted(self._holder.release())

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        done = await self._run(command, timeout=timeout)
        if done.outcome == "timed_out":
            raise errors.ExecTimeoutError(command=command, timeout_s=timeout)
        return ExecResult(stdout=done.stdout, stderr=done.stderr, exit_code=done.exit_code)

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        if port not in self._forwards:
            self._forwards[port] = await self._holder.sandbox.forward(port)
        return ExposedPortEndpoint("127.0.0.1", self._forwards[port].local_port)

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        return await self._validate_remote_path_access(path, for_write=for_write)

    async def _read_bounded(self, path: Path, *, max_bytes: int) -> bytes:
        return await self._read(path, None, max_bytes)

    async def _read(self, path: Path, user: str | User | None, limit: int = 0) -> bytes:
        if user:
            await self._check_read_with_exec(path, user=user)
        target = await self._validate_path_access(path)
        try:
            return await self._holder.sandbox.files.read(target.as_posix(), limit=limit)
        except SandwardError as error:
            if error.reason == "FILE_NOT_FOUND":
                raise errors.WorkspaceReadNotFoundError(path=path, cause=error) from error
            raise errors.WorkspaceArchiveReadError(path=path, cause=error) from error

    async def _run(
        self,
        argv: Sequence[str | Path],
        limit: int = OUTPUT_BYTES,
        *,
        stdin: bytes = b"",
        timeout: float | None = None,
    ) -> Completed:
        root, env = self.state.manifest.root, await self.state.manifest.environment.resolve()
        with _transport_errors(argv):
            done = await run(
                self._holder.sandbox, argv, limit, cwd=root, env=env, stdin=stdin, timeout=timeout
            )
        if done.missing_bytes:
            problem = f"the command printed more than {limit} bytes"
            raise errors.ExecTransportError(command=argv, message=problem, retryable=False)
        return done


@contextlib.contextmanager
def _transport_errors(argv: Sequence[str | Path]) -> Iterator[None]:
    try:
        yield
    except SandwardError as error:
        raise errors.ExecTransportError(command=argv, cause=error, message=str(error)) from error


def _complaint(done: Completed) -> dict[str, object]:
    return {"exit_code": done.exit_code, "stderr": done.stderr.decode(errors="replace")}
