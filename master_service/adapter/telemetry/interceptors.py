"""A span for each call that the server answers."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc
from opentelemetry import trace


def tracing_interceptors(provider: trace.TracerProvider | None) -> list[grpc.aio.ServerInterceptor]:
    if provider is None:
        return []
    from opentelemetry.instrumentation.grpc import aio_server_interceptor, filters

    make: Any = aio_server_interceptor
    only_ours: Any = filters.service_prefix
    return [make(provider, only_ours("sandward.")), _MarkCancelled()]


class _MarkCancelled(grpc.aio.ServerInterceptor):
    """The instrumentation reports success for a call that was cancelled, or that passed its deadline."""

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        details: grpc.HandlerCallDetails,
    ) -> Any:
        handler = await continuation(details)

        async def answer(request: Any, context: Any) -> Any:
            try:
                return await handler.unary_unary(request, context)
            except asyncio.CancelledError:
                _mark(context)
                raise

        async def stream(request: Any, context: Any) -> AsyncIterator[Any]:
            try:
                async for message in handler.unary_stream(request, context):
                    yield message
            except asyncio.CancelledError:
                _mark(context)
                raise

        if handler and inspect.iscoroutinefunction(handler.unary_unary):
            return handler._replace(unary_unary=answer)
        if handler and inspect.isasyncgenfunction(handler.unary_stream):
            return handler._replace(unary_stream=stream)
        return handler


def _mark(context: Any) -> None:
    # A client gives up a moment before the deadline has passed for the server.
    remaining = context.time_remaining()
    late = remaining is not None and remaining < 0.1
    span, code = trace.get_current_span(), grpc.StatusCode["DEADLINE_EXCEEDED" if late else "CANCELLED"]
    span.set_attribute("rpc.grpc.status_code", code.value[0])
    if late:
        span.set_status(trace.StatusCode.ERROR, code.name)
