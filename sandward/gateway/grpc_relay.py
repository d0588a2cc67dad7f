"""The public services over gRPC: a server on a private socket, to which HTTP/2 connections are joined."""

import asyncio
import contextlib
import functools
import itertools
import os
import socket
import tempfile
from collections.abc import AsyncIterator
from types import SimpleNamespace
from typing import Any

from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor
from grpc_health.v1 import health, health_pb2

from sandward.gateway.connections import Connection
from sandward.gateway.metrics import GatewayMetrics
from sandward.gateway.routes import public_services
from sandward.gateway.upstream import Caller, Failed, Upstream
from sandward.wire.piping import join
from sandward.wire.serving import Context, build_server
from sandward.wire.status import abort

# gRPC's clients leave by themselves after half an hour. Asked to go sooner, they would log it each time.
_IDLE_SECONDS = 3600
_HEALTH_POLL_SECONDS = 1
_Status = health_pb2.HealthCheckResponse


class Relay:
    def __init__(self, upstream: Upstream, metrics: GatewayMetrics) -> None:
        self._upstream = upstream
        self._metrics = metrics
        self._folder = ""
        self._numbers = itertools.count()
        # By the name of the socket that each is joined through, which a call knows as its peer.
        self._connections: dict[str, Connection] = {}

    @contextlib.asynccontextmanager
    async def running(self, grace_seconds: float) -> AsyncIterator[None]:
        servicers = {
            service: SimpleNamespace(
                **{each.name: functools.partial(self._relay, each) for each in service.methods}
            )
            for service in public_services()
        }
        server = await build_server(servicers, health_servicer=_Health(self._upstream, self))
        with tempfile.TemporaryDirectory(prefix="sandward-") as self._folder:
            server.add_insecure_port(f"unix:{self._folder}/relay.sock")
            await server.start()
            try:
                yield
            finally:
                await server.stop(grace_seconds)

    def protocol_for(self, connection: Connection) -> asyncio.Protocol:
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), functools.partial(self._join, connection))

    def in_use(self, context: Context) -> contextlib.AbstractContextManager[None]:
        connection = self._connections.get(context.peer().rpartition("/")[2])
        return connection.in_use(_IDLE_SECONDS) if connection else contextlib.nullcontext()

    async def _join(
        self, connection: Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        name = str(next(self._numbers))
        self._connections[name] = connection
        try:
            with (
                contextlib.closing(writer),
                contextlib.suppress(OSError, asyncio.CancelledError),
                contextlib.ExitStack() as until_joined,
            ):
                inner = until_joined.enter_context(socket.socket(socket.AF_UNIX))
                inner.setblocking(False)
                inner.bind(f"{self._folder}/{name}")
                os.unlink(f"{self._folder}/{name}")  # The socket keeps its name.
                await asyncio.get_running_loop().sock_connect(inner, f"{self._folder}/relay.sock")
                until_joined.pop_all()
                await join((reader, writer), await asyncio.open_unix_connection(sock=inner))
        finally:
            del self._connections[name]

    async def _relay(self, method: MethodDescriptor, request: Any, context: Context) -> Any:
        with self._metrics.request("grpc") as measurement:
            measurement.operation = method.name
            try:
                return await self._call(method, request, context)
            except Failed as failure:
                measurement.failed(failure.status)
                await abort(context, failure.status)

    async def _call(self, method: MethodDescriptor, request: Any, context: Context) -> Any:
        caller = Caller.of(method, dict(context.invocation_metadata() or ()), context.time_remaining())
        first, rest = request, None
        if method.client_streaming:
            rest = aiter(request)
            first = await anext(rest, message_factory.GetMessageClass(method.input_type)())
        with self.in_use(context):
            async with self._upstream.call(method, caller, first, rest) as answers:
                if not method.server_streaming:
                    return await answers.only()
                await answers.opened()
                await context.send_initial_metadata(())
                while (message := await answers.next()) is not None:
                    await context.write(message)
                return None


class _Health(health.aio.HealthServicer):
    """Each service is SERVING while the master and escalation are."""

    def __init__(self, upstream: Upstream, relay: Relay) -> None:
        super().__init__()
        self._upstream = upstream
        self._relay = relay
        self._services = {"", *(service.full_name for service in public_services())}

    async def Check(self, request: health_pb2.HealthCheckRequest, context: Any) -> Any:
        if request.service not in self._services:
            return await super().Check(request, context)
        with self._relay.in_use(context):
            return await self._status()

    async def Watch(self, request: health_pb2.HealthCheckRequest, context: Any) -> Any:
        with self._relay.in_use(context):
            if request.service not in self._services:
                return await super().Watch(request, context)
            told = None
            while True:
                if (status := await self._status()) != told:
                    await context.write(told := status)
                await asyncio.sleep(_HEALTH_POLL_SECONDS)

    async def _status(self) -> health_pb2.HealthCheckResponse:
        try:
            await self._upstream.check_health()
        except Failed:
            return _Status(status=_Status.NOT_SERVING)
        return _Status(status=_Status.SERVING)
