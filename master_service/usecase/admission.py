"""Decides whether a request for a sandbox may be met, and by which backend."""

import collections
import dataclasses
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from master_service.domain.identity import Tenant
from master_service.domain.images import Image
from master_service.domain.paths import BUNDLE, ESSENTIAL_FOLDERS, RESERVED, is_chat_path, overlap, within
from master_service.domain.policy import (
    DECLARATIONS,
    Isolation,
    NetworkMode,
    Policy,
    field_name,
    policy_refusal,
)
from master_service.domain.sandbox import Plan
from master_service.usecase.background import Threads
from master_service.usecase.ports.files import HostPaths
from master_service.usecase.ports.runtime import Runtime
from sandward.wire import fields
from sandward.wire.boot import WORKSPACE
from sandward.wire.errors import Reason, Refusal, field_refusal

T = TypeVar("T")

_WORKSPACE_FIELD = "volume_host_path"
_GRANTS = ("read_only", "read_write", "copy_on_write")
_AGENTS_LIBRARIES = ("/etc", "/lib", "/lib64", "/usr/lib", "/usr/lib64")
_LOOKS_AT_ONCE, _LOOK_SECONDS = 8, 20


def unenforceable(runtime: Runtime, policy: Policy) -> dict[str, str]:
    """Each attribute of the policy that the backend can't enforce, with the reason."""
    return unlisted(runtime, policy.demands()) | runtime.objections(policy)


def unlisted(runtime: Runtime, attributes: Iterable[str]) -> dict[str, str]:
    return {
        name: "it has no means to"
        for name in attributes
        if name not in runtime.enforces and not DECLARATIONS[name].on_any_backend
    }


@dataclass(frozen=True)
class Admission:
    tenants: Mapping[str, Tenant]
    runtimes: Sequence[Runtime]
    host: HostPaths
    # Sandward's own state and secrets, with links resolved.
    private_paths: Sequence[str]
    # Is given a tenant and a name.
    find_image: Callable[[str, str], Image | None] = lambda tenant, name: None
    # By tenant.
    _threads: Mapping[str, Threads] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(lambda: Threads("admission", _LOOKS_AT_ONCE))
    )

    async def admit_in_time(
        self, tenant: str, requested: Policy, workspace: str, *, admin: bool, image_key: str | None = None
    ) -> Plan:
        """With an `image_key`, the policy's image is that one, whatever its name now stands for."""

        def admit() -> Plan:
            plan = self.admit(tenant, requested, workspace, admin=admin)
            return (
                dataclasses.replace(plan, image_key=image_key) if image_key else self.with_image(tenant, plan)
            )

        profile = self.tenants[tenant].profile(requested.checked().profile)
        if not (workspace or any(getattr(each, name) for each in (requested, profile) for name in _GRANTS)):
            return admit()
        return await self.in_time(tenant, admit)

    async def in_time(self, tenant: str, check: Callable[[], T]) -> T:
        """A path, the caller's or its profile's, may be on a file system that hangs."""
        try:
            return await self._threads[tenant].run(check, seconds=_LOOK_SECONDS)
        except TimeoutError as error:
            problem = f"the workspace or a path in the policy can't be checked: {error.strerror}"
            raise Refusal(Reason.BACKEND_UNAVAILABLE, problem) from None

    def admit(self, tenant: str, requested: Policy, workspace: str, *, admin: bool) -> Plan:
        policy = self.effective(tenant, requested, admin=admin)
        if not any(each.local for each in self.runtimes):
            # Before any look at the path, which would tell of the master's own files.
            return Plan(self._placed(policy, bool(workspace)))
        workspace = workspace and self._workspace(tenant, workspace, admin)
        host_paths = {
            path: self._grant(tenant, attribute, path)
            for attribute in _GRANTS
            for path in getattr(policy, attribute)
            if not is_chat_path(path)
        }
        _check_mounts_fit(Plan(policy, workspace, host_paths))
        return Plan(self._placed(policy, bool(workspace)), workspace, host_paths)

    def with_image(self, tenant: str, plan: Plan) -> Plan:
        """The plan that `admit` gave, with the stored image that its policy's name stands for now."""
        name = plan.policy.image
        if not (
            name and any(each.mounts_images for each in self.runtimes if each.name == plan.policy.backend)
        ):
            return plan
        if (image := self.find_image(tenant, name)) is None:
            problem = (
                f"there is no image {name}; an admin can get it with `sandward images pull "
                f"{shlex.quote(name)}`"
            )
            raise policy_refusal("image", problem, Reason.POLICY_UNENFORCEABLE)
        return dataclasses.replace(plan, image_key=image.key)

    def readable(self, tenant: str, field: str, path: str) -> str:
        """A path on the host that an admin of the tenant may have read, with its links resolved."""
        if not fields.path(field, path).startswith("/"):
            raise field_refusal(field, f"{path!r} is not an absolute path", Reason.INVALID_HOST_PATH)
        self._check_mountable(tenant, field, path, resolved := self.host.resolve(path), folder=False)
        return resolved

    def effective(self, tenant: str, requested: Policy, *, admin: bool) -> Policy:
        """With its profile filled in, if the caller may have it."""
        requested = requested.checked()
        profile = self.tenants[tenant].profile(requested.profile)
        policy = requested.inheriting(profile)
        if not (policy.image or requested.writable_root):  # A profile may allow one for its `images` alone.
            policy = dataclasses.replace(policy, writable_root=False)
        for attribute in policy.demands():
            if DECLARATIONS[attribute].for_allowlist and policy.network != NetworkMode.ALLOWLIST:
                raise policy_refusal(attribute, "has no effect unless network.mode is allowlist")
        for upstream in set(policy.upstreams or ()) - set(profile.upstreams or ()):
            # Not even an admin: the master's environment holds every tenant's secrets.
            problem = (
                f"{upstream.name} is not so in profile {policy.profile!r}, and only a profile may add one"
            )
            raise policy_refusal("upstreams", problem, Reason.POLICY_TOO_WIDE)
        if not admin:
            policy.check_narrows(profile, self.host.resolve)
        return policy

    def offers(self) -> list[tuple[Runtime, Isolation]]:
        """The lightest first."""
        pairs = ((runtime, isolation) for runtime in self.runtimes for isolation in runtime.isolations)
        return sorted(pairs, key=lambda pair: pair[1])

    def _placed(self, policy: Policy, has_workspace: bool) -> Policy:
        """With the lightest backend and isolation that can enforce it."""
        runtimes = {runtime.name: runtime for runtime in self.runtimes}
        offers = [
            dataclasses.replace(policy, backend=runtime.name, isolation=isolation)
            for runtime, isolation in self.offers()
        ]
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
        if has_workspace and not (offers := [each for each in offers if runtimes[each.backend or ""].local]):
            problem = "a sandbox that is not on the master's host can't have its folders; upload the files"
            raise field_refusal(_WORKSPACE_FIELD, problem, Reason.POLICY_UNENFORCEABLE)
        closest, problems = min(
            ((offer, unenforceable(runtimes[offer.backend or ""], offer)) for offer in offers),
            # An image is a container's wherever one can run it.
            key=lambda judged: (
                len(judged[1]),
                bool(policy.image) and runtimes[judged[0].backend or ""].mounts_images,
            ),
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

    def _grant(self, tenant: str, attribute: str, path: str) -> str:
        field, resolved = field_name(attribute), self.host.resolve(path)
        for each in (path, resolved):
            if each == "/tmp" or any(overlap(each, reserved) for reserved in RESERVED):
                problem = f"{path} would hide or lie in a place that the sandbox has for itself"
                raise field_refusal(field, problem, Reason.PATH_FORBIDDEN)
        self._check_mountable(tenant, field, path, resolved, folder=attribute == "copy_on_write")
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


def _check_mounts_fit(plan: Plan) -> None:
    policy, workspace = plan.policy, plan.workspace
    for path in policy.read_write or () if policy.staged and workspace else ():
        if overlap(plan.host_paths[path], workspace):
            raise policy_refusal("read_write", f"{path} would be a way round the staged workspace")
    writable = [*filter(None, [workspace]), *(plan.host_paths[each] for each in policy.read_write or ())]
    for path in policy.copy_on_write or ():
        if any(overlap(plan.host_paths[path], each) for each in _AGENTS_LIBRARIES):
            problem = f"{path} would let the workload change what its agent loads"
            raise policy_refusal("copy_on_write", problem, Reason.PATH_FORBIDDEN)
        for other in writable:
            if overlap(plan.host_paths[path], other):
                raise policy_refusal(
                    "copy_on_write", f"{path} contains or lies in {other}, which is writable too"
                )
        writable.append(plan.host_paths[path])
    if plan.working_directory == workspace != WORKSPACE and (
        any(overlap(workspace, each) for each in (*RESERVED, BUNDLE))
        or any(within(each, workspace) for each in (*ESSENTIAL_FOLDERS, "/etc"))
    ):
        problem = f"{workspace} would hide or lie in a place that the sandbox has for itself"
        raise policy_refusal("workspace_path", problem, Reason.PATH_FORBIDDEN)
