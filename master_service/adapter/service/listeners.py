"""Where the master listens."""

import socket

import grpc

from master_service.adapter.settings.config import Config
from sandward.wire.errors import Reason, Refusal

DEFAULT_PORT = 7411


def listen(
    server: grpc.aio.Server, config: Config, unix_socket: str | None, only_escalation: bool
) -> list[str]:
    """Bind the unix socket and each configured address. Gives them as clients write them."""
    bound = []
    if unix_socket:
        server.add_insecure_port(unix_socket)
        bound.append(unix_socket)
    for address in (
        [_default_address(DEFAULT_PORT + only_escalation)] if config.listen is None else config.listen
    ):
        try:
            if config.tls:
                pair = (config.tls.key.read_bytes(), config.tls.certificate.read_bytes())
                port = server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
            else:
                port = server.add_insecure_port(address)
        except RuntimeError:
            causes = "it is in use or not this machine's" + (
                ", or the TLS files are bad" if config.tls else ""
            )
            raise Refusal(Reason.INVALID_FIELD, f"listen: can't bind {address}: {causes}") from None
        bound.append(f"{'grpcs://' if config.tls else ''}{address.rpartition(':')[0]}:{port}")
    return bound


def _default_address(port: int) -> str:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return "127.0.0.1:0"
    return f"127.0.0.1:{port}"
