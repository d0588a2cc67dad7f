"""The policy, and the one declaration of each of its fields.

Reading, inheriting, checking, narrowing, storing and showing a policy are all derived from these. What a
declaration leaves out fails closed: a `service` key can't change the field, and no backend takes it until
that backend lists it in `enforces`. A field of the proto that isn't declared here is refused.
"""

# ruff: noqa: RUF009 - `_declared` gives a dataclass field.

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from master_service.domain.destinations import Upstream
from master_service.domain.policy import narrowing, values
from master_service.domain.policy.values import (
    CheckpointMode,
    CommandMode,
    CommandRule,
    Entrypoint,
    Home,
    Isolation,
    NetworkMode,
    OnExpiry,
    Review,
    Unlisted,
    WorkspacePath,
)
from sandward.wire.boot import CHECKPOINTING, ENVIRONMENT, USERS_HOME
from sandward.wire.errors import Reason, Refusal, field_refusal

DEFAULT_PROFILE = "default"


class Declaration(NamedTuple):
    # In the message, and in a policy file.
    path: str
    normal: Callable[[str, Any], Any] = values.as_given
    narrows: narrowing.Rule = narrowing.fixed("is not that of")
    # Where neither the request nor its profile sets it.
    default: Any = None
    # Joins a policy's own value with its profile's. Without it, the policy's replaces that.
    inherits: Callable[[Any, Any], Any] | None = None
    # It is neither inherited nor accepted unless the network is an allow-list.
    for_allowlist: bool = False
    # The master or the agent sees to it, so a backend needn't list it.
    on_any_backend: bool = False
    # For a field that the agent enforces: what an agent must say that it can do, since an old one ignores it.
    ability: str = ""


def _declared(*arguments: Any, **options: Any) -> Any:
    return dataclasses.field(default=None, metadata={"declaration": Declaration(*arguments, **options)})


@dataclass(frozen=True)
class Policy:
    """None stands for unset."""

    profile: str | None = _declared("profile", values.label, on_any_backend=True)
    isolation: Isolation | None = _declared("isolation", narrows=narrowing.isolation, on_any_backend=True)
    backend: str | None = _declared("backend", values.label, narrowing.backend, on_any_backend=True)
    image: str | None = _declared("image", values.label, narrowing.image)
    images: tuple[str, ...] | None = _declared(
        "images", values.image_patterns, narrowing.images, default=(), on_any_backend=True
    )
    read_only: tuple[str, ...] | None = _declared(
        "filesystem.read_only", values.paths, narrowing.read_only, default=()
    )
    read_write: tuple[str, ...] | None = _declared(
        "filesystem.read_write", values.host_paths, narrowing.read_write, default=()
    )
    copy_on_write: tuple[str, ...] | None = _declared(
        "filesystem.copy_on_write", values.host_paths, narrowing.copy_on_write, default=()
    )
    denied: tuple[str, ...] | None = _declared(
        "filesystem.denied", values.paths, narrowing.denied, default=()
    )
    staged: bool | None = _declared("filesystem.staged", narrows=narrowing.staged, default=False)
    workspace_path: WorkspacePath | None = _declared(
        "filesystem.workspace_path",
        narrows=narrowing.no_higher("shows more of the host than"),
        default=WorkspacePath.FIXED,
    )
    checkpoints: CheckpointMode | None = _declared(
        "filesystem.checkpoints",
        narrows=narrowing.no_higher("quiets the gate, which is not allowed by"),
        default=CheckpointMode.MANUAL,
        on_any_backend=True,
        ability=CHECKPOINTING,
    )
    review: Review | None = _declared(
        "filesystem.review", narrows=narrowing.free, default=Review.ALL, on_any_backend=True
    )
    writable_root: bool | None = _declared(
        "filesystem.writable_root",
        narrows=narrowing.no_higher("quiets the gate, which is not allowed by"),
        default=False,
    )
    home: Home | None = _declared(
        "filesystem.home", narrows=narrowing.free, default=Home.CHAT, ability=USERS_HOME
    )
    network: NetworkMode | None = _declared(
        "network.mode", narrows=narrowing.no_higher("is wider than that of"), default=NetworkMode.NONE
    )
    allow: tuple[str, ...] | None = _declared(
        "network.allow", values.destinations, narrowing.allow, default=(), for_allowlist=True
    )
    upstreams: tuple[Upstream, ...] | None = _declared(
        "network.upstreams", values.upstreams, narrowing.upstreams, default=(), for_allowlist=True
    )
    unlisted: Unlisted | None = _declared(
        "network.unlisted",
        narrows=narrowing.no_higher("is wider than that of"),
        default=Unlisted.DENY,
        for_allowlist=True,
    )
    public_ports: bool | None = _declared(
        "network.public_ports",
        narrows=narrowing.no_higher("is not allowed by"),
        default=False,
        on_any_backend=True,
    )
    memory: int | None = _declared("limits.memory", values.positive, narrowing.limit)
    cpus: float | None = _declared("limits.cpus", values.positive, narrowing.limit)
    processes: int | None = _declared("limits.processes", values.positive, narrowing.limit)
    disk: int | None = _declared("limits.disk", values.positive, narrowing.limit, on_any_backend=True)
    tools: tuple[str, ...] | None = _declared("tools", values.tools, narrowing.tools, on_any_backend=True)
    entrypoint: Entrypoint | None = _declared(
        "entrypoint", values.entrypoint, narrowing.fixed("is not the entrypoint of"), on_any_backend=True
    )
    commands: CommandMode | None = _declared(
        "commands.mode",
        narrows=narrowing.no_higher("is looser than that of"),
        default=CommandMode.GUARDED,
        on_any_backend=True,
    )
    rules: tuple[CommandRule, ...] | None = _declared(
        "commands.rules", values.rules, narrowing.rules, default=(), on_any_backend=True
    )
    # A variable such as BASH_ENV changes what a tool or the entrypoint runs, so a service can set none.
    environment: tuple[values.Variable, ...] | None = _declared(
        "environment",
        values.variables,
        narrowing.fixed("is not the environment of"),
        inherits=values.laid_over,
        on_any_backend=True,
        ability=ENVIRONMENT,
    )
    on_expiry: OnExpiry | None = _declared(
        "on_expiry", narrows=narrowing.free, default=OnExpiry.DELETE, on_any_backend=True
    )

    def inheriting(self, parent: "Policy") -> "Policy":
        merged = dict(vars(parent))
        for name, value in self._given().items():
            join = DECLARATIONS[name].inherits
            merged[name] = join(value, merged[name]) if join and merged[name] else value
        if merged["network"] not in (None, NetworkMode.ALLOWLIST):
            for name, declared in DECLARATIONS.items():
                if declared.for_allowlist:
                    merged[name] = getattr(self, name) or declared.default
        return Policy(**merged)

    @property
    def proxy_asks(self) -> bool:
        return self.unlisted == Unlisted.ASK or any(each.ask for each in self.upstreams or ())

    def demands(self) -> list[str]:
        """The attributes that are not at their default."""
        return [name for name, value in self._given().items() if value != DECLARATIONS[name].default]

    def first_difference(self, other: "Policy") -> str | None:
        # With the defaults, since a policy that an earlier version stored lacks the newer fields.
        ours, theirs = (vars(DEFAULTS) | each._given() for each in (self, other))
        return next((field_name(name) for name in ours if ours[name] != theirs[name]), None)

    def checked(self) -> "Policy":
        """The same policy in its one normal form. Refuses a malformed one."""
        given = self._given().items()
        return Policy(**{name: DECLARATIONS[name].normal(field_name(name), value) for name, value in given})

    def check_narrows(self, profile: "Policy", resolve: Callable[[str], str]) -> None:
        """Both have their defaults filled in. `resolve` gives a host path with its links resolved."""
        for name, declared in DECLARATIONS.items():
            asked, granted = getattr(self, name), getattr(profile, name)
            if problem := declared.narrows(narrowing.Comparison(asked, granted, self, profile, resolve)):
                raise policy_refusal(name, f"{problem} profile {self.profile!r}", Reason.POLICY_TOO_WIDE)

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


DECLARATIONS: dict[str, Declaration] = {
    each.name: each.metadata["declaration"] for each in dataclasses.fields(Policy)
}
DEFAULTS = Policy(**{name: declared.default for name, declared in DECLARATIONS.items()})


def field_name(attribute: str) -> str:
    return f"policy.{DECLARATIONS[attribute].path}"


def policy_refusal(attribute: str, problem: str, reason: Reason = Reason.INVALID_POLICY) -> Refusal:
    return field_refusal(field_name(attribute), problem, reason)
