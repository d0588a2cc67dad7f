"""Passes an HTTP request on to one of the workload's servers; and after an upgrade, the connection."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from typing import Any

import h11

from sandward.agent.v1.agent_pb2 import ForwardPortRequest
from sandward.client.errors import FailedPreconditionError, SandwardError
from sandward.gateway.e2b.exchange import Exchange
from sandward.gateway.e2b.inside import Inside
from sandward.gateway.upstream import Answers

TRAFFIC_TOKEN = "e2b-traffic-access-token"
_CHUNK_BYTES = 256 * 1024
_OF_ONE_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"expect"}
_CREDENTIAL = re.compile(rb"\b(swl|swk|e2b)_[0-9a-f]{16}")
_OURS = {TRAFFIC_TOKEN.encode(), b"e2b-sandbox-id", b"e2b-sandbox-port"}


async def forward(exchange: Exchange, inside: Inside, port: int) -> None:
    """Each request has a connection of its own, as the next on the caller's may be for another sandbox."""
    server = h11.Connection(h11.CLIENT)
    upgraded: asyncio.Future[asyncio.StreamReader] = asyncio.Future()

    async def requests() -> AsyncIterator[ForwardPortRequest]:
        yield ForwardPortRequest(data=server.send(_head(exchange, inside, port)))
        async for chunk in exchange.chunks():
            yield ForwardPortRequest(data=server.send(h11.Data(data=chunk)))
        yield ForwardPortRequest(data=server.send(h11.EndOfMessage()))
        # Ending the requests would half-close it, which many servers take for a caller who has left.
        reader = await upgraded
        while data := await reader.read(_CHUNK_BYTES):
            yield ForwardPortRequest(data=data)

    first = ForwardPortRequest(chat_id=inside.chat_id, port=port)
    try:
        async with inside.calls.stream("ForwardPort", first, requests()) as answers:
            await answers.next()
            while isinstance(head := await _next(server, answers), h11.InformationalResponse):
                if head.status_code == 101:
                    return await _tunnel(exchange, head, server, answers, upgraded)
            kept = [
                each for each in head.headers if each[0] not in (*_OF_ONE_HOP, b"transfer-encoding", b"date")
            ]
            await exchange.start_as_given(head.status_code, kept)
            while isinstance(event := await _next(server, answers), h11.Data):
                await exchange.write(bytes(event.data))
            await exchange.write(b"", last=True)
    except FailedPreconditionError as error:
        if error.reason != "PORT_CLOSED":
            raise
        raise SandwardError("The sandbox is running but port is not open", "PORT_CLOSED") from None
    except h11.ProtocolError as error:
        raise SandwardError(f"port {port} gave no HTTP answer: {error}", "PORT_CLOSED") from None
    finally:
        upgraded.cancel()


def _head(exchange: Exchange, inside: Inside, port: int) -> h11.Request:
    scope, host = exchange.request.scope, inside.settings.host_mask.replace("${PORT}", str(port))
    headers = [
        (name.title(), host.encode() if host and name == b"host" else value)
        for name, value in scope["headers"]
        # The workload must not learn a key or a token that its caller sends with everything.
        if name not in _OF_ONE_HOP | _OURS and not _CREDENTIAL.search(value)
    ]
    headers.append((b"Connection", b"Upgrade" if "upgrade" in exchange.headers else b"close"))
    target = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
    return h11.Request(method=scope["method"], target=target, headers=headers)


async def _next(server: h11.Connection, answers: Answers) -> Any:
    while (event := server.next_event()) is h11.NEED_DATA:
        if (answer := await answers.next()) is None or answer.data:
            server.receive_data(answer.data if answer else b"")
    return event


async def _tunnel(
    exchange: Exchange,
    head: h11.InformationalResponse,
    server: h11.Connection,
    answers: Answers,
    upgraded: "asyncio.Future[asyncio.StreamReader]",
) -> None:
    reader, writer = exchange.connection.take_over()
    upgraded.set_result(reader)
    lines = [b"HTTP/1.1 101 Switching Protocols", *map(b": ".join, head.headers.raw_items())]
    with contextlib.closing(writer), contextlib.suppress(Exception):  # Nothing can be said of it now.
        writer.write(b"\r\n".join(lines) + b"\r\n\r\n" + server.trailing_data[0])
        while answer := await answers.next():
            writer.write(answer.data)
            await writer.drain()
    await asyncio.Future()  # The close cancels this. Until then uvicorn would want an answer.
