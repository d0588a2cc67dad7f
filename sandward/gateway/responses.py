"""Answers and errors as HTTP: JSON, server-sent events, and plain bytes."""

import json
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from starlette.responses import JSONResponse

from sandward.wire.status import code_of, error_info

# As in google/rpc/code.proto. The rest are 500.
_HTTP_STATUS = {
    "CANCELLED": 499,
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "OUT_OF_RANGE": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "ABORTED": 409,
    "RESOURCE_EXHAUSTED": 429,
    "UNIMPLEMENTED": 501,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
_HTTP_STATUS_OF_REASON = {"VERB_NOT_ALLOWED": 405, "BODY_TOO_LARGE": 413}
# Answers hold tokens, and bytes that a workload wrote.
HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


def as_json(message: Message) -> dict[str, Any]:
    return json_format.MessageToDict(message, always_print_fields_with_no_presence=True)


def error_json(status: Status) -> dict[str, Any]:
    """In the form of AIP-193."""
    name, (reason, _) = code_of(status).name, error_info(status)
    code = _HTTP_STATUS_OF_REASON.get(reason) or _HTTP_STATUS.get(name, 500)
    details = [as_json(each) for each in status.details if "/google.rpc." in each.type_url]
    return {"error": {"code": code, "status": name, "message": status.message, "details": details}}


def error_response(status: Status) -> JSONResponse:
    body, (reason, metadata) = error_json(status), error_info(status)
    code, headers = body["error"]["code"], dict(HEADERS)
    if code == 401:
        headers["www-authenticate"] = "Bearer"
    if reason == "VERB_NOT_ALLOWED" and metadata.get("allow", "").replace(", ", "").isalpha():
        headers["allow"] = metadata["allow"]
    if metadata.get("retry_after", "").isdecimal():
        headers["retry-after"] = str(int(metadata["retry_after"][:9]))
    return JSONResponse(body, code, headers)


def event(data: dict[str, Any], name: str = "") -> bytes:
    cursor = data.get("cursor", "")
    lines = [f"event: {name}"] if name else []
    # An agent's cursor is untrusted, and a line break in it could forge an event.
    lines += [f"id: {cursor}"] if cursor and cursor.isprintable() else []
    return "\n".join([*lines, f"data: {json.dumps(data, separators=(',', ':'))}", "\n"]).encode()
