"""Turns what a kernel says about one piece of code into its action's output. None of it is trusted."""

import asyncio
import base64
import collections
import contextlib
import itertools
import json
import re
from typing import Any

from agent_service.actions.action import Action
from agent_service.actions.output import Stream
from agent_service.interpreter.channel import MAX_MESSAGE_BYTES, Message
from sandward.agent.v1.agent_pb2 import ActionEvent, CodeError, Display

_DISPLAY_BYTES, _RETAINED_BYTES = 3 * 2**20, 16 * 2**20
_MAX_DISPLAYS, _MAX_RETAINED, _MAX_TYPES = 1000, 4000, 16
_ERROR_BYTES, _NAME_BYTES = 64 * 1024, 200
_CHUNK_BYTES = 256 * 1024
_MIME_TYPE = re.compile(r"[\w.+-]{1,20}/[\w.+-]{1,60}", re.ASCII)
_IN_BASE64 = re.compile(r"image/(?!svg).*|application/pdf")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_DISPLAYS = ("execute_result", "display_data", "update_display_data")


class Retained:
    """The limit on the displays and errors of all actions together. The oldest give way."""

    def __init__(self) -> None:
        self._kept: collections.deque[tuple[list[tuple[int, ActionEvent]], int, int]] = collections.deque()
        self._bytes = 0
        # One for all, so that what has given way costs next to nothing.
        self._gone = {
            "display": ActionEvent(display=Display(omitted=["*/*"])),
            "error": ActionEvent(error=CodeError(name="Error", value="no longer retained")),
        }

    def show(self, action: Action, event: ActionEvent) -> None:
        self._kept.append((action.shown, len(action.shown), size := event.ByteSize()))
        self._bytes += size
        action.show(event)
        while self._bytes > _RETAINED_BYTES or len(self._kept) > _MAX_RETAINED:
            shown, index, size = self._kept.popleft()
            offset, old = shown[index]
            shown[index] = (offset, self._gone[str(old.WhichOneof("event"))])
            self._bytes -= size


class Outputs:
    def __init__(self, action: Action, retained: Retained, for_a_model: bool) -> None:
        self._action, self._retained, self._for_a_model = action, retained, for_a_model
        self.request_id = ""
        self.error: CodeError | None = None
        self._displays = 0
        loop = asyncio.get_running_loop()
        self.begun: asyncio.Future[None] = loop.create_future()
        self.idle: asyncio.Future[None] = loop.create_future()
        # Whether the code ran to its end.
        self.reply: asyncio.Future[bool] = loop.create_future()

    def take(self, message: Message) -> None:
        content = message.content or {}
        if message.kind != "stream" and message.parent != self.request_id:
            return  # A thread that earlier code left running may still print.
        match message.kind:
            case kind if message.content is None and kind in ("stream", *_DISPLAYS):
                self._note(
                    f"an output was left out: it is over {MAX_MESSAGE_BYTES >> 20} MiB, or too intricate"
                )
            case "stream":
                stream = Stream.STREAM_STDERR if content.get("name") == "stderr" else Stream.STREAM_STDOUT
                self._print(stream, _encoded(content.get("text")))
            case "execute_input" if not self.begun.done():
                self.begun.set_result(None)
                if isinstance(count := content.get("execution_count"), int) and 0 < count < 2**31:
                    self._action.record.execution_count = int(count)
            case kind if kind in _DISPLAYS and isinstance(bundle := content.get("data"), dict):
                self._display(bundle, is_main_result=kind == "execute_result")
            case "error":
                self.error = _error(content)
            case "execute_reply" if not self.reply.done():
                self.reply.set_result(content.get("status") == "ok")
                if not self.reply.result():
                    self.error = self.error or _error(content)
            case "status" if content.get("execution_state") == "idle" and not self.idle.done():
                self.idle.set_result(None)

    def fail(self, error: CodeError) -> None:
        self._retained.show(self._action, ActionEvent(error=error))
        if self._for_a_model:
            self._line(Stream.STREAM_STDERR, (error.traceback or f"{error.name}: {error.value}").encode())

    def _display(self, bundle: dict[str, Any], *, is_main_result: bool) -> None:
        self._displays += 1
        if self._displays > _MAX_DISPLAYS + is_main_result:
            if self._displays == _MAX_DISPLAYS + 1:
                self._note(f"displays past the first {_MAX_DISPLAYS} are left out")
            self._displays = _MAX_DISPLAYS + 1 + is_main_result
            return
        event = ActionEvent(display=Display(is_main_result=is_main_result, offset=self._action.output.end))
        display, room = event.display, _DISPLAY_BYTES
        kinds = itertools.islice(filter(_MIME_TYPE.fullmatch, bundle), _MAX_TYPES)
        forms = {kind: _form(kind, bundle[kind]) for kind in kinds}
        for kind, data in sorted(forms.items(), key=lambda pair: len(pair[1] or b"")):
            if data is None or len(data) > room:
                display.omitted.append(kind)
            else:
                display.data[kind], room = data, room - len(data)
        self._retained.show(self._action, event)
        if self._for_a_model:
            plain = display.data.get("text/markdown") or display.data.get("text/plain", b"")
            images = [f"[{kind}]".encode() for kind in display.data if kind.startswith("image/")]
            omitted = [f"[{kind} was left out]".encode() for kind in display.omitted]
            self._line(Stream.STREAM_STDOUT, b" ".join([plain, *images, *omitted]))

    def _note(self, text: str) -> None:
        self._line(Stream.STREAM_STDERR, f"[{text}]".encode())

    def _line(self, stream: Stream.ValueType, text: bytes) -> None:
        log = self._action.output
        mid_line = log.retained(max(log.end - 1, 0), log.end) not in (b"", b"\n")
        self._print(stream, b"\n" * mid_line + text + b"\n")

    def _print(self, stream: Stream.ValueType, data: bytes) -> None:
        for start in range(0, len(data), _CHUNK_BYTES):
            self._action.output.append(stream, data[start : start + _CHUNK_BYTES])


def _encoded(text: object) -> bytes:
    return text.encode(errors="replace") if isinstance(text, str) else b""


def _form(kind: str, value: object) -> bytes | None:
    with contextlib.suppress(ValueError, RecursionError):
        if not isinstance(value, str) or kind.endswith("json"):
            return json.dumps(value).encode()
        return base64.b64decode(value) if _IN_BASE64.fullmatch(kind) else _encoded(value)
    return None


def _error(content: dict[str, Any]) -> CodeError:
    def plain(data: bytes) -> str:
        return _COLOUR.sub("", data.decode(errors="ignore"))

    lines = content.get("traceback")
    return CodeError(
        name=plain(_encoded(content.get("ename"))[:_NAME_BYTES]) or "Error",
        value=plain(_encoded(content.get("evalue"))[:_ERROR_BYTES]),
        traceback=plain(b"\n".join(map(_encoded, lines if isinstance(lines, list) else ()))[-_ERROR_BYTES:]),
    )
