"""A container's health check: exits with 0 if the gRPC server at the given address is serving.

It works with TLS on or off, which the kubelet's own gRPC probe doesn't. It sends no secret, and asks a server
in its own container, whose certificate need not name that address: so the certificate is not checked.
"""

import argparse
import asyncio
import contextlib
import ssl
import sys
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from sandward.wire.piping import join

_SECONDS = 8


async def _check(target: str) -> int:
    # For a service that it doesn't know, a server answers at once, and a gateway asks no master.
    request = health_pb2.HealthCheckRequest(service="no such service" if arguments.alive else "")
    async with grpc.aio.insecure_channel(target, options=[("grpc.enable_http_proxy", 0)]) as channel:
        stub: Any = health_pb2_grpc.HealthStub(channel)
        try:
            return int((await stub.Check(request)).status)
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.NOT_FOUND:
                raise
            return health_pb2.HealthCheckResponse.SERVICE_UNKNOWN


async def _check_over_tls(address: str) -> int:
    """Through a tunnel, as gRPC's own TLS always checks the certificate."""
    context, (host, _, port) = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), address.rpartition(":")
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    far = await asyncio.open_connection(host.strip("[]"), port, ssl=context)

    async def carry(*near: Any) -> None:
        with contextlib.suppress(OSError, asyncio.CancelledError):
            await join(near, far)

    with contextlib.closing(await asyncio.start_server(carry, "127.0.0.1", 0)) as tunnel:
        return await _check(f"127.0.0.1:{tunnel.sockets[0].getsockname()[1]}")


async def _status(address: str) -> int:
    async with asyncio.timeout(_SECONDS):
        try:
            return await _check(address)
        except grpc.aio.AioRpcError:
            return await _check_over_tls(address)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("address", metavar="HOST:PORT")
parser.add_argument("--alive", action="store_true", help="ask only whether it answers, serving or not")
arguments = parser.parse_args()
try:
    status = asyncio.run(_status(arguments.address))
except (OSError, grpc.aio.AioRpcError) as error:
    sys.exit(f"{arguments.address} does not answer: {str(error) or 'it timed out'}")
if status != health_pb2.HealthCheckResponse.SERVING and not arguments.alive:
    sys.exit(f"{arguments.address} is not serving")
