"""Tenants and API keys."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from master_service.domain.policy import DEFAULT_PROFILE, DEFAULTS, NetworkMode, Policy, policy_refusal
from master_service.domain.quotas import Quotas
from master_service.domain.roles import GRANTED_TO, Permission, Role
from sandward.wire.errors import Reason, Refusal

DEFAULT_TENANT = "default"
_CODING_PROFILE = "coding"
_CODING = Policy(staged=True, network=NetworkMode.ALLOWLIST)


def new_id() -> str:
    return os.urandom(8).hex()


@dataclass(frozen=True)
class Tenant:
    # With links resolved.
    workspace_roots: tuple[str, ...] = ()
    profiles: Mapping[str, Policy] = field(default_factory=dict)
    # For each profile, how many sandboxes are started before anyone asks.
    pools: Mapping[str, int] = field(default_factory=dict)
    quotas: Quotas = field(default_factory=Quotas)
    forbid_self_approval: bool = False

    def profile(self, name: str | None) -> Policy:
        """With the defaults filled in."""
        name, profiles = name or DEFAULT_PROFILE, self.all_profiles()
        if name not in profiles:
            raise policy_refusal(
                "profile", f"there is no profile {name!r}; use {', '.join(sorted(profiles))}"
            )
        return replace(profiles[name].inheriting(DEFAULTS), profile=name)

    def all_profiles(self) -> dict[str, Policy]:
        profiles = {DEFAULT_PROFILE: Policy(), **self.profiles}
        # It builds on the default one, or it would be a way round what the operator put there.
        coding = _CODING.inheriting(profiles[DEFAULT_PROFILE])
        profiles[_CODING_PROFILE] = profiles.get(_CODING_PROFILE, Policy()).inheriting(coding)
        return profiles


@dataclass(frozen=True)
class Key:
    id: str
    name: str
    tenant: str
    roles: frozenset[Role]
    token_hash: str
    create_time: float
    revoke_time: float | None = None
    # The installation's first key, which alone may make keys for other tenants.
    first: bool = False

    def may(self, permission: Permission) -> bool:
        return not self.roles.isdisjoint(GRANTED_TO[permission])

    def require(self, permission: Permission) -> None:
        if not self.may(permission):
            needed = " or ".join(role.name.lower() for role in GRANTED_TO[permission])
            raise Refusal(Reason.ROLE_MISSING, f"key {self.name!r} lacks the {needed} role")


@dataclass(frozen=True)
class StoredSession:
    """Lets a browser act for a key. A sign-in code is stored as one too, until it is used."""

    token_hash: str
    key_id: str
    expire_time: float
