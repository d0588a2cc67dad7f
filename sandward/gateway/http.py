"""The public methods over HTTP, as an ASGI application."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Mapping
from typing import Any

from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from sandward.gateway.connections import Connection
from sandward.gateway.console import console_response, is_for_the_console
from sandward.gateway.leaving import until_the_caller_leaves
from sandward.gateway.metrics import GatewayMetrics, Measurement
from sandward.gateway.openapi import HEALTH_PATH, OPENAPI_PATH, openapi_document
from sandward.gateway.requests import body_parts, first_request, timeout_of
from sandward.gateway.responses import HEADERS, as_json, error_json, error_response, event
from sandward.gateway.routes import Route, find_route
from sandward.gateway.upstream import Answers, Caller, Failed, Upstream
from sandward.wire import heartbeats
from sandward.wire.errors import Refusal
from sandward.wire.serving import INTERNAL_ERROR
from sandward.wire.status import status_of

# An error that comes this soon after a stream opens gets an HTTP status, and a later one an event.
_REFUSAL_SECONDS = 0.25

logger = logging.getLogger(__name__)


class HttpGateway:
    def __init__(self, upstream: Upstream, metrics: GatewayMetrics) -> None:
        self._upstream = upstream
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await until_the_caller_leaves(scope, receive, lambda request: self._answer(request, send))

    async def _answer(self, request: Request, send: Send) -> None:
        with self._metrics.request("http") as measurement:
            await _Exchange(self._upstream, request, send, measurement).answer()


class _Exchange:
    def __init__(self, upstream: Upstream, request: Request, send: Send, measurement: Measurement) -> None:
        self._upstream = upstream
        self._measurement = measurement
        self._request = request
        self._send = send
        self._connection: Connection = request.state.connection
        self._streaming = ""

    async def answer(self) -> None:
        try:
            await self._dispatch()
        except Refusal as refusal:
            await self._fail(status_of(refusal))
        except Failed as failure:
            await self._fail(failure.status)
        except ClientDisconnect:
            self._measurement.code = "CANCELLED"
        except Exception:
            logger.exception("a request to the gateway failed")
            await self._fail(INTERNAL_ERROR)

    async def _dispatch(self) -> None:
        verb, path = self._request.method, self._request.scope["raw_path"]
        if verb in ("GET", "HEAD") and path == HEALTH_PATH.encode():
            self._measurement.operation = "health"
            with self._connection.in_use():
                await self._upstream.check_health()
            await self._json({"status": "SERVING"})
        elif verb == "GET" and path == OPENAPI_PATH.encode():
            self._measurement.operation = "openapi"
            await self._json(openapi_document())
        elif is_for_the_console(verb, path):
            self._measurement.operation = "console"
            await console_response(self._request)(self._request.scope, self._request.receive, self._send)
        else:
            await self._relay(*find_route(verb, path))

    async def _relay(self, route: Route, variables: dict[str, str]) -> None:
        request, self._measurement.operation = self._request, route.method.name
        caller = Caller.of(route.method, request.headers, timeout_of(request))
        first = await first_request(route, variables, request)
        rest = body_parts(route, request) if route.method.client_streaming else None
        with self._connection.in_use():
            async with self._upstream.call(route.method, caller, first, rest) as answers:
                if route.response_body:
                    await self._bytes(answers, route.response_body)
                elif route.method.server_streaming:
                    await self._events(answers)
                else:
                    await self._json(as_json(await answers.only()))

    async def _json(self, content: Mapping[str, Any]) -> None:
        await JSONResponse(content, headers=HEADERS)(self._request.scope, self._request.receive, self._send)

    async def _bytes(self, answers: Answers, field: str) -> None:
        message = await answers.next()
        await self._start("application/octet-stream")
        while message is not None:
            await self._write(getattr(message, field))
            message = await answers.next()
        await self._write(b"", last=True)

    async def _events(self, answers: Answers) -> None:
        await answers.opened()
        patience = _REFUSAL_SECONDS
        while True:
            async with _reading(answers) as reading:
                while not (await asyncio.wait([reading], timeout=patience))[0]:
                    await self._write_event(b":\n\n")
                    patience = heartbeats.SECONDS
                message, patience = reading.result(), heartbeats.SECONDS
            if message is None:
                return await self._write_event(event({}, "end"), last=True)
            await self._write_event(event(as_json(message)))

    async def _fail(self, status: Status) -> None:
        self._measurement.failed(status)
        if not self._streaming:
            await error_response(status)(self._request.scope, self._request.receive, self._send)
        elif self._streaming == "text/event-stream":
            await self._write_event(event(error_json(status), "error"), last=True)
        # A download is left without its last chunk, which a client takes for a broken one.

    async def _write_event(self, data: bytes, *, last: bool = False) -> None:
        if not self._streaming:
            await self._start("text/event-stream")
        await self._write(data, last=last)

    async def _start(self, media_type: str) -> None:
        self._streaming = media_type
        headers = HEADERS | {"content-type": media_type, "x-accel-buffering": "no"}
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": 200, "headers": encoded})

    async def _write(self, data: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})


@contextlib.asynccontextmanager
async def _reading(answers: Answers) -> AsyncIterator["asyncio.Task[Any]"]:
    task = asyncio.create_task(answers.next())
    try:
        yield task
    finally:
        task.cancel()
