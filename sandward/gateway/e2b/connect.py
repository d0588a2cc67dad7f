"""The Connect protocol's streams, in JSON: each message is a flag, its length, and its text."""

import contextlib
import json
import re
import struct
from collections.abc import AsyncIterator
from typing import Any, TypeVar

from sandward.client.errors import InvalidArgumentError
from sandward.gateway.e2b.bodies import Body
from sandward.gateway.e2b.errors import unsupported
from sandward.gateway.e2b.exchange import KEEPALIVE_SECONDS, Exchange, repeating
from sandward.gateway.requests import MAX_JSON_BYTES

B = TypeVar("B", bound=Body)

STREAM = "application/connect+json"
_HEAD = struct.Struct(">BI")
_LAST = 2


def require_json(exchange: Exchange) -> None:
    media_type = exchange.headers.get("content-type", "").partition(";")[0].strip()
    if media_type not in (STREAM, "application/json"):
        raise unsupported(f"the content type {media_type[:100]!r}")
    for name in ("connect-content-encoding", "content-encoding"):
        if exchange.headers.get(name, "identity") != "identity":
            raise unsupported(f"{name} on an RPC")


def only_message(exchange: Exchange, kind: type[B]) -> B:
    return exchange.body(kind, after=_HEAD.size)


async def messages(exchange: Exchange, kind: type[B]) -> AsyncIterator[B]:
    pending = bytearray()
    async for chunk in exchange.chunks(patience=None):
        pending += chunk
        while len(pending) >= _HEAD.size:
            if (end := _HEAD.size + _HEAD.unpack_from(pending)[1]) > MAX_JSON_BYTES:
                raise InvalidArgumentError(f"a message holds at most {MAX_JSON_BYTES} bytes")
            if len(pending) < end:
                break
            yield kind.of(bytes(pending[_HEAD.size : end]))
            del pending[:end]
    if pending:
        raise InvalidArgumentError("the last message is cut short")


def timeout_of(exchange: Exchange) -> float | None:
    text = exchange.headers.get("connect-timeout-ms", "0")
    if not re.fullmatch(r"[0-9]{1,10}(\.[0-9]+)?", text):  # Older SDKs send a fraction.
        raise InvalidArgumentError("Connect-Timeout-Ms: must be a number of at most ten digits")
    return float(text) / 1000 or None


async def send(exchange: Exchange, *contents: dict[str, Any], end: dict[str, Any] | None = None) -> None:
    """With `end`, which holds an error or nothing, the stream is over."""
    if not exchange.streaming:
        await exchange.start(STREAM)
    frames = [_frame(0, each) for each in contents] + ([] if end is None else [_frame(_LAST, end)])
    await exchange.write(b"".join(frames), last=end is not None)


def kept_alive(exchange: Exchange, ping: dict[str, Any]) -> contextlib.AbstractAsyncContextManager[None]:
    """No ping comes before the stream's first message."""

    async def send_ping() -> None:
        if exchange.streaming:
            await send(exchange, ping)

    asked = exchange.headers.get("keepalive-ping-interval", "")
    seconds = int(asked) if asked.isascii() and asked.isdecimal() and len(asked) < 9 else 0
    return repeating(send_ping, min(seconds or KEEPALIVE_SECONDS, KEEPALIVE_SECONDS))


def _frame(flag: int, content: dict[str, Any]) -> bytes:
    text = json.dumps(content, separators=(",", ":")).encode()
    return _HEAD.pack(flag, len(text)) + text
