"""One port for both: a connection that opens as HTTP/2 goes to the gRPC relay, and any other to uvicorn."""

import asyncio
import contextlib
import functools
import logging
import socket
import ssl
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from sandward.gateway.grpc_relay import build_relay
from sandward.gateway.http import HttpGateway
from sandward.gateway.upstream import Upstream
from sandward.wire.endpoint import Endpoint
from sandward.wire.errors import field_refusal
from sandward.wire.piping import join

_HTTP2_OPENING = b"PRI "
_OPENING_SECONDS = 10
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
            listener = stack.enter_context(socket.create_server((host.strip("[]"), int(port)), family=family))
        except OSError as error:
            raise field_refusal("gateway_listen", f"can't bind {listen}: {error.strerror}") from None
        upstream = await stack.enter_async_context(contextlib.aclosing(Upstream(master, escalation)))
        relay = await build_relay(upstream)
        relay_path = f"{stack.enter_context(tempfile.TemporaryDirectory(prefix='sandward-'))}/relay.sock"
        relay.add_insecure_port(f"unix:{relay_path}")
        await relay.start()
        stack.push_async_callback(relay.stop, _SHUTDOWN_GRACE_SECONDS)

        logging.getLogger("uvicorn").setLevel(logging.WARNING)
        config = uvicorn.Config(
            HttpGateway(upstream),
            http=functools.partial(_Sorter, relay_path),  # type: ignore[arg-type]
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
        config.ssl = _tls(*tls_files) if tls_files else None
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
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


class _Sorter(asyncio.Protocol):
    def __init__(self, relay_path: str, **for_uvicorn: Any) -> None:
        self._relay_path = relay_path
        self._for_uvicorn = for_uvicorn
        self._opening = b""

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._timer = asyncio.get_running_loop().call_later(_OPENING_SECONDS, transport.abort)

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._opening += data
        if len(self._opening) < len(_HTTP2_OPENING):
            return
        self._timer.cancel()
        protocol: asyncio.Protocol
        if self._opening.startswith(_HTTP2_OPENING):
            protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader(), self._relay)
        else:
            protocol = H11Protocol(**self._for_uvicorn)
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        protocol.data_received(self._opening)

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            await join((reader, writer), await asyncio.open_unix_connection(self._relay_path))
