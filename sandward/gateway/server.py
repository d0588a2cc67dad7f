"""One port for both: a connection that opens as HTTP/2 goes to the gRPC relay, and any other to uvicorn."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from sandward.gateway.connections import Connection, accept_connections
from sandward.gateway.grpc_relay import Relay
from sandward.gateway.http import HttpGateway
from sandward.gateway.upstream import Upstream
from sandward.wire.endpoint import Endpoint
from sandward.wire.errors import field_refusal

_HTTP2_OPENING = b"PRI "
_BACKLOG = 2048
_SHUTDOWN_GRACE_SECONDS = 1


@contextlib.asynccontextmanager
async def running_gateway(
    listen: str, master: Endpoint, escalation: Endpoint, tls_files: tuple[Path, Path] | None
) -> AsyncIterator[str]:
    """Serve while the body runs, giving it the URL. `tls_files` are the certificate and its key."""
    host, _, port = listen.rpartition(":")
    async with contextlib.AsyncExitStack() as stack:
        try:
            family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
            listener = stack.enter_context(
                socket.create_server((host.strip("[]"), int(port)), family=family, backlog=_BACKLOG)
            )
        except OSError as error:
            raise field_refusal("gateway_listen", f"can't bind {listen}: {error.strerror}") from None
        upstream = await stack.enter_async_context(contextlib.aclosing(Upstream(master, escalation)))
        relay = Relay(upstream)
        tls = _tls(*tls_files) if tls_files else None

        logging.getLogger("uvicorn").setLevel(logging.WARNING)
        config = uvicorn.Config(
            HttpGateway(upstream),
            http=H11Protocol,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_GRACE_SECONDS,
        )
        config.load()
        server = _Server(config)

        def sort(connection: Connection, opening: bytes) -> asyncio.Protocol:
            if opening.startswith(_HTTP2_OPENING):
                return relay.protocol_for(connection)
            return H11Protocol(config, server.server_state, {"connection": connection})

        # Connections close last, so that calls can end within their grace.
        accepting = asyncio.create_task(accept_connections(listener, tls, sort))
        stack.push_async_callback(asyncio.wait, [accepting])
        stack.callback(accepting.cancel)
        await stack.enter_async_context(relay.running(_SHUTDOWN_GRACE_SECONDS))
        # With no socket of its own, uvicorn only keeps the date header, and ends its requests at the close.
        serving = asyncio.create_task(server.serve([]))
        stack.push_async_callback(asyncio.wait, [serving])
        stack.callback(setattr, server, "should_exit", True)
        yield f"{'https' if tls_files else 'http'}://{host}:{listener.getsockname()[1]}"


def _tls(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise field_refusal("tls", f"{certificate} and {key} can't be used: {error}") from None
    # A client that offers both, as curl does, is no gRPC client.
    context.set_alpn_protocols(["http/1.1", "h2"])
    return context


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They are the command's to handle.
