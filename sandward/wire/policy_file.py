"""Reads a policy as people write it, in a file or in the config, into the Policy message."""

import difflib
import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import yaml
from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor

from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.errors import Reason, Refusal, field_refusal

MAX_DOCUMENT_BYTES = 2**20
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", re.IGNORECASE)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        # PyYAML would keep the last of two equal keys, and so drop a restriction without a word.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_document(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file. Raises ValueError, with the cause."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
        if len(content) > MAX_DOCUMENT_BYTES:
            raise ValueError(f"{path}: is larger than {MAX_DOCUMENT_BYTES} bytes")
        if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            # YAML reads JSON, except for tabs between its tokens. A JSON string holds none.
            content = content.replace(b"\t", b" ")
        document = yaml.load(content, _Loader)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{path}: {line}{error.problem}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path}: {error}".partition("\n")[0]) from None
    if not content.strip():
        # More likely a failed save than a wish for no restrictions.
        raise ValueError(f"{path}: is empty; write {{}} in it to mean the defaults")
    if not isinstance(document, dict | None):
        raise ValueError(f"{path}: must hold keys and their values")
    return document or {}


def read_policy(path: Path) -> Policy:
    try:
        return parse_policy(read_document(path))
    except ValueError as error:
        raise Refusal(Reason.INVALID_POLICY, str(error)) from None
    except Refusal as error:
        raise Refusal(error.reason, f"{path}: {error}", **error.metadata) from None


def parse_policy(document: object) -> Policy:
    return json_format.ParseDict(_message(Policy.DESCRIPTOR, document, "policy"), Policy())


def parse_size(value: object) -> int:
    """Bytes, from a number or from text such as 512M or 1.5GiB. Units are powers of 1024."""
    match = _SIZE.fullmatch(str(value).strip()) if isinstance(value, str | int) else None
    if not match:
        raise ValueError("must be a size, such as 512MiB")
    return int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower()))


def unknown_key_problem(key: object, known: Iterable[str]) -> str:
    names = sorted(known)
    close = difflib.get_close_matches(str(key).lower(), names, n=1)
    return "is not a known key; " + (f"did you mean {close[0]}?" if close else f"use {', '.join(names)}")


def _invalid(where: str, problem: str) -> Refusal:
    return field_refusal(where, problem, Reason.INVALID_POLICY)


def _message(descriptor: Descriptor, value: object, where: str) -> dict[str, Any]:
    if list(descriptor.fields_by_name) == ["values"] and not isinstance(value, dict):
        return {"values": _field(descriptor.fields[0], value, where)}
    if not isinstance(value, dict):
        raise _invalid(where, "must hold keys and their values")
    result: dict[str, Any] = {}
    for key, item in value.items():
        field = descriptor.fields_by_name.get(str(key)) or descriptor.fields_by_camelcase_name.get(str(key))
        if field is None:
            raise _invalid(f"{where}.{key}", unknown_key_problem(key, descriptor.fields_by_name))
        if field.name in result:
            raise _invalid(f"{where}.{field.name}", "is given twice")
        result[field.name] = None if item is None else _field(field, item, f"{where}.{field.name}")
    return result


def _field(field: FieldDescriptor, value: object, where: str) -> object:
    if not field.is_repeated:
        return _value(field, value, where)
    if not isinstance(value, list):
        raise _invalid(where, "must be a list")
    return [_value(field, item, f"{where}[{index}]") for index, item in enumerate(value)]


def _value(field: FieldDescriptor, value: object, where: str) -> object:
    if field.message_type:
        return _message(field.message_type, value, where)
    if field.enum_type:
        return _enum(field.enum_type, value, where)
    if field.type == field.TYPE_STRING:
        if not isinstance(value, str) or re.search("[\ud800-\udfff]", value):
            raise _invalid(where, "must be text")
        return value.strip()
    text = str(value).strip().lower() if isinstance(value, str | int | float) else ""
    if field.type == field.TYPE_BOOL:
        if text not in ("true", "false"):
            raise _invalid(where, "must be true or false")
        return text == "true"
    try:
        if field.type == field.TYPE_DOUBLE:
            number = float(text)
        else:
            number = parse_size(text) if field.name == "memory" else int(text)
    except (ValueError, OverflowError):
        kinds = {"memory": "a size, such as 512MiB", "cpus": "a number"}
        raise _invalid(where, f"must be {kinds.get(field.name, 'a whole number')}") from None
    if not abs(number) < 2 ** (63 if field.type == field.TYPE_INT64 else 31):
        raise _invalid(where, "is out of range")
    return number


def _enum(descriptor: EnumDescriptor, value: object, where: str) -> str:
    prefix = descriptor.values[0].name.removesuffix("UNSPECIFIED")
    names = [each.name.removeprefix(prefix) for each in descriptor.values[1:]]
    name = value.strip().upper().removeprefix(prefix) if isinstance(value, str) else ""
    if name not in names:
        given = f", not {value!r}" if isinstance(value, str) else ""
        raise _invalid(where, f"must be one of {', '.join(names).lower()}{given}")
    return prefix + name
