"""Checks on the kinds of request field that every service has."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sandward.wire.errors import Reason, field_refusal

if TYPE_CHECKING:
    from google.protobuf.duration_pb2 import Duration

_MAX_LABELS, _MAX_LABELS_BYTES = 64, 16 * 1024
MAX_ID_BYTES = 512
MAX_PATH_BYTES = 4095
MAX_REQUEST_ID_BYTES = MAX_CHECKPOINT_NAME_BYTES = 128
_DEFAULT_PAGE_SIZE = 100
_MAX_PAGE_SIZE = 1000
_MAX_SECONDS = 10 * 365 * 86400
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f]")


def check_size(field: str, size: int, limit: int) -> None:
    if size > limit:
        raise field_refusal(field, f"is {size} bytes long; the limit is {limit}")


def label(field: str, value: str, limit: int, *, required: bool = True) -> str:
    """An id or a name: opaque text that is safe on one line of a log or a terminal."""
    if required and not value:
        raise field_refusal(field, "is required")
    check_size(field, len(value.encode()), limit)
    if _CONTROL_CHARACTER.search(value):
        raise field_refusal(field, "holds a control character")
    return value


def chat_id(value: str) -> str:
    return label("chat_id", value, MAX_ID_BYTES)


def requester(value: str) -> str:
    return label("requester", value, MAX_ID_BYTES, required=False)


def request_id(value: str) -> str:
    return label("request_id", value, MAX_REQUEST_ID_BYTES, required=False)


def checkpoint(field: str, id_or_name: str, *, required: bool = True) -> str:
    return label(field, id_or_name, MAX_CHECKPOINT_NAME_BYTES, required=required)


def path(field: str, value: str) -> str:
    if not value:
        raise field_refusal(field, "is required")
    check_size(field, len(value.encode()), MAX_PATH_BYTES)
    if "\0" in value:
        raise field_refusal(field, "holds a NUL character")
    return value


def not_negative(field: str, value: int) -> int:
    if value < 0:
        raise field_refusal(field, "must not be negative")
    return value


def seconds(field: str, duration: "Duration") -> float | None:
    """The duration's length, or None if it is unset or zero."""
    length = duration.seconds + duration.nanos / 1e9
    if not 0 <= length <= _MAX_SECONDS:
        raise field_refusal(field, "must be positive, and at most ten years")
    return length or None


def page_size(requested: int) -> int:
    return min(not_negative("page_size", requested) or _DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE)


def page_token(position: str | int) -> str:
    return base64.urlsafe_b64encode(f">{position}".encode(errors="surrogateescape")).decode()


def page_position(token: str) -> str:
    """What `page_token` was given, or "" for the first page."""
    try:
        position = base64.urlsafe_b64decode(token).decode(errors="surrogateescape")
    except ValueError:
        position = ""
    if token and not position.startswith(">"):
        raise field_refusal("page_token", "is not one that this method gave out")
    return position[1:]


def page_number(token: str) -> int:
    return whole_number("page_token", page_position(token) or "0")


def whole_number(field: str, text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise field_refusal(field, "is not one that this method gave out")
    return int(text)


def grpc_target(address: str) -> str:
    """gRPC would look a URL up as a name, and fail only at the first call."""
    if address.lstrip().lower().startswith(("http://", "https://")):
        raise ValueError("is a URL; write HOST:PORT, or grpcs://HOST:PORT for TLS")
    return address


def check_cursor(position: int, head: int) -> None:
    """A watch from there would wait in silence, and then skip the events that come to have those numbers."""
    if position > head:
        problem = f"{position} is past the latest, {head}, as after a restore; list again for a new one"
        raise field_refusal("cursor", problem, Reason.CURSOR_PAST_HEAD)


def is_map(field: Any) -> bool:
    """Of a field's descriptor."""
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def labels(field: str, given: Mapping[str, str]) -> dict[str, str]:
    if len(given) > _MAX_LABELS:
        raise field_refusal(field, f"has more than {_MAX_LABELS} entries")
    check_size(field, len("".join(map("".join, given.items())).encode()), _MAX_LABELS_BYTES)
    for name, value in given.items():
        if "=" in label(field, name, MAX_ID_BYTES) or "\0" in value:
            raise field_refusal(field, f"{name!r} holds an equals sign, or its value a NUL character")
    return dict(given)


def label_filter(field: str, pairs: Iterable[str]) -> dict[str, str]:
    wanted: dict[str, str] = {}
    for name, equals, value in (each.partition("=") for each in pairs):
        if not equals or wanted.setdefault(name, value) != value:
            raise field_refusal(field, f"{name[:100]!r} must be given once, as NAME=VALUE")
    return labels(field, wanted)


def variables(field: str, given: Mapping[str, str], limit: int) -> dict[str, str]:
    check_size(field, len(text := " ".join(map("=".join, given.items())).encode()), limit)
    if b"\0" in text:
        raise field_refusal(field, "holds a NUL character")
    for name in given:
        if not name or "=" in name:
            raise field_refusal(field, f"{name!r} is not a variable's name")
    return dict(given)
