"""A backend for LangChain's Deep Agents: `create_deep_agent(backend=SandwardBackend(sandbox))`."""

import asyncio
import contextlib
import posixpath

from deepagents.backends.protocol import (
    EditResult,
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
    LsResult,
)
from deepagents.backends.sandbox import BaseSandbox

from sandward.agent.v1.agent_pb2 import Output
from sandward.agent.v1.file_pb2 import FileInfo
from sandward.client import Process, Sandbox, SandwardError, exit_code_of
from sandward.frameworks.calls import OUTPUT_BYTES, builtin_errors, explanation
from sandward.frameworks.holding import uninterrupted


class SandwardBackend(BaseSandbox):
    """The lease is renewed until `sandbox` is closed. `timeout` is for a command that is given none."""

    def __init__(self, sandbox: Sandbox, *, timeout: float | None = 1800) -> None:
        self._sandbox = sandbox.__enter__()
        self._timeout = timeout

    @property
    def id(self) -> str:
        return self._sandbox.info.sandbox_id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            with builtin_errors():
                process = self._start(command, timeout)
        except ValueError as error:  # The model wrote it, and can write another.
            return ExecuteResponse(f"sandward: {error}\n", 126)
        try:
            return _collect(process)
        except BaseException:
            _kill(process)
            raise

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Unlike the inherited one, it kills the command when it is cancelled."""
        starting = asyncio.ensure_future(asyncio.to_thread(self._start, command, timeout))
        try:
            with builtin_errors():
                return await asyncio.to_thread(_collect, await uninterrupted(starting))
        except ValueError as error:
            return ExecuteResponse(f"sandward: {error}\n", 126)
        except asyncio.CancelledError:
            # Not in a thread: commands that wait may have them all.
            if starting.done() and not starting.exception():
                _kill(starting.result())
            raise

    def ls(self, path: str) -> LsResult:
        """The inherited one is a script, and takes one that was rejected for an empty folder."""
        files = self._sandbox.files
        try:
            with builtin_errors():
                if files.stat(path).type != FileInfo.TYPE_DIRECTORY:
                    return LsResult(error=f"Path '{path}': not_a_directory")
                found = {posixpath.basename(each.path): each.type for each in files.list_folder(path)}
        except FileNotFoundError:
            return LsResult(error=f"Path '{path}': path_not_found")
        except (OSError, ValueError) as error:
            return LsResult(error=f"Path '{path}': {_code_of(error)}")
        return LsResult(
            entries=[
                {"path": posixpath.join(path, name), "is_dir": kind == FileInfo.TYPE_DIRECTORY}
                for name, kind in found.items()
            ]
        )

    async def als(self, path: str) -> LsResult:
        return await asyncio.to_thread(self.ls, path)

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        """The inherited one has the change in base64, which neither the gate nor a person can read."""
        try:
            with builtin_errors():
                count = self._sandbox.files.edit(file_path, old_string, new_string, replace_all=replace_all)
        except (OSError, ValueError) as error:
            problem = _code_of(error) if isinstance(error, OSError) else str(error)
        except SandwardError as error:
            if error.reason != "EDIT_MISMATCH":
                raise
            several = "old_string appears multiple times; give more of it, or set replace_all"
            problem = (
                several if "replace_all" in str(error).rpartition(": ")[2] else "old_string was not found"
            )
        else:
            return EditResult(path=file_path, occurrences=count)
        return EditResult(error=f"Error editing file '{file_path}': {problem}")

    async def aedit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        return await asyncio.to_thread(self.edit, file_path, old_string, new_string, replace_all)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _start(self, command: str, timeout: int | None) -> Process:
        seconds = self._timeout if timeout is None else timeout
        return self._sandbox.execute(command or ":", timeout=seconds or None, lossless=True)

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            with builtin_errors():
                self._sandbox.files.write(_absolute(path), content)
        except (OSError, ValueError) as error:
            return FileUploadResponse(path, _code_of(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            with builtin_errors():
                return FileDownloadResponse(path, self._sandbox.files.read(_absolute(path)))
        except (OSError, ValueError) as error:
            return FileDownloadResponse(path, error=_code_of(error))


def _collect(process: Process) -> ExecuteResponse:
    """Both streams, in the order in which they came."""
    output, truncated = bytearray(), False
    for item in process.output():
        room = OUTPUT_BYTES - len(output)
        if isinstance(item, Output):
            output += item.data[:room]
        truncated |= not isinstance(item, Output) or len(item.data) > room
    output += explanation(process.action)
    return ExecuteResponse(output.decode(errors="replace"), exit_code_of(process.action), truncated)


def _kill(process: Process) -> None:
    with contextlib.suppress(SandwardError):
        process.kill()


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"{path} is not absolute")
    return path


def _code_of(error: OSError | ValueError) -> str:
    """One of the framework's codes; or a sentence, where a code would hide why."""
    match error:
        case OSError(__cause__=SandwardError(reason="ACTION_REFUSED") as refusal):
            return str(refusal)
        case FileNotFoundError():
            return "file_not_found"
        case PermissionError():
            return "permission_denied"
        case IsADirectoryError():
            return "is_directory"
        case NotADirectoryError() | ValueError():
            return "invalid_path"
    return str(error)
