"""One HTTP request to the E2B endpoint, and its answer."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.types import Send

from sandward.client.errors import InvalidArgumentError, UnauthenticatedError
from sandward.gateway.connections import Connection
from sandward.gateway.e2b.bodies import Body
from sandward.gateway.e2b.calls import Calls
from sandward.gateway.requests import MAX_JSON_BYTES, UPLOAD_STALL_SECONDS
from sandward.gateway.responses import HEADERS
from sandward.gateway.upstream import Upstream

B = TypeVar("B", bound=Body)

# The SDKs keep a connection for five minutes, and don't repeat a request that meets its close.
IDLE_SECONDS = 600
# Well within the minute after which proxies end a quiet answer.
KEEPALIVE_SECONDS = 15


class Exchange:
    def __init__(self, upstream: Upstream, domain: str, request: Request, send: Send) -> None:
        self.upstream, self.domain, self.request = upstream, domain, request
        self.headers, self.query = request.headers, request.query_params
        self.connection: Connection = request.state.connection
        # The media type of an answer that has begun.
        self.streaming = ""
        self._send = send
        self._content = b""

    def with_key(self) -> Calls:
        if not (key := self.headers.get("x-api-key", "").strip()):
            raise UnauthenticatedError("there is no X-API-Key; set E2B_API_KEY to a Sandward key")
        return Calls(self.upstream, key)

    async def read_whole(self, limit: int = MAX_JSON_BYTES) -> None:
        """Before the connection counts as in use, so that a slow sender can't keep it."""
        content = bytearray()
        async for chunk in self.request.stream():
            content += chunk
            if max(len(content), int(self.headers.get("content-length", 0))) > limit:
                raise InvalidArgumentError(f"a body holds at most {limit} bytes", "BODY_TOO_LARGE")
        self._content = bytes(content)

    def body(self, kind: type[B], *, after: int = 0) -> B:
        return kind.of(self._content[after:])

    async def chunks(self, patience: float | None = UPLOAD_STALL_SECONDS) -> AsyncIterator[bytes]:
        """For a body that `read_whole` has not read."""
        stream = self.request.stream()
        while True:
            try:
                async with asyncio.timeout(patience):
                    chunk = await anext(stream, None)
            except TimeoutError:
                raise InvalidArgumentError(f"no more of the body came for {patience} s") from None
            if chunk is None:
                return
            if chunk:
                yield chunk

    def number(self, name: str, default: int) -> int:
        """From the query."""
        text = self.query.get(name) or str(default)
        if not (text.isascii() and text.isdecimal() and len(text) < 19):
            raise InvalidArgumentError(f"{name}: must be a whole number")
        return int(text)

    async def json(self, content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        """With None, it has no body."""
        data = b"" if content is None else json.dumps(content).encode()
        own = {"content-length": str(len(data))} if status != 204 else {}
        await self.start("application/json", status, own | dict(headers or {}))
        await self.write(data, last=True)

    async def start(
        self, media_type: str, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> None:
        own = HEADERS | {"content-type": media_type, "x-accel-buffering": "no"} | dict(headers or {})
        await self.start_as_given(status, [(name.encode(), value.encode()) for name, value in own.items()])
        self.streaming = media_type

    async def start_as_given(self, status: int, headers: Iterable[tuple[bytes, bytes]]) -> None:
        self.streaming = "given"
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})


@contextlib.asynccontextmanager
async def repeating(job: Callable[[], Awaitable[object]], seconds: float) -> AsyncIterator[None]:
    """Does the job that often while the body runs. One that fails is not done again."""

    async def repeat() -> None:
        with contextlib.suppress(Exception):
            while True:
                await asyncio.sleep(seconds)
                await job()

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
