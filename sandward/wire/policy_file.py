"""Reads a policy as people write it, in a file or in the config, into the Policy message."""

import os
import re
from pathlib import Path
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message

from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.documents import parse_duration, parse_size, read_document, unknown_key_problem
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.fields import is_map

_HOST_PATH = re.compile(r"policy\.filesystem\.(read_only|read_write|copy_on_write|denied)\b")


def read_policy(path: Path) -> Policy:
    try:
        return parse_policy(read_document(path))
    except ValueError as error:
        raise Refusal(Reason.INVALID_POLICY, str(error)) from None
    except Refusal as error:
        raise Refusal(error.reason, f"{path}: {error}", **error.metadata) from None


def parse_policy(document: object) -> Policy:
    return json_format.ParseDict(_message(Policy.DESCRIPTOR, document, "policy"), Policy())


def policy_document(policy: Policy) -> dict[str, Any]:
    """What a file would hold."""
    return dict(_plain(policy))


def _plain(message: Message) -> Any:
    def plain(field: FieldDescriptor, value: Any) -> Any:
        if field.enum_type:
            prefix = field.enum_type.values[0].name.removesuffix("UNSPECIFIED")
            return field.enum_type.values_by_number[value].name.removeprefix(prefix).lower()
        return _plain(value) if field.message_type else value

    def whole(field: FieldDescriptor, value: Any) -> Any:
        if is_map(field):
            return dict(sorted(value.items()))
        return [plain(field, each) for each in value] if field.is_repeated else plain(field, value)

    if isinstance(message, Duration):
        return message.ToJsonString()
    document = {field.name: whole(field, value) for field, value in message.ListFields()}
    return document.get("values", []) if list(message.DESCRIPTOR.fields_by_name) == ["values"] else document


def _invalid(where: str, problem: str) -> Refusal:
    return field_refusal(where, problem, Reason.INVALID_POLICY)


def _message(descriptor: Descriptor, value: object, where: str) -> dict[str, Any]:
    if list(descriptor.fields_by_name) == ["values"] and not isinstance(value, dict):
        return {"values": _field(descriptor.fields[0], value, where)}
    if not isinstance(value, dict):
        raise _invalid(where, "must hold keys and their values")
    result: dict[str, Any] = {}
    for key, item in value.items():
        field = next((each for each in descriptor.fields if key in (each.name, each.json_name)), None)
        if field is None:
            raise _invalid(f"{where}.{key}", unknown_key_problem(key, descriptor.fields_by_name))
        if field.name in result:
            raise _invalid(f"{where}.{field.name}", "is given twice")
        result[field.name] = None if item is None else _field(field, item, f"{where}.{field.name}")
    return result


def _field(field: FieldDescriptor, value: object, where: str) -> object:
    if is_map(field):
        if not isinstance(value, dict):
            raise _invalid(where, "must hold names and their values")
        return {
            _text(name, where): _text(item, f"{where}.{name}", number=True) for name, item in value.items()
        }
    if not field.is_repeated:
        return _value(field, value, where)
    if not isinstance(value, list):
        raise _invalid(where, "must be a list")
    return [_value(field, item, f"{where}[{index}]") for index, item in enumerate(value)]


def _value(field: FieldDescriptor, value: object, where: str) -> object:
    if field.message_type and field.message_type.name == "Duration":
        try:
            return f"{parse_duration(value):.3f}s"
        except ValueError as error:
            raise _invalid(where, str(error)) from None
    if field.message_type:
        return _message(field.message_type, value, where)
    if field.enum_type:
        return _enum(field.enum_type, value, where)
    if field.type == field.TYPE_STRING:
        value = _text(value, where, number=field.name == "argv")
        if field.name == "match":
            # Pasted from a web page, a rule would otherwise match nothing, and say nothing of it.
            value = re.sub("[\xa0\u2000-\u200a\u202f\u3000]", " ", value)
        if _HOST_PATH.match(where) and (value.strip() + "/").startswith("~/"):
            return os.path.expanduser(value.strip())
        return value if field.name == "argv" else value.strip()
    text = str(value).strip().lower() if isinstance(value, str | int | float) else ""
    if field.type == field.TYPE_BOOL:
        if text not in ("true", "false"):
            raise _invalid(where, "must be true or false")
        return text == "true"
    try:
        if field.type == field.TYPE_DOUBLE:
            number = float(text)
        else:
            number = parse_size(text) if field.type == field.TYPE_INT64 else int(text)
    except (ValueError, OverflowError):
        kinds = {field.TYPE_INT64: "a size, such as 512MiB", field.TYPE_DOUBLE: "a number"}
        raise _invalid(where, f"must be {kinds.get(field.type, 'a whole number')}") from None
    if not abs(number) < 2 ** (63 if field.type == field.TYPE_INT64 else 31):
        raise _invalid(where, "is out of range")
    return number


def _text(value: object, where: str, *, number: bool = False) -> str:
    if number and type(value) is int:
        return str(value)
    if not isinstance(value, str) or re.search("[\ud800-\udfff]", value):
        raise _invalid(where, "must be text; put it in quotes")
    return value


def _enum(descriptor: EnumDescriptor, value: object, where: str) -> str:
    prefix = descriptor.values[0].name.removesuffix("UNSPECIFIED")
    names = [each.name.removeprefix(prefix) for each in descriptor.values[1:]]
    name = value.strip().upper().removeprefix(prefix) if isinstance(value, str) else ""
    if name not in names:
        given = f", not {value!r}" if isinstance(value, str) else ""
        raise _invalid(where, f"must be one of {', '.join(names).lower()}{given}")
    return prefix + name
