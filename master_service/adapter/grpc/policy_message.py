"""Between the Policy message and the domain's policy."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, TypeVar

from master_service.domain.destinations import Upstream
from master_service.domain.policy import (
    CommandMode,
    CommandRule,
    Decision,
    Entrypoint,
    Isolation,
    NetworkMode,
    Policy,
    field_name,
)
from sandward.policy.v1 import policy_pb2 as pb
from sandward.wire import fields
from sandward.wire.errors import field_refusal

E = TypeVar("E", bound=IntEnum)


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

    def value(part: Any, name: str) -> Any:
        return getattr(part, name) if part.HasField(name) else None

    def strings(part: Any, name: str) -> tuple[str, ...] | None:
        return tuple(getattr(part, name).values) if part.HasField(name) else None

    def member(attribute: str, kind: type[E], number: int) -> E | None:
        return enum_member(field_name(attribute), kind, number) if number else None

    return Policy(
        profile=message.profile or None,
        isolation=member("isolation", Isolation, message.isolation),
        backend=message.backend or None,
        image=message.image or None,
        read_only=strings(message.filesystem, "read_only"),
        read_write=strings(message.filesystem, "read_write"),
        denied=strings(message.filesystem, "denied"),
        staged=value(message.filesystem, "staged"),
        network=member("network", NetworkMode, message.network.mode),
        allow=strings(message.network, "allow"),
        upstreams=tuple(
            Upstream(each.name, each.url, each.header) for each in message.network.upstreams.values
        )
        if message.network.HasField("upstreams")
        else None,
        memory=value(message.limits, "memory"),
        cpus=value(message.limits, "cpus"),
        processes=value(message.limits, "processes"),
        tools=strings(message, "tools"),
        commands=member("commands", CommandMode, message.commands.mode),
        rules=tuple(map(_rule, message.commands.rules.values))
        if message.commands.HasField("rules")
        else None,
        entrypoint=_entrypoint(message.entrypoint) if message.HasField("entrypoint") else None,
    )


def _rule(message: pb.CommandRule) -> CommandRule:
    return CommandRule(message.match, enum_member(field_name("rules"), Decision, message.decision))


def _entrypoint(message: pb.Entrypoint) -> Entrypoint:
    seconds = fields.seconds(field_name("entrypoint.ready_timeout"), message.ready_timeout)
    return Entrypoint(tuple(message.argv), message.port, seconds or Entrypoint.ready_timeout)


def policy_to_message(policy: Policy) -> pb.Policy:
    def strings(values: tuple[str, ...] | None) -> pb.StringList | None:
        return None if values is None else pb.StringList(values=values)

    def number(member: IntEnum | None) -> Any:
        return member.value if member else 0

    message = pb.Policy(
        profile=policy.profile or "",
        isolation=number(policy.isolation),
        backend=policy.backend,
        image=policy.image,
        filesystem=pb.Filesystem(
            read_only=strings(policy.read_only),
            read_write=strings(policy.read_write),
            denied=strings(policy.denied),
            staged=policy.staged,
        ),
        network=pb.Network(mode=number(policy.network), allow=strings(policy.allow)),
        limits=pb.Limits(memory=policy.memory, cpus=policy.cpus, processes=policy.processes),
        tools=strings(policy.tools),
    )
    if policy.upstreams is not None:
        upstreams = (pb.Upstream(**vars(each)) for each in policy.upstreams)
        message.network.upstreams.CopyFrom(pb.Upstreams(values=upstreams))
    if policy.commands:
        message.commands.mode = number(policy.commands)
    if policy.rules is not None:
        rules = (pb.CommandRule(match=rule.match, decision=number(rule.decision)) for rule in policy.rules)
        message.commands.rules.CopyFrom(pb.CommandRules(values=rules))
    if entrypoint := policy.entrypoint:
        message.entrypoint.CopyFrom(pb.Entrypoint(argv=entrypoint.argv, port=entrypoint.port))
        message.entrypoint.ready_timeout.FromNanoseconds(round(entrypoint.ready_timeout * 1e9))
    return message
