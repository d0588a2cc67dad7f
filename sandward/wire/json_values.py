"""JSON data as protobuf's Struct and Value."""

import json
from collections.abc import Mapping
from typing import Any

from google.protobuf import json_format
from google.protobuf.struct_pb2 import Struct, Value


def to_value(data: Any) -> Value:
    """Raises TypeError or ValueError for what isn't JSON."""
    if isinstance(data, str) and data.isascii():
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
    return to_value(dict(data)).struct_value


def from_message(message: Struct | Value) -> Any:
    """Raises ValueError for a number that JSON lacks."""
    try:
        return _whole_numbers(json_format.MessageToDict(message))
    except json_format.Error as error:
        raise ValueError(str(error)) from None


def _whole_numbers(value: Any) -> Any:
    """A Value holds every number as a float."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in sorted(value.items())}
    if isinstance(value, list):
        return list(map(_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value


def as_text(data: Any) -> str:
    """Text as itself, {"text": ...} as that text, and anything else as JSON."""
    if isinstance(data, dict) and list(data) == ["text"]:
        data = data["text"]
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
