"""One port for both: a connection that opens as HTTP/2 goes to the gRPC relay, and any other to uvicorn."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import uvicorn
from opentelemetry.metrics import NoOpMeterProvider
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from sandward.gateway.connections import Connection, accept_connections
from sandward.gateway.grpc_relay import Relay
from sandward.gateway.http import HttpGateway
from sandward.gateway.metrics import GatewayMetrics
from sandward.gateway.upstream import Upstream
from sandward.wire.endpoint import Endpoint
from sandward.wire.errors import field_refusal

_HTTP2_OPENING = b"PRI "
_BACKLOG = 2048
_SHUTDOWN_GRACE_SECONDS = 1
# The second leaves it to a connection's own deadline.
_KEEP_ALIVE_SECONDS, _NEVER_SECONDS = 5, 10**6


@contextlib.asynccontextmanager
async def running_gateway(
    listen: str,
    master: Endpoint,
    escalation: Endpoint,
    tls_files: tuple[Path, Path] | None,
    metrics: GatewayMetrics | None = None,
) -> AsyncIterator[str]:
    """Serve while the body runs, giving it the URL. `tls_files` are the certificate and its key."""
    async with contextlib.AsyncExitStack() as stack:
        upstream = await stack.enter_async_context(contextlib.aclosing(Upstream(master, escalation)))
        metrics = metrics or GatewayMetrics(NoOpMeterProvider())
        http, relay = HttpGateway(upstream, metrics), Relay(upstream, metrics)
        yield await _serve(stack, "gateway_listen", listen, tls_files, http, relay)


@contextlib.asynccontextmanager
async def running_e2b_endpoint(
    listen: str,
    master: Endpoint,
    domain: str | None,
    tls_files: tuple[Path, Path] | None,
    metrics: GatewayMetrics,
) -> AsyncIterator[str]:
    from sandward.gateway.e2b.app import E2bGateway  # Few gateways need it.

    async with contextlib.AsyncExitStack() as stack:
        upstream = await stack.enter_async_context(contextlib.aclosing(Upstream(master, master)))
        app = await stack.enter_async_context(contextlib.aclosing(E2bGateway(upstream, domain, metrics)))
        yield await _serve(stack, "e2b_listen", listen, tls_files, app, None)


async def _serve(
    stack: contextlib.AsyncExitStack,
    key: str,
    listen: str,
    tls_files: tuple[Path, Path] | None,
    app: ASGIApp,
    relay: Relay | None,
) -> str:
    host, _, port = listen.rpartition(":")
    try:
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        listener = stack.enter_context(
            socket.create_server((host.strip("[]"), int(port)), family=family, backlog=_BACKLOG)
        )
    except OSError as error:
        raise field_refusal(key, f"can't bind {listen}: {error.strerror}") from None
    if tls := _tls(*tls_files) if tls_files else None:
        # A client that offers both, as curl does, is no gRPC client.
        tls.set_alpn_protocols(["http/1.1", "h2"] if relay else ["http/1.1"])
    logging.getLogger("uvicorn").setLevel(logging.WARNING)
    config = uvicorn.Config(
        app,
        http=_Http,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_GRACE_SECONDS,
        timeout_keep_alive=_NEVER_SECONDS if relay is None else _KEEP_ALIVE_SECONDS,
    )
    config.load()
    server = _Server(config)

    def sort(connection: Connection, opening: bytes) -> asyncio.Protocol:
        if relay and opening.startswith(_HTTP2_OPENING):
            return relay.protocol_for(connection)
        return _Http(config, server.server_state, {"connection": connection})

    # Connections close last, so that calls can end within their grace.
    accepting = asyncio.create_task(accept_connections(listener, tls, sort))
    stack.push_async_callback(asyncio.wait, [accepting])
    stack.callback(accepting.cancel)
    if relay:
        await stack.enter_async_context(relay.running(_SHUTDOWN_GRACE_SECONDS))
    # With no socket of its own, uvicorn only keeps the date header, and ends its requests at the close.
    serving = asyncio.create_task(server.serve([]))
    stack.push_async_callback(asyncio.wait, [serving])
    stack.callback(setattr, server, "should_exit", True)
    return f"{'https' if tls_files else 'http'}://{host}:{listener.getsockname()[1]}"


def _tls(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise field_refusal("tls", f"{certificate} and {key} can't be used: {error}") from None
    return context


class _Http(H11Protocol):
    def _should_upgrade(self) -> bool:
        return False  # The application answers those too, so uvicorn has nothing to warn of.


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They are the command's to handle.
