"""The built-in tools that read or change files. What they have to say is their action's output."""

import asyncio
import itertools
import os
from collections.abc import Iterator

from agent_service.actions.action import Action, Kind, Work
from agent_service.actions.output import Stream
from agent_service.actions.path_text import as_text
from agent_service.files import listing, paths
from agent_service.files.changes import FileChange
from agent_service.gate.findings import Risk
from agent_service.gate.judge import Judge
from sandward.agent.v1.action_pb2 import Result
from sandward.agent.v1.file_pb2 import EditFileResponse, FileInfo
from sandward.agent.v1.verdict_pb2 import HeldAction
from sandward.wire.errors import Refusal

_MAX_LINE_BYTES = 2000
# Left in a report for the line that says how to go on.
_NOTE_BYTES = 100


class ChangeTool(Work):
    runs_to_its_end = True

    def __init__(self, change: FileChange) -> None:
        self.change = change
        self.kind, self.summary = change.kind, change.summary

    def submit_to(self, judge: Judge) -> None:
        self.change.submit_to(judge)

    def as_held(self) -> HeldAction:
        return self.change.as_held()

    async def perform(self, action: Action) -> Result:
        result = await self.change.perform(action)
        match self.change.answer:
            case EditFileResponse(replacements=count, info=info):
                _say(action, f"replaced {count} in {info.path}\n".encode())
            case FileInfo(size=size, path=path):
                _say(action, f"wrote {size} bytes to {path}\n".encode())
        return result

    def release(self) -> None:
        self.change.release()


class _Look(Work):
    """Gives as many lines as fit in one report."""

    kind = Kind.KIND_TOOL
    quotes_files = True

    def __init__(self, verb: str, path: str, report_bytes: int) -> None:
        self._path = paths.resolve("path", path)
        self._room = report_bytes - _NOTE_BYTES
        self.summary = f"{verb} {as_text(self._path)}"

    def submit_to(self, judge: Judge) -> None:
        judge.declared(self.summary.partition(" ")[0], Risk.P3, self.summary)

    async def perform(self, action: Action) -> Result:
        try:
            with paths.explained(as_text(self._path)):
                _say(action, await asyncio.to_thread(self._gather))
        except Refusal as refusal:
            return Result(outcome=Result.OUTCOME_FAILED, exit_code=125, message=str(refusal))
        return Result(outcome=Result.OUTCOME_EXITED, exit_code=0)

    def _gather(self) -> bytes:
        text = bytearray()
        for count, line in enumerate(self._lines()):
            if text and len(text) + len(line) > self._room:
                return bytes(text) + f"[{self._how_to_go_on(count)}]\n".encode()
            text += line
        return bytes(text)

    def _lines(self) -> Iterator[bytes]:
        raise NotImplementedError

    def _how_to_go_on(self, shown: int) -> str:
        raise NotImplementedError


class ReadTool(_Look):
    def __init__(self, path: str, first_line: int, line_count: int | None, report_bytes: int) -> None:
        super().__init__("read", path, report_bytes)
        self._first, self._count = first_line, line_count

    def _lines(self) -> Iterator[bytes]:
        with open(paths.open_regular(self._path), "rb") as file:
            if b"\0" in file.peek():
                yield f"[binary file: {os.fstat(file.fileno()).st_size} bytes]\n".encode()
                return
            for number in itertools.islice(itertools.count(1), self._count and self._first + self._count - 1):
                line = rest = file.readline(_MAX_LINE_BYTES)
                if not line:
                    return
                cut = 0
                while not rest.endswith(b"\n") and (rest := file.readline(2**20)):
                    cut += len(rest.rstrip(b"\r\n"))
                if number >= self._first:
                    yield b"%d\t%s%s\n" % (
                        number,
                        line.rstrip(b"\r\n"),
                        b" [%d more bytes]" % cut if cut else b"",
                    )

    def _how_to_go_on(self, shown: int) -> str:
        return f"there is more: read on with first_line {self._first + shown}"


class ListTool(_Look):
    def __init__(self, path: str, recursive: bool, report_bytes: int) -> None:
        super().__init__("list", path, report_bytes)
        self._recursive = recursive

    def _lines(self) -> Iterator[bytes]:
        for name, info in listing.walk(self._path, recursive=self._recursive, closed={".git"}):
            details = {FileInfo.TYPE_DIRECTORY: "/", FileInfo.TYPE_SYMLINK: f" -> {info.link_target}"}
            line = as_text(name) + details.get(info.type, f"  ({info.size} bytes)")
            yield line.replace("\n", "\\n").encode() + b"\n"

    def _how_to_go_on(self, shown: int) -> str:
        return f"there are more than these {shown} entries: list a smaller folder"


def _say(action: Action, text: bytes) -> None:
    if text:
        action.output.append(Stream.STREAM_STDOUT, text)
