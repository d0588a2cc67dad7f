"""How an error crosses a connection: a google.rpc.Status with an ErrorInfo, in the trailers."""

from collections.abc import Iterable
from typing import Any, NoReturn

import grpc
from google.rpc import error_details_pb2, status_pb2

from sandward.wire.errors import ERROR_DOMAIN, Refusal

_TRAILER = "grpc-status-details-bin"
# Clients drop trailers past 8 KiB, and a message may quote a long path.
_MAX_TEXT_BYTES = 1200


def _fit(text: str) -> str:
    encoded = text.encode(errors="backslashreplace")
    if len(encoded) > _MAX_TEXT_BYTES:
        encoded = encoded[: _MAX_TEXT_BYTES // 2] + b"..." + encoded[-_MAX_TEXT_BYTES // 2 :]
    return encoded.decode(errors="ignore")


async def abort(context: "grpc.aio.ServicerContext[Any, Any]", refusal: Refusal) -> NoReturn:
    code = grpc.StatusCode[refusal.reason.code]
    status = status_pb2.Status(code=code.value[0], message=_fit(str(refusal)))
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(
            reason=refusal.reason.name,
            domain=ERROR_DOMAIN,
            metadata={key: _fit(value) for key, value in refusal.metadata.items()},
        )
    )
    await context.abort(code, status.message, ((_TRAILER, status.SerializeToString()),))


def error_info(trailers: Iterable[Any] | None) -> tuple[str, dict[str, str]]:
    """The reason and metadata in a failed call's trailers. Both are empty for gRPC's own errors."""
    info = error_details_pb2.ErrorInfo()
    for key, value in trailers or ():
        if key == _TRAILER:
            for detail in status_pb2.Status.FromString(value).details:
                detail.Unpack(info)
    return info.reason, dict(info.metadata)
