"""The ways in which a caller who is no admin may narrow a field of its profile.

Each rule gives nothing if the request is within the profile. Otherwise it gives the start of a sentence that
ends with the profile's name.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from master_service.domain.images import is_among, normal_name
from master_service.domain.paths import is_chat_path, within
from master_service.domain.policy.values import Decision, Isolation, NetworkMode
from sandward.wire.boot import HOME, WORKSPACE
from sandward.wire.hosts import host_and_port, is_inner_address, is_listed

_HIDDEN, _READABLE, _COPIED, _WRITABLE = range(4)


class Comparison(NamedTuple):
    # One field, in the request and in the profile. Both have their defaults filled in.
    asked: Any
    granted: Any
    # The two policies, for a field that depends on others.
    policy: Any
    profile: Any
    # Gives a host path with its links resolved.
    resolve: Callable[[str], str]


Rule: TypeAlias = Callable[[Comparison], str | None]


def fixed(problem: str) -> Rule:
    return lambda field: problem if field.asked != field.granted else None


def no_higher(problem: str) -> Rule:
    """For an enum that goes from the narrowest to the widest."""
    return lambda field: problem if field.asked > field.granted else None


def free(field: Comparison) -> None:
    """For a field that shows no more of the host, and doesn't quiet the gate."""


def limit(field: Comparison) -> str | None:
    return f"is above the {field.granted} of" if field.granted and field.asked > field.granted else None


def isolation(field: Comparison) -> str | None:
    weaker = (field.asked or Isolation.PROCESS) < (field.granted or Isolation.PROCESS)
    return "is weaker than that of" if weaker else None


def backend(field: Comparison) -> str | None:
    return "is not the one pinned by" if field.granted not in (None, field.asked) else None


def image(field: Comparison) -> str | None:
    if normal_name(field.asked or "") == normal_name(field.granted or ""):
        return None
    listed = field.asked and is_among(field.asked, field.profile.images)
    return None if listed else "is not the image, nor among the images, of"


def images(field: Comparison) -> str | None:
    return next((f"{each} is not among those of" for each in field.asked if each not in field.granted), None)


def staged(field: Comparison) -> str | None:
    return "is required by" if field.granted and not field.asked else None


def tools(field: Comparison) -> str | None:
    extra = (each for each in field.asked or () if field.granted is not None and each not in field.granted)
    return next((f"{each} is not a tool of" for each in extra), None)


def upstreams(field: Comparison) -> str | None:
    return next((f"{each.name} is not so in" for each in field.asked if each not in field.granted), None)


def rules(field: Comparison) -> str | None:
    for rule in field.asked:
        if rule.decision == Decision.ALLOW and rule not in field.granted:
            return f"`{rule.match}` is not allowed by"
    for rule in field.granted:
        kept = any(each.match == rule.match and each.decision <= rule.decision for each in field.asked)
        if rule.decision != Decision.ALLOW and not kept:
            return f"must keep the rule for `{rule.match}` of"
    return None


def allow(field: Comparison) -> str | None:
    for host in field.asked:
        # The proxy is on the host, and reaches places that an open container doesn't.
        anyhow = field.profile.network == NetworkMode.OPEN and not is_inner_address(host_and_port(host)[0])
        if not (anyhow or is_listed(host, field.granted)):
            return f"{host} is not allowed by"
    return None


def denied(field: Comparison) -> str | None:
    dropped = (path for path in field.granted if not any(within(path, each) for each in field.asked))
    return next((f"must keep {path}, which is denied by" for path in dropped), None)


def read_only(field: Comparison) -> str | None:
    for path, listed in _wider_paths(field).items():
        if listed == _READABLE:
            return f"{path} is not granted that way by"
        if listed is None:
            return f"must keep {path}, which is read-only in"
    return None


def read_write(field: Comparison) -> str | None:
    return _granted_as(_WRITABLE, field)


def copy_on_write(field: Comparison) -> str | None:
    return _granted_as(_COPIED, field)


def _granted_as(access: int, field: Comparison) -> str | None:
    wider = (path for path, listed in _wider_paths(field).items() if listed == access)
    return next((f"{path} is not granted that way by" for path in wider), None)


def _wider_paths(field: Comparison) -> dict[str, int | None]:
    """Where the request has more access than the profile, and how the request lists that path, if it does."""
    asked, granted = (_access_table(each, field.resolve) for each in (field.policy, field.profile))
    # Access changes only at a listed path, so comparing there compares everywhere.
    wider = (path for path in (*asked, *granted) if _access(asked, path) > _access(granted, path))
    return {path: asked.get(path) for path in wider}


def _access_table(policy: Any, resolve: Callable[[str], str]) -> dict[str, int]:
    table = {WORKSPACE: _WRITABLE, HOME: _WRITABLE}
    lists = {_WRITABLE: policy.read_write, _COPIED: policy.copy_on_write, _READABLE: policy.read_only}
    for access, paths in lists.items():
        table.update({path if is_chat_path(path) else resolve(path): access for path in paths})
    return table


def _access(table: dict[str, int], path: str) -> int:
    nearest = max((folder for folder in table if within(path, folder)), key=len, default=None)
    return _HIDDEN if nearest is None else table[nearest]
