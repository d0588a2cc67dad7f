"""Speaks HTTP to a workload, and carries what the router lets through. One request for each connection."""

import asyncio
import contextlib
import functools
import ssl
from collections.abc import Awaitable, Callable, Iterable
from http import HTTPStatus
from typing import IO, TYPE_CHECKING

import h11

from master_service.adapter.egress.parent_proxy import ParentProxy, ParentRefused, is_parents_error
from master_service.adapter.egress.peer import CHUNK_BYTES, Peer
from master_service.adapter.egress.routing import Asker, Route, Router, Stopped
from sandward.wire.hosts import host_and_port
from sandward.wire.piping import Stream

if TYPE_CHECKING:
    from master_service.adapter.egress.holding import Holder

_MAX_CONNECTIONS = 256
_HEAD_SECONDS = 30
_CONNECT_SECONDS = 10
_TUNNEL_SECONDS = 30
_AS_IT_COMES = contextlib.nullcontext()
_HOP_HEADERS = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"upgrade"}
_WEBSOCKET_HEADERS = [(b"connection", b"Upgrade"), (b"upgrade", b"websocket")]


class Proxy:
    def __init__(
        self, router: Router, record: Callable[[str, str], Awaitable[None]], holder: "Holder | None" = None
    ) -> None:
        """`holder` is for a policy that asks about hosts or requests."""
        self._router, self._holder = router, holder
        self._record = record
        self._open = 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        near = Peer(h11.SERVER, (reader, writer))
        self._open += 1
        try:
            with contextlib.closing(writer), contextlib.suppress(OSError, h11.ProtocolError):
                try:
                    await self._carry(near)
                except Stopped as stopped:
                    if stopped.destination:
                        await self._record(stopped.destination, str(stopped))
                    await near.refuse(stopped)
        finally:
            self._open -= 1

    async def _carry(self, near: Peer) -> None:
        if self._open > _MAX_CONNECTIONS:
            raise Stopped(503, f"{_MAX_CONNECTIONS} connections are open, which is the limit")
        try:
            async with asyncio.timeout(_HEAD_SECONDS):
                asker = await self._holder.asker(near) if self._holder else Asker()
                request = await near.receive()
        except h11.RemoteProtocolError as error:
            raise Stopped(
                error.error_status_hint, "the request is not HTTP, or its head is too long"
            ) from None
        if not isinstance(request, h11.Request):
            return
        if len({name for name, _ in request.headers} & {b"content-length", b"transfer-encoding"}) > 1:
            raise Stopped(400, "the request has both Content-Length and Transfer-Encoding")
        route = await self._router.route(request.method.decode(), request.target.decode(), asker)
        async with (
            self._holder.cleared(request, route, near, asker) if self._holder else _AS_IT_COMES as body
        ):
            await _pass_on(request, route, near, body)


async def _pass_on(request: h11.Request, route: Route, near: Peer, body: IO[bytes] | None) -> None:
    # Many parents allow CONNECT only to port 443, so plain HTTP is handed to them as it is.
    tunnelled = request.method == b"CONNECT" or route.tls or _asks_for_websocket(request)
    relay = None if tunnelled else route.parent
    far = Peer(h11.CLIENT, await (_dial_parent(relay) if relay else _connect(route)))
    with contextlib.closing(far.stream[1]):
        if request.method == b"CONNECT":
            await near.send(h11.Response(status_code=200, headers=[], reason=b"Connected"))
            await near.splice(far)
        else:
            await _exchange(request, route, near, far, relay, body)


async def _connect(route: Route) -> Stream:
    if route.parent:
        return await _connect_through(route.parent, route)
    host, port = host_and_port(route.destination)
    tls, name = (tls_context(), host) if route.tls else (None, None)
    for address in route.addresses:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                return await asyncio.open_connection(address, port, ssl=tls, server_hostname=name)
        except OSError as error:
            cause = _cause(error)
    raise Stopped(502, f"{route.destination} can't be reached: {cause}")


async def _dial_parent(parent: ParentProxy) -> Stream:
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await asyncio.open_connection(*host_and_port(parent.destination))
    except OSError as error:
        raise Stopped(502, f"the parent proxy can't be reached: {_cause(error)}") from None


async def _connect_through(parent: ParentProxy, route: Route) -> Stream:
    stream = await _dial_parent(parent)
    try:
        async with asyncio.timeout(_TUNNEL_SECONDS):
            await parent.open_tunnel(stream, route.destination)
            if route.tls:
                await stream[1].start_tls(tls_context(), server_hostname=host_and_port(route.destination)[0])
    except (OSError, ParentRefused) as error:
        stream[1].close()
        cause = f"{_cause(error)}, through the parent proxy" if isinstance(error, OSError) else error
        raise Stopped(502, f"{route.destination} can't be reached: {cause}") from None
    return stream


def _cause(error: OSError) -> str:
    return getattr(error, "verify_message", "") or type(error).__name__


async def _exchange(
    request: h11.Request,
    route: Route,
    near: Peer,
    far: Peer,
    relay: ParentProxy | None,
    body: IO[bytes] | None,
) -> None:
    """`relay` is set if `far` is that proxy, and not the destination. `body`, if it has come already."""
    own = [(b"host", route.authority.encode()), *(relay.headers if relay else ())]
    target = f"http://{route.authority}{route.target}" if relay else route.target
    if route.upstream:
        name, _, value = route.upstream.header.encode().partition(b":")
        own.append((name.lower(), value.strip()))
    headers = _headers(request.headers, own, websocket=_asks_for_websocket(request))
    await far.send(h11.Request(method=request.method, target=target, headers=headers))

    async def send_body() -> None:
        with contextlib.suppress(OSError, h11.ProtocolError):
            await (_send_held(body, far) if body else _copy_body(near, far))
            # Returns when the workload leaves, and the answer is no longer wanted.
            near.connection.receive_data(await near.stream[0].read(1))
        if near.stream[0].at_eof():
            far.stream[1].transport.abort()

    sending = asyncio.create_task(send_body())
    try:
        try:
            while isinstance(response := await far.receive(), h11.InformationalResponse):
                await near.send(response)
                if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
                    sending.cancel()
                    await asyncio.wait([sending])  # A stream takes one reader at a time.
                    return await near.splice(far)
        except (OSError, h11.RemoteProtocolError):
            raise Stopped(502, f"{route.destination} did not answer in HTTP") from None
        if isinstance(response, h11.Response):
            if relay and is_parents_error(response.status_code, response.headers):
                cause = ParentRefused(response.status_code)
                raise Stopped(502, f"{route.destination} can't be reached: {cause}")
            headers = _headers(response.headers, [])
            await near.send(
                h11.Response(status_code=response.status_code, headers=headers, reason=response.reason)
            )
            await _copy_body(far, near)
    finally:
        sending.cancel()


async def _copy_body(source: Peer, target: Peer) -> None:
    while isinstance(event := await source.receive(), h11.Data):
        await target.send(event)
    if isinstance(event, h11.EndOfMessage):
        await target.send(h11.EndOfMessage())


async def _send_held(body: IO[bytes], target: Peer) -> None:
    while data := body.read(CHUNK_BYTES):
        await target.send(h11.Data(data))
    await target.send(h11.EndOfMessage())


def _asks_for_websocket(request: h11.Request) -> bool:
    """No other upgrade is passed on: after one to HTTP/2, a workload could ask an upstream for any path."""
    return any((name, value.lower()) == (b"upgrade", b"websocket") for name, value in request.headers)


def _headers(
    given: Iterable[tuple[bytes, bytes]], own: list[tuple[bytes, bytes]], *, websocket: bool = False
) -> list[tuple[bytes, bytes]]:
    dropped = _HOP_HEADERS | {name for name, _ in own}
    hop = _WEBSOCKET_HEADERS if websocket else [(b"connection", b"close")]
    return [*own, *(each for each in given if each[0] not in dropped), *hop]


@functools.cache
def tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()
