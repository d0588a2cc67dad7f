"""How an error crosses a connection: a google.rpc.Status with an ErrorInfo, in the trailers."""

from collections.abc import Iterable
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError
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


def status_of(refusal: Refusal) -> status_pb2.Status:
    status = status_pb2.Status(code=grpc.StatusCode[refusal.reason.code].value[0], message=_fit(str(refusal)))
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(
            reason=refusal.reason.name,
            domain=ERROR_DOMAIN,
            metadata={key: _fit(value) for key, value in refusal.metadata.items()},
        )
    )
    if seconds := refusal.metadata.get("retry_after"):
        status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"seconds": int(seconds)}))
    return status


def code_of(status: status_pb2.Status) -> grpc.StatusCode:
    return next(each for each in grpc.StatusCode if each.value[0] == status.code)


async def abort(context: "grpc.aio.ServicerContext[Any, Any]", status: status_pb2.Status) -> NoReturn:
    await context.abort(code_of(status), status.message, ((_TRAILER, status.SerializeToString()),))


def status_in(trailers: Iterable[Any] | None) -> status_pb2.Status:
    """Empty for gRPC's own errors; and for a malformed one, which an untrusted agent may send."""
    packed = next((value for key, value in trailers or () if key == _TRAILER), b"")
    try:
        error_info(status := status_pb2.Status.FromString(packed))
    except DecodeError:
        return status_pb2.Status()
    return status


def error_info(status: status_pb2.Status) -> tuple[str, dict[str, str]]:
    """The reason and the metadata."""
    info = error_details_pb2.ErrorInfo()
    for detail in status.details:
        detail.Unpack(info)
    return info.reason, dict(info.metadata)
