"""The public services over gRPC."""

import functools
from types import SimpleNamespace
from typing import Any

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor

from sandward.gateway.routes import public_services
from sandward.gateway.upstream import Caller, Failed, Upstream
from sandward.wire.serving import Context, build_server
from sandward.wire.status import abort


async def build_relay(upstream: Upstream) -> grpc.aio.Server:
    return await build_server(
        {
            service: SimpleNamespace(
                **{each.name: functools.partial(_relay, upstream, each) for each in service.methods}
            )
            for service in public_services()
        }
    )


async def _relay(upstream: Upstream, method: MethodDescriptor, request: Any, context: Context) -> Any:
    caller = Caller.of(dict(context.invocation_metadata() or ()), context.time_remaining())
    first, rest = request, None
    if method.client_streaming:
        rest = aiter(request)
        first = await anext(rest, message_factory.GetMessageClass(method.input_type)())
    try:
        async with upstream.call(method, caller, first, rest) as answers:
            if not method.server_streaming:
                return await answers.only()
            await answers.opened()
            await context.send_initial_metadata(())
            while (message := await answers.next()) is not None:
                await context.write(message)
    except Failed as failure:
        await abort(context, failure.status)
