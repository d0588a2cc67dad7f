"""The public services, and the HTTP routes that their google.api.http rules describe."""

import functools
import importlib
import pkgutil
import re
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from google.api import annotations_pb2, http_pb2
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

from sandward.wire.errors import Reason, Refusal, field_refusal

AGENT, ESCALATION, MASTER = "sandward.agent.v1", "sandward.escalation.v1", "sandward.master.v1"
_TEMPLATE = re.compile(r"(/(\w+|\{\w+\}))+(:\w+)?")


@dataclass(frozen=True)
class Route:
    method: MethodDescriptor
    verb: str
    template: str
    # "*", one field, or "" for none.
    body: str
    # The field of a streamed answer that is sent as plain bytes, or "".
    response_body: str

    @functools.cached_property
    def pattern(self) -> re.Pattern[bytes]:
        return re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", self.template).encode())


def _rule(method: MethodDescriptor) -> http_pb2.HttpRule:
    return method.GetOptions().Extensions[annotations_pb2.http]


@functools.cache
def public_services() -> list[ServiceDescriptor]:
    """Those in which some method has an HTTP rule."""
    services = [
        service
        for package in (MASTER, ESCALATION, AGENT)
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
        if module.name.endswith("_pb2")
        for service in importlib.import_module(module.name).DESCRIPTOR.services_by_name.values()
    ]
    return [each for each in services if any(_rule(method).ByteSize() for method in each.methods)]


@functools.cache
def routes() -> list[Route]:
    found = []
    for method in (each for service in public_services() for each in service.methods):
        for rule in (_rule(method), *_rule(method).additional_bindings):
            if verb := rule.WhichOneof("pattern"):
                if not _TEMPLATE.fullmatch(template := getattr(rule, verb)):
                    raise ValueError(f"{method.full_name}: {template} may hold only whole-segment {{fields}}")
                found.append(Route(method, verb.upper(), template, rule.body, rule.response_body))
    # An id may hold a colon, so "{id}:verb" is tried before "{id}".
    return sorted(found, key=lambda route: ":" not in route.template)


def find_route(verb: str, raw_path: bytes) -> tuple[Route, dict[str, str]]:
    """The path is matched before it is decoded, so that %2F stays part of an id."""
    matches = [(route, match) for route in routes() if (match := route.pattern.fullmatch(raw_path))]
    for route, match in matches:
        if route.verb == verb:
            return route, {name: _decoded(name, value) for name, value in match.groupdict().items()}
    if matches:
        allowed = ", ".join(sorted({route.verb for route, _ in matches}))
        raise Refusal(Reason.VERB_NOT_ALLOWED, f"this path takes {allowed}, not {verb}", allow=allowed)
    raise Refusal(Reason.ROUTE_NOT_FOUND, "there is no such route; /api/v1/openapi.json lists them")


def _decoded(name: str, segment: bytes) -> str:
    try:
        return unquote_to_bytes(segment).decode()
    except UnicodeDecodeError:
        raise field_refusal(name, "is not percent-encoded UTF-8") from None
