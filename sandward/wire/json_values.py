"""JSON data as protobuf's Struct and Value."""

import json
import math
from collections.abc import Mapping
from typing import Any

from google.protobuf import json_format
from google.protobuf.struct_pb2 import Struct, Value


def to_value(data: Any) -> Value:
    """Raises TypeError or ValueError for what isn't JSON."""
    if _is_plain_text(data):
        return Value(string_value=data)
    try:
        plain = json.loads(json.dumps(data, allow_nan=False), parse_int=_exact)
        return json_format.ParseDict(plain, Value(), max_recursion_depth=64)
    except (json_format.ParseError, RecursionError, OverflowError) as error:
        raise ValueError(str(error)) from None


def _exact(digits: str) -> int:
    if abs(number := int(digits)) > 2**53:
        raise ValueError(f"{digits} would be rounded, as every number is a float here; send it as text")
    return number


def to_struct(data: Mapping[str, Any]) -> Struct:
    if all(map(_is_plain_text, (*data, *data.values()))):
        struct = Struct()
        for key, text in data.items():
            struct.fields[key].string_value = text
        return struct
    return to_value(dict(data)).struct_value


def _is_plain_text(data: object) -> bool:
    """Most data is, and needs none of the checks, which take ten times as long as the copy."""
    return isinstance(data, str) and data.isascii()


def from_message(message: Struct | Value) -> Any:
    """Raises ValueError for a number that JSON lacks."""
    if isinstance(message, Struct):
        return {key: from_message(message.fields[key]) for key in sorted(message.fields)}
    match message.WhichOneof("kind"):
        case "string_value":
            return message.string_value
        case "number_value":
            return _number(message.number_value)
        case "bool_value":
            return message.bool_value
        case "struct_value":
            return from_message(message.struct_value)
        case "list_value":
            return list(map(from_message, message.list_value.values))
    return None


def _number(value: float) -> int | float:
    """A Value holds every number as a float."""
    if not math.isfinite(value):
        raise ValueError(f"JSON has no number {value}")
    return int(value) if value.is_integer() and abs(value) <= 2**53 else value


def as_text(data: Any) -> str:
    """Text as itself, {"text": ...} as that text, and anything else as JSON."""
    if isinstance(data, dict) and list(data) == ["text"]:
        data = data["text"]
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
