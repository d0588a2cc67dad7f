"""Decides whether a request for a sandbox may be met, and by which backend."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from master_service.domain.identity import Tenant
from master_service.domain.narrowing import check_narrows
from master_service.domain.paths import RESERVED, is_chat_path, overlap, within
from master_service.domain.policy import (
    NetworkMode,
    Policy,
    field_name,
    policy_refusal,
)
from master_service.domain.sandbox import Plan
from master_service.usecase.ports import HostPaths, Runtime
from sandward.wire import fields
from sandward.wire.errors import Reason, field_refusal

_WORKSPACE_FIELD = "volume_host_path"


@dataclass(frozen=True)
class Admission:
    tenants: Mapping[str, Tenant]
    runtimes: Sequence[Runtime]
    host: HostPaths
    # Sandward's own state and secrets, with links resolved.
    private_paths: Sequence[str]

    def admit(self, tenant: str, requested: Policy, workspace: str, *, admin: bool) -> Plan:
        requested = requested.checked()
        profile = self.tenants[tenant].profile(requested.profile)
        policy = requested.inheriting(profile)
        if policy.allow and policy.network != NetworkMode.ALLOWLIST:
            raise policy_refusal("allow", "has no effect unless network.mode is allowlist")
        if not admin:
            check_narrows(policy, profile, self.host.resolve)
        workspace = workspace and self._workspace(tenant, workspace, admin)
        host_paths = {
            path: self._grant(tenant, field_name(attribute), path)
            for attribute in ("read_only", "read_write")
            for path in getattr(policy, attribute)
            if not is_chat_path(path)
        }
        return Plan(self._placed(policy), workspace, host_paths)

    def _placed(self, policy: Policy) -> Policy:
        """With the lightest backend and isolation that can enforce it."""
        runtimes = {runtime.name: runtime for runtime in self.runtimes}
        offers = sorted(
            (
                dataclasses.replace(policy, backend=runtime.name, isolation=isolation)
                for runtime in self.runtimes
                for isolation in runtime.isolations
            ),
            key=lambda offer: offer.isolation or 0,
        )
        for attribute in ("backend", "isolation"):
            if wanted := getattr(policy, attribute):
                offers = [each for each in offers if getattr(each, attribute) == wanted]
                if not offers:
                    on_offer = ", ".join(
                        f"{name} ({' or '.join(each.name.lower() for each in runtime.isolations)} isolation)"
                        for name, runtime in runtimes.items()
                    )
                    problem = f"no backend here offers that; there is {on_offer}"
                    raise policy_refusal(attribute, problem, Reason.POLICY_UNENFORCEABLE)
        closest, problems = min(
            ((offer, runtimes[offer.backend or ""].unenforceable(offer)) for offer in offers),
            key=lambda judged: len(judged[1]),
        )
        for attribute, why in problems.items():
            problem = f"the {closest.backend} backend can't enforce this: {why}"
            raise policy_refusal(attribute, problem, Reason.POLICY_UNENFORCEABLE)
        return closest

    def _workspace(self, tenant: str, path: str, admin: bool) -> str:
        if not fields.path(_WORKSPACE_FIELD, path).startswith("/"):
            raise field_refusal(
                _WORKSPACE_FIELD, f"{path!r} is not an absolute path", Reason.INVALID_HOST_PATH
            )
        resolved = self.host.resolve(path)
        # Before any look at the path, so that a refusal doesn't tell what exists.
        if not admin and not any(within(resolved, root) for root in self.tenants[tenant].workspace_roots):
            problem = f"{path} is not in the workspace_roots of tenant {tenant!r}"
            raise field_refusal(_WORKSPACE_FIELD, problem, Reason.PATH_FORBIDDEN)
        self._check_mountable(tenant, _WORKSPACE_FIELD, path, resolved, folder=True)
        return resolved

    def _grant(self, tenant: str, field: str, path: str) -> str:
        resolved = self.host.resolve(path)
        for each in (path, resolved):
            if each == "/tmp" or any(overlap(each, reserved) for reserved in RESERVED):
                problem = f"{path} would hide or lie in a place that the sandbox has for itself"
                raise field_refusal(field, problem, Reason.PATH_FORBIDDEN)
        self._check_mountable(tenant, field, path, resolved, folder=False)
        return resolved

    def _check_mountable(self, tenant: str, field: str, path: str, resolved: str, *, folder: bool) -> None:
        foreign_roots = [
            root for name, other in self.tenants.items() if name != tenant for root in other.workspace_roots
        ]
        for what, places in (
            ("Sandward's own state", self.private_paths),
            ("another tenant's workspace_roots", foreign_roots),
            ("the kernel's own files", ("/proc", "/sys")),
        ):
            if any(overlap(resolved, place) for place in places):
                raise field_refusal(field, f"{path} contains or lies in {what}", Reason.PATH_FORBIDDEN)
        if problem := self.host.problem(resolved, folder=folder):
            raise field_refusal(field, f"{path}: {problem}", Reason.INVALID_HOST_PATH)
