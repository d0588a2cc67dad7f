"""The Runtime port on Kubernetes. A pod lives from start to stop: all that lasts is in the chat's claim."""

import os
import time

from master_service.adapter.runtime.containers import answers, guest_objections
from master_service.adapter.runtime.kubernetes import objects
from master_service.adapter.runtime.kubernetes.cluster import Cluster, Rejected
from master_service.adapter.runtime.kubernetes.pods import NO_AGENT, Pending, Pods, State, state_of
from master_service.adapter.runtime.kubernetes.settings import KubernetesConfig
from master_service.adapter.runtime.limits import limits_out_of_range
from master_service.adapter.runtime.setup import HostSetup
from master_service.domain.policy import Isolation, NetworkMode, Policy
from master_service.usecase.background import wait_at_most
from master_service.usecase.ports.runtime import Description, NotRunning, Running, SandboxSpec
from sandward.wire.boot import ROOT_STAND_IN
from sandward.wire.errors import Reason, Refusal

_STOP_SECONDS = 60
_DIAL_PAUSE_SECONDS = 0.05
_RETRY_SECONDS = 5
_NO_PATHS = "a pod has only its image and its chat's volume, whole"
_LACKS = {
    **dict.fromkeys(("read_only", "read_write", "copy_on_write", "denied", "workspace_path"), _NO_PATHS),
    "writable_root": "a pod's root is read-only",
    "staged": "it does not stage a workspace",
    "processes": "Kubernetes limits processes only for all pods of a node, by podPidsLimit",
}


class KubernetesRuntime:
    name, local, mounts_images, root_stand_in = "kubernetes", False, False, ROOT_STAND_IN
    enforces = frozenset(("image", "home", "network", "memory", "cpus"))

    def __init__(
        self, cluster: Cluster, installation: str, settings: KubernetesConfig, setup: HostSetup
    ) -> None:
        virtualized = [Isolation.VIRTUALIZED] if settings.virtualized_runtime_class else []
        self.isolations: tuple[Isolation, ...] = (Isolation.CONTAINER, *virtualized)
        self.pods = Pods(cluster, installation)
        self._cluster = cluster
        self._installation = installation
        self._settings = settings
        self._setup = setup
        self._without_agent: set[str] = set()

    def objections(self, policy: Policy) -> dict[str, str]:
        problems = (
            limits_out_of_range(policy)
            | guest_objections(policy)
            | {name: why for name in policy.demands() if (why := _LACKS.get(name))}
        )
        if policy.network == NetworkMode.ALLOWLIST:
            problems["network"] = "a NetworkPolicy knows no names, so its network is none or open"
        if policy.network == NetworkMode.NONE and not self._settings.enforces_network_policy:
            problems["network"] = (
                "a cluster may ignore NetworkPolicy; if yours doesn't, set kubernetes.enforces_network_policy"
            )
        return problems

    def describe(self, isolation: Isolation) -> Description:
        boundary = "a pod with a seccomp filter, on its node's kernel"
        if isolation == Isolation.VIRTUALIZED:
            boundary = (
                f"a pod of RuntimeClass {self._settings.virtualized_runtime_class}, with its own kernel"
            )
        return Description(boundary, "processes and /tmp are lost; /workspace and /chat are kept on a volume")

    async def problem(self) -> str | None:
        try:
            await self._cluster.get("pods", limit="1")
        except Refusal as refusal:
            return str(refusal)
        return None

    async def provision(self, sandbox_id: str) -> None:
        """Its pod is all that it has, and bears the label itself."""

    async def start(self, spec: SandboxSpec) -> str:
        """Only a pod can tell whether an image has an agent, so one that lacks it first starts twice."""
        image = spec.plan.policy.image
        try:
            return await self._start(spec)
        except Refusal as refusal:
            if not image or str(refusal) != NO_AGENT.reason:
                raise
        self._without_agent.add(image)
        return await self._start(spec)

    async def _start(self, spec: SandboxSpec) -> str:
        await self.stop(spec.id)
        await self._cluster.apply(
            "networkpolicies", objects.network_policy(spec.plan.policy.network or NetworkMode.NONE)
        )
        secret = f"{objects.pod_name(spec.id)}-{os.urandom(4).hex()}"
        pod = objects.pod(spec, secret, self._installation, self._settings, self._setup)
        if spec.plan.policy.image in self._without_agent:
            pod = objects.with_agent_beside(pod, self._settings)
        pod = await self._cluster.create("pods", pod)
        self.pods.ended.pop(spec.id, None)
        await self._cluster.create(
            "secrets",
            objects.secret(secret, pod["metadata"], spec.issue_certificate(), spec.plan.policy.home),
        )
        return await self._ready(spec.id, pod["metadata"]["uid"])

    async def stop(self, sandbox_id: str) -> None:
        if not await self._cluster.delete(f"pods/{objects.pod_name(sandbox_id)}"):
            return
        deadline = time.monotonic() + _STOP_SECONDS
        while True:
            changed = self.pods.next_change(sandbox_id)
            if sandbox_id not in self.pods.present and await self._fetch(sandbox_id) is None:
                return
            if not await wait_at_most(deadline - time.monotonic(), changed.wait()):
                raise Refusal(
                    Reason.BACKEND_UNAVAILABLE, "the sandbox's pod has not ended yet; is its node up?"
                )

    deprovision = stop

    async def inspect(self, sandbox_id: str) -> Running | NotRunning:
        """Only the API server's own word makes a sandbox dead."""
        state = self.pods.present.get(sandbox_id, ("", None))[1]
        if not isinstance(state, Running):
            state = await self._fetch(sandbox_id) or state or self.pods.ended.get(sandbox_id)
        if isinstance(state, Pending):
            raise Refusal(Reason.BACKEND_UNAVAILABLE, state.why)
        return state or NotRunning("its pod is gone")

    async def wait(self, sandbox_id: str) -> None:
        while True:
            changed = self.pods.next_change(sandbox_id)
            try:
                if isinstance(await self.inspect(sandbox_id), NotRunning):
                    return
                await changed.wait()
            except Refusal:
                await wait_at_most(_RETRY_SECONDS, changed.wait())

    async def list_ids(self) -> set[str]:
        await self.pods.require_synced()
        return set(self.pods.present) - {""}

    async def _fetch(self, sandbox_id: str) -> State | None:
        try:
            return state_of(await self._cluster.get(f"pods/{objects.pod_name(sandbox_id)}"))
        except Rejected as error:
            if error.missing:
                return None
            raise Refusal(Reason.BACKEND_UNAVAILABLE, str(error)) from None

    async def _ready(self, sandbox_id: str, uid: str) -> str:
        began = time.monotonic()
        while True:
            changed = self.pods.next_change(sandbox_id)
            seen, state = self.pods.present.get(sandbox_id, ("", None))
            if seen != uid:
                state = await self._fetch(sandbox_id) or NotRunning("its pod was deleted")
            if isinstance(state, NotRunning):
                raise Refusal(Reason.LAUNCH_FAILED, state.reason)
            if isinstance(state, Running) and await answers(state.address):
                return state.address
            # A volume, or a new node, may take a while to come.
            unschedulable = isinstance(state, Pending) and state.unschedulable
            left = (
                began
                + (self._settings.schedule_timeout if unschedulable else self._settings.start_timeout)
                - time.monotonic()
            )
            if left <= 0:
                raise Refusal(
                    Reason.LAUNCH_FAILED,
                    state.why if isinstance(state, Pending) else "its agent does not answer",
                )
            await wait_at_most(left if isinstance(state, Pending) else _DIAL_PAUSE_SECONDS, changed.wait())
