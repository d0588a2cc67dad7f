"""Where a server is, and how to dial it."""

from dataclasses import dataclass
from typing import Any

import grpc

TLS_SCHEME = "grpcs://"
# In the metadata of an outage's error, if the call may have reached the server before that went.
INTERRUPTED = "interrupted"
_OPTIONS = [
    # A restarted server has its old address, and must not inherit that connection's backoff.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # With a small fixed window, the agent can tell a slow reader from one that has stalled.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2**18),
    ("grpc.http2.max_frame_size", 2**20),
]
# A server whose machine has gone closes no connection. The timeout is also TCP's limit for data that gets no
# acknowledgement. A server takes pings no more often than every five minutes.
_KEEP_ALIVE = [
    ("grpc.keepalive_time_ms", 360_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]


def is_broken_connection(code: grpc.StatusCode, details: str) -> bool:
    """For gRPC's own errors. A proxy resets a stream when its server goes, or is quiet for too long."""
    return code == grpc.StatusCode.UNAVAILABLE or (
        code == grpc.StatusCode.INTERNAL and "RST_STREAM" in details
    )


def was_never_sent(details: str) -> bool:
    """Whether the text of gRPC's own UNAVAILABLE says that the call found no connection."""
    return "failed to connect" in details or "resolving" in details


def keep_status(call: Any) -> None:
    """For a call that streams its requests.

    If its server ends it while a request is on its way, grpc.aio puts "Internal error from Core" in place of
    the server's status, and drops the answers that are unread.
    """
    if hasattr(call, "_cython_call"):
        call._cython_call = _DeafToFailedWrites(call._cython_call)


class _DeafToFailedWrites:
    def __init__(self, call: Any) -> None:
        self._call = call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._call, name)

    def set_internal_error(self, _: str) -> None:
        pass


@dataclass(frozen=True)
class Endpoint:
    # A gRPC target, or grpcs://HOST:PORT.
    address: str
    root_certificates: bytes | None = None
    # An agent's address means nothing to a proxy that the environment names.
    direct: bool = False
    # If set, TLS is used, and the server must prove that it has this name.
    server_name: str = ""

    def open(self, channels: Any = grpc.aio) -> Any:
        """A new channel, from `grpc` or `grpc.aio`."""
        target = self.address.removeprefix(TLS_SCHEME)
        options: list[tuple[str, object]] = [*_OPTIONS, ("grpc.enable_http_proxy", int(not self.direct))]
        if self.server_name or not self.direct:
            options += _KEEP_ALIVE
        if self.server_name:
            # The address of a pod that has gone may not even refuse, and gRPC would wait 20 s for it.
            options += [
                ("grpc.ssl_target_name_override", self.server_name),
                ("grpc.min_reconnect_backoff_ms", 3000),
            ]
        elif target == self.address:
            return channels.insecure_channel(target, options)
        return channels.secure_channel(target, grpc.ssl_channel_credentials(self.root_certificates), options)
