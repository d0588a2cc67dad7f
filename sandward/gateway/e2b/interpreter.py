"""The code interpreter's port: running code, and contexts."""

import asyncio
import base64
import codecs
import contextlib
import json
import re
import time
from typing import Any

from sandward.agent.v1 import interpreter_pb2 as pb
from sandward.agent.v1.action_pb2 import Action, Result
from sandward.agent.v1.agent_pb2 import ActionEvent, Display, Output
from sandward.client.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    UnavailableError,
)
from sandward.gateway.e2b.bodies import Body
from sandward.gateway.e2b.errors import gone, unsupported
from sandward.gateway.e2b.exchange import Exchange, repeating
from sandward.gateway.e2b.inside import Inside
from sandward.wire.boot import STOPPED
from sandward.wire.text import enum_word

# As E2B's: the Python SDK's `timeout` counts from the last line, so a shorter one must not be kept alive.
_KEEPALIVE_SECONDS = 5
_PYTHON = "python"
_LANGUAGES = {"js": "javascript", "ts": "typescript"}
_FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
}


class _Code(Body):
    code: str
    context_id: str = ""
    language: str = ""
    env_vars: dict[str, str] = {}


class _Context(Body):
    language: str = _PYTHON
    cwd: str = ""


async def serve(exchange: Exchange, inside: Inside) -> None:
    chat_id, calls = inside.chat_id, inside.calls
    match exchange.request.method, *exchange.request.scope["path"].strip("/").split("/"):
        case "POST", "execute":
            await _execute(exchange, inside)
        case "POST", "contexts":
            wanted = exchange.body(_Context)
            await exchange.json(_described(await _create(inside, wanted.language, wanted.cwd)))
        case "GET", "contexts":
            await _default_context(inside, _PYTHON)
            await exchange.json(list(map(_described, await _contexts(inside))))
        case "POST", "contexts", context_id, "restart":
            await calls.ask(
                "RestartContext", pb.RestartContextRequest(chat_id=chat_id, context_id=context_id)
            )
            await exchange.json({})
        case "DELETE", "contexts", context_id:
            await calls.ask("DeleteContext", pb.DeleteContextRequest(chat_id=chat_id, context_id=context_id))
            await exchange.json({})
        case "GET", "health":
            await exchange.json("OK")
        case _:
            raise unsupported(f"{exchange.request.method} {exchange.request.scope['path'][:200]}")


async def _execute(exchange: Exchange, inside: Inside) -> None:
    wanted = exchange.body(_Code)
    if wanted.context_id and wanted.language:
        raise InvalidArgumentError("only one of context_id and language can be given")
    context = await (
        _known_context(inside, wanted.context_id)
        if wanted.context_id
        else _default_context(inside, wanted.language or _PYTHON)
    )
    request = pb.RunCodeRequest(
        chat_id=inside.chat_id, code=wanted.code, context_id=context.context_id, lossless=True
    )
    request.env.update((inside.variables() if context.language == _PYTHON else {}) | wanted.env_vars)

    async def send(*lines: dict[str, Any]) -> None:
        if not exchange.streaming:
            await exchange.start("application/x-ndjson")
        await exchange.write("".join(json.dumps(each) + "\n" for each in lines).encode())

    run = _Run(inside)
    try:
        async with (
            inside.calls.stream("RunCode", request) as events,
            repeating(lambda: send({"type": "keepalive"}), _KEEPALIVE_SECONDS),
        ):
            while event := await events.next():
                if lines := run.lines_for(event):
                    await send(*lines)
    except asyncio.CancelledError:
        if run.action.action_id and not run.action.HasField("result"):
            await inside.signal_on_leaving(run.action.action_id, "INT")
        raise
    if not run.action.HasField("result"):
        raise UnavailableError("the code's stream ended before the code")
    await exchange.write(b"", last=True)


class _Run:
    def __init__(self, inside: Inside) -> None:
        self.action, self._inside, self._failed = Action(), inside, False
        self._decoders = {
            each: codecs.getincrementaldecoder("utf-8")("replace") for each in Output.Stream.values()
        }

    def lines_for(self, event: ActionEvent) -> list[dict[str, Any]]:
        match event.WhichOneof("event"):
            case "output" if text := self._decoders[event.output.stream].decode(event.output.data):
                return [_printed(enum_word(Output.Stream, event.output.stream), text)]
            case "gap":
                return [_printed("stderr", f"\n[{event.gap.size} bytes were lost]\n")]
            case "display":
                left_out = [
                    _printed("stderr", f"[{each} was too large to show]\n") for each in event.display.omitted
                ]
                return [*left_out, _result(event.display)]
            case "error":
                self._failed, error = True, event.error
                return [
                    {"type": "error", "name": error.name, "value": error.value, "traceback": error.traceback}
                ]
            case "action":
                self.action = event.action
                return self._ending(event.action.result) if event.action.HasField("result") else []
        return []

    def _ending(self, result: Result) -> list[dict[str, Any]]:
        if result.message == STOPPED:
            raise gone(self._inside.sandbox.sandbox_id, "it was stopped while the code ran")
        if result.outcome == Result.OUTCOME_FAILED_TO_START:
            raise FailedPreconditionError(result.message)
        name = enum_word(Result.Outcome, result.outcome).title().replace("_", "")
        error = {"type": "error", "name": name, "value": result.message, "traceback": ""}
        count = {"type": "number_of_executions", "execution_count": self.action.execution_count}
        unexplained = bool(result.exit_code) and not self._failed
        return [
            *[error] * unexplained,
            *[count] * bool(self.action.execution_count),
            {"type": "end_of_execution"},
        ]


def _printed(stream: str, text: str) -> dict[str, Any]:
    return {"type": stream, "text": text, "timestamp": time.time_ns()}


def _result(display: Display) -> dict[str, Any]:
    result: dict[str, Any] = {"type": "result", "is_main_result": display.is_main_result}
    for media_type, content in display.data.items():
        value: Any = content.decode(errors="replace")
        if media_type.endswith("json"):
            with contextlib.suppress(ValueError, RecursionError):
                value = json.loads(value)
        elif media_type.startswith(("image/", "application/pdf")) and not media_type.endswith("xml"):
            value = base64.b64encode(content).decode()
        elif media_type == "text/plain" and (quoted := re.fullmatch(r"""(['"])(.*)\1""", value, re.DOTALL)):
            value = quoted[2]
        (result if media_type in _FORMATS else result.setdefault("extra", {}))[
            _FORMATS.get(media_type, media_type)
        ] = value
    return result


async def _create(inside: Inside, language: str, cwd: str, request_id: str = "") -> pb.CodeContext:
    request = pb.CreateContextRequest(
        chat_id=inside.chat_id, language=language, cwd=inside.path(cwd), request_id=request_id
    )
    request.language = _LANGUAGES.get(language.lower(), language.lower())
    context: pb.CodeContext = await inside.calls.ask("CreateContext", request)
    return context


async def _default_context(inside: Inside, language: str) -> pb.CodeContext:
    """Not the sandbox agent's own default, which starts in the workspace."""
    return await _create(
        inside, language, "", f"e2b {_LANGUAGES.get(language.lower(), language.lower())[:100]}"
    )


async def _known_context(inside: Inside, context_id: str) -> pb.CodeContext:
    for context in await _contexts(inside):
        if context.context_id == context_id:
            return context
    raise NotFoundError(f"context {context_id[:100]} not found")


async def _contexts(inside: Inside) -> list[pb.CodeContext]:
    return await inside.calls.all_of(
        "ListContexts", pb.ListContextsRequest(chat_id=inside.chat_id), "contexts"
    )


def _described(context: pb.CodeContext) -> dict[str, str]:
    return {"id": context.context_id, "language": context.language, "cwd": context.cwd}
