"""Between the Policy message and the domain's policy, by each field's declared path and its type."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from enum import IntEnum
from typing import Any, TypeVar, get_args

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message

from master_service.domain.policy import DECLARATIONS, Policy, field_name
from sandward.policy.v1 import policy_pb2 as pb
from sandward.wire import fields
from sandward.wire.errors import field_refusal

E = TypeVar("E", bound=IntEnum)

_ATTRIBUTES = {declared.path: name for name, declared in DECLARATIONS.items()}
_SECTIONS = {path.rpartition(".")[0] for path in _ATTRIBUTES}
_MAPS = {each.name for each in pb.Policy.DESCRIPTOR.fields if fields.is_map(each)}
# Without the None that stands for unset.
_TYPES = {each.name: get_args(each.type)[0] for each in dataclasses.fields(Policy)}


def enum_member(field: str, kind: type[E], number: int) -> E:
    """The domain's enums have the numbers of the protos'."""
    try:
        return kind(number)
    except ValueError:
        names = ", ".join(member.name.lower() for member in kind)
        raise field_refusal(field, f"{number} is not one of {names}") from None


def numbers(members: Iterable[IntEnum]) -> list[Any]:
    return sorted(member.value for member in members)


def policy_from_message(message: pb.Policy) -> Policy:
    size = message.ByteSize()
    known = pb.Policy()
    known.CopyFrom(message)
    known.DiscardUnknownFields()
    if known.ByteSize() != size:
        # A newer client's restriction would otherwise be dropped without a word.
        raise field_refusal("policy", "has a field that this master does not know")

    given = {}
    for path, value in _set_fields(message, ""):
        if (name := _ATTRIBUTES.get(path)) is None:
            raise field_refusal(f"policy.{path}", "this master can't enforce it")
        given[name] = None if value == "" else _read(field_name(name), _TYPES[name], value)
    return Policy(**given)


def policy_to_message(policy: Policy) -> pb.Policy:
    document: dict[str, Any] = {"filesystem": {}, "network": {}, "limits": {}}
    for path, name in _ATTRIBUTES.items():
        if (value := getattr(policy, name)) is not None:
            *sections, last = path.split(".")
            section = functools.reduce(lambda outer, key: outer.setdefault(key, {}), sections, document)
            if path in _MAPS:
                section[last] = dict(value)
            else:  # In the message a list is wrapped, so that unset and empty differ.
                section[last] = {"values": _written(value)} if isinstance(value, tuple) else _written(value)
    return pb.Policy(**document)


def _set_fields(message: Message, prefix: str) -> Iterator[tuple[str, Any]]:
    for field, value in message.ListFields():
        if (path := prefix + field.name) in _SECTIONS:
            yield from _set_fields(value, f"{path}.")
        else:
            yield path, value


def _read(field: str, kind: Any, value: Any) -> Any:
    if isinstance(value, Mapping):
        return tuple(sorted(get_args(kind)[0](*each) for each in value.items()))
    if get_args(kind):
        entries = value.values if isinstance(value, Message) else value  # type: ignore[attr-defined]
        return tuple(_read(field, get_args(kind)[0], each) for each in entries)
    if issubclass(kind, IntEnum):
        return enum_member(field, kind, value)
    if not dataclasses.is_dataclass(kind):
        return value
    parts = {}
    for part in dataclasses.fields(kind):
        if isinstance(given := getattr(value, part.name), Duration):
            parts[part.name] = fields.seconds(f"{field}.{part.name}", given) or part.default
        elif isinstance(given, pb.StringList):
            parts[part.name] = tuple(given.values) if value.HasField(part.name) else None
        else:
            parts[part.name] = _read(field, part.type, given)
    for unread, _ in value.ListFields():
        if unread.name not in parts:
            raise field_refusal(f"{field}.{unread.name}", "this master can't enforce it")
    return kind(**parts)  # type: ignore[operator]


def _written(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_written, value))
    if dataclasses.is_dataclass(value):
        return {
            part.name: _written_part(part, getattr(value, part.name)) for part in dataclasses.fields(value)
        }
    return value


def _written_part(part: "dataclasses.Field[Any]", held: Any) -> Any:
    """Inside a value, a float is a number of seconds, and a list that may be unset is wrapped."""
    if part.type is float:
        return timedelta(seconds=held)
    return {"values": held} if part.default is None and held is not None else _written(held)
