"""What every Sandward server does alike: errors, credentials, heartbeats, health checks and reflection."""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, TypeAlias

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from sandward.wire import heartbeats, tracing
from sandward.wire.errors import Reason, Refusal
from sandward.wire.status import abort, status_of

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
_Method: TypeAlias = Callable[[Any, Context], Any]

_HANDLER_FACTORIES: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}

_DRAIN_SECONDS = 1
INTERNAL_ERROR = status_of(Refusal(Reason.INTERNAL, "internal error; the server's log has the cause"))

logger = logging.getLogger(__name__)


def header(context: Context, name: str) -> str:
    return next((str(value) for key, value in context.invocation_metadata() or () if key == name), "")


def bearer_token(context: Context) -> str:
    return token_in(header(context, "authorization"))


def token_in(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() == "bearer" and token.strip():
        return token.strip()
    raise Refusal(Reason.TOKEN_MISSING, "the call has no `authorization: Bearer TOKEN` header")


async def write_first(context: Context, message: object) -> None:
    """If a stream's first write is cancelled, grpc.aio can send no status, and the caller hangs."""
    writing = asyncio.ensure_future(context.write(message))
    try:
        await asyncio.shield(writing)
    except asyncio.CancelledError:
        with contextlib.suppress(Exception):
            await writing
        raise


async def build_server(
    servicers: Mapping[ServiceDescriptor, object],
    interceptors: Sequence[grpc.aio.ServerInterceptor] = (),
    health_servicer: "health.aio.HealthServicer | None" = None,
) -> grpc.aio.Server:
    """A server on which each servicer's methods, named as in its proto, answer that service.

    Under interceptors, a method that answers with a stream must yield it, not write it. Each service
    starts as SERVING, which a caller that gives a `health_servicer` can change.
    """
    # An agent has no proxy before it, and would be woken in every idle sandbox.
    is_agent = any(service.name == "ControlService" for service in servicers)
    pings = [] if is_agent else heartbeats.ping_options()
    # With SO_REUSEPORT, a second server would silently share a port that is in use.
    server = grpc.aio.server(interceptors=interceptors, options=[("grpc.so_reuseport", 0), *pings])
    health_servicer = health_servicer or health.aio.HealthServicer()
    for service, servicer in servicers.items():
        handlers = _Handlers(service, servicer)
        for method in () if is_agent else service.methods:  # Each costs an agent memory, and few are called.
            handlers.of(method)
        server.add_generic_rpc_handlers([handlers])
        await health_servicer.set(service.full_name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(health_servicer, server)
    names = [*(service.full_name for service in servicers), health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server)
    return server


class _Handlers(grpc.GenericRpcHandler):
    """Of one service. Each is made when it is first needed."""

    def __init__(self, service: ServiceDescriptor, servicer: object) -> None:
        self._service, self._servicer = service, servicer
        self._prefix = f"/{service.full_name}/"
        self._made: dict[str, Any] = {}

    def of(self, method: MethodDescriptor) -> Any:
        handler = self._made[self._prefix + method.name] = _handler(
            method, getattr(self._servicer, method.name)
        )
        return handler

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        path = handler_call_details.method
        if (made := self._made.get(path)) or not path.startswith(self._prefix):
            return made
        name = path.removeprefix(self._prefix)
        method = self._service.methods_by_name.get(name) if name.isidentifier() else None
        return self.of(method) if method else None


async def _let_upload_end(requests: AsyncIterator[Any]) -> None:
    """If a refusal crosses a write, a grpc.aio caller sees INTERNAL in its place (grpc issue 36066)."""
    with contextlib.suppress(Exception):
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in requests:
                pass


def _handler(descriptor: MethodDescriptor, method: _Method) -> Any:
    answer_type = message_factory.GetMessageClass(descriptor.output_type)

    def serialize(message: Any) -> bytes:
        """A method may give a message that it has encoded itself."""
        return message if isinstance(message, bytes) else answer_type.SerializeToString(message)

    async def refuse(context: Context, error: Exception) -> None:
        if isinstance(error, Refusal):
            await abort(context, status_of(error))
        if not (context.cancelled() or context.done()):  # Else it was a write to a caller who has left.
            # grpc.aio would send the exception's own text to the caller.
            logger.error("%s failed", descriptor.full_name, exc_info=error)
            await abort(context, INTERNAL_ERROR)

    def with_heartbeats(context: Context) -> Any:
        """None unless the caller asks for them."""
        if descriptor.server_streaming and (asked := header(context, heartbeats.HEADER)):
            return heartbeats.BeatingContext(context, answer_type(), heartbeats.interval(asked))
        return None

    async def answer(request: Any, context: Context) -> Any:
        tracing.incoming.set(header(context, tracing.HEADER))
        beating = None
        try:
            beating = with_heartbeats(context)
            response = await method(request, beating or context)
            if beating:
                await beating.pause()
            return response
        except Exception as error:
            if descriptor.client_streaming and not descriptor.server_streaming:
                await _let_upload_end(request)
            await refuse(beating or context, error)
        finally:
            if beating:
                beating.close()

    async def stream(request: Any, context: Context) -> AsyncIterator[Any]:
        tracing.incoming.set(header(context, tracing.HEADER))
        beating = None
        try:
            beating = with_heartbeats(context)
            async with contextlib.aclosing(method(request, beating or context)) as messages:
                async for message in messages:
                    if beating:
                        await beating.pause()
                    yield message
                    if beating:
                        beating.resume()
            if beating:
                await beating.pause()
        except Exception as error:
            await refuse(beating or context, error)
        finally:
            if beating:
                beating.close()

    return _HANDLER_FACTORIES[descriptor.client_streaming, descriptor.server_streaming](
        stream if inspect.isasyncgenfunction(method) else answer,
        request_deserializer=message_factory.GetMessageClass(descriptor.input_type).FromString,
        response_serializer=serialize,
    )
