"""Makes a method's request from an HTTP request's path, query, headers and body."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import parse_qsl

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from starlette.requests import Request

from sandward.gateway.routes import Route
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.documents import unknown_key_problem
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.policy_file import parse_policy

# The largest message, 4 MiB, in base64.
MAX_JSON_BYTES = 6 * 2**20
_MAX_JSON_VALUES = 100_000
# Longer than for other bodies: its sender has a lease, and may be passing on a slow program's output.
UPLOAD_STALL_SECONDS = 60
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_BASE64 = re.compile("[A-Za-z0-9+/_-]*={0,2}")
_SECONDS_IN = {"H": 3600, "M": 60, "S": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9}


def timeout_of(request: Request) -> float | None:
    if (given := request.headers.get("grpc-timeout")) is None:
        return None
    if not (match := re.fullmatch("([0-9]{1,8})([HMSmun])", given)):
        raise field_refusal("grpc-timeout", "must be a whole number and a unit, such as 30S or 500m")
    return min(int(match[1]) * _SECONDS_IN[match[2]], 1e9)


async def first_request(route: Route, variables: dict[str, str], request: Request) -> Any:
    descriptor = route.method.input_type
    document: dict[str, Any] = {}
    if route.body and not route.method.client_streaming:
        body = await _json_body(request)
        document = body if route.body == "*" else {route.body: body}
    elif route.body:
        _require_plain_body(request)
    document = by_field_name(descriptor, document)
    for name, value in variables.items():
        if document.setdefault(name, value) != value:
            raise field_refusal(name, "differs between the path and the body")
    add_query(descriptor, document, request.scope["query_string"])
    if route.method.server_streaming and (last_event := request.headers.get("last-event-id")):
        if "cursor" not in descriptor.fields_by_name:
            raise field_refusal("Last-Event-ID", "this stream can't be resumed by it")
        document["cursor"] = last_event
    return to_message(descriptor, document)


async def body_parts(route: Route, request: Request) -> AsyncIterator[Any]:
    """The requests after the first, of a method that takes a stream."""
    message: Any = message_factory.GetMessageClass(route.method.input_type)
    chunks = request.stream()
    while True:
        try:
            async with asyncio.timeout(UPLOAD_STALL_SECONDS):
                chunk = await anext(chunks, None)
        except TimeoutError:
            problem = f"no more of the body came for {UPLOAD_STALL_SECONDS} s, so nothing was written"
            raise Refusal(Reason.UPLOAD_INCOMPLETE, problem) from None
        if chunk is None:
            break
        if chunk:
            yield message(**{route.body: chunk})
    if "finish" in route.method.input_type.fields_by_name:
        yield message(finish=True)


def by_field_name(descriptor: Descriptor, document: dict[str, Any]) -> dict[str, Any]:
    return _unique([(_field(descriptor, key).name, value) for key, value in document.items()])


def add_query(descriptor: Descriptor, document: dict[str, Any], query: bytes) -> None:
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict", max_num_fields=1000)
    except ValueError:
        raise field_refusal("query", "must be at most 1000 fields of percent-encoded UTF-8") from None
    for name, text in pairs:
        *parents, last = name.split(".")
        inner, place = descriptor, document
        for parent in parents:
            field = _field(inner, parent)
            place = place.setdefault(field.name, {})
            if field.message_type is None or field.is_repeated or not isinstance(place, dict):
                raise field_refusal(name, "can't be given in the query")
            inner = field.message_type
        field = _field(inner, last)
        value: object = text
        if field.type == field.TYPE_BOOL:
            if text.lower() not in ("true", "false", "1", "0", ""):
                raise field_refusal(name, "must be true or false")
            value = text.lower() not in ("false", "0")
        if field.is_repeated and isinstance(place.setdefault(field.name, []), list):
            place[field.name].append(value)
        elif field.name in place:
            raise field_refusal(name, "is given twice")
        else:
            place[field.name] = value


def to_message(descriptor: Descriptor, document: dict[str, Any]) -> Any:
    # A policy may be written as in a policy file, which takes proto JSON too.
    policies = {
        name: parse_policy(value)
        for name, value in document.items()
        if descriptor.fields_by_name[name].message_type is Policy.DESCRIPTOR and value is not None
    }
    rest = {name: value for name, value in document.items() if name not in policies}
    _check_kinds(descriptor, rest)
    try:
        return json_format.ParseDict(rest, message_factory.GetMessageClass(descriptor)(**policies))
    except (json_format.Error, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise Refusal(Reason.INVALID_FIELD, " ".join(str(error).split())) from None


def _check_kinds(descriptor: Descriptor, document: dict[str, Any]) -> None:
    """protobuf skips whatever isn't base64 in bytes, and takes a text's letters for a message's fields."""
    for name, given in document.items():
        field = _field(descriptor, name)
        inner = field.message_type
        if inner and (inner.GetOptions().map_entry or inner.file.package == "google.protobuf"):
            continue
        for value in given if field.is_repeated and isinstance(given, list) else [given]:
            if value is None:
                continue
            if inner and isinstance(value, dict):
                _check_kinds(inner, value)
            elif inner:
                raise field_refusal(field.name, "must be a JSON object")
            elif field.type == field.TYPE_STRING and not isinstance(value, str):
                raise field_refusal(field.name, "must be text, in quotes")
            elif field.type == field.TYPE_BYTES and not (isinstance(value, str) and _BASE64.fullmatch(value)):
                raise field_refusal(field.name, "must be base64, on one line")


def _require_plain_body(request: Request) -> None:
    """Else the file would be written with its wrapping."""
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise field_refusal("body", "must be the file itself, not a form; with curl, use -T in place of -F")
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise field_refusal("Content-Encoding", "is not decoded here; send the file as it is to be written")


def _field(descriptor: Descriptor, name: str) -> FieldDescriptor:
    for field in descriptor.fields:
        if name in (field.name, field.json_name):
            return field
    raise field_refusal(name[:100], unknown_key_problem(name[:100], descriptor.fields_by_name))


async def _json_body(request: Request) -> dict[str, Any]:
    too_large = Refusal(
        Reason.BODY_TOO_LARGE,
        f"a JSON body holds at most {MAX_JSON_BYTES} bytes and {_MAX_JSON_VALUES} values",
    )
    if int(request.headers.get("content-length", 0)) > MAX_JSON_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_JSON_BYTES:
            raise too_large
    try:
        document = json.loads(body.strip() or "{}", object_pairs_hook=_unique)
    except (ValueError, RecursionError) as error:
        raise field_refusal("body", f"is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise field_refusal("body", "must be a JSON object")
    # Making a message is slow for each value, and every other caller would wait.
    values: list[Any] = [document]
    for value in values:
        values += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if len(values) > _MAX_JSON_VALUES:
            raise too_large
        if isinstance(value, str | dict) and _HALF_CHARACTER.search(
            value if isinstance(value, str) else "".join(value)
        ):
            raise field_refusal("body", "has text that is not valid Unicode")
    return document


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in pairs:
        if key in document:
            raise field_refusal(key[:100], "is given twice")
        document[key] = value
    return document
