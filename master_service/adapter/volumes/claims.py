"""The Volumes port for a master that has the Kubernetes backend, where a chat's files are a volume claim.

With a remote store they need none: each new pod is filled from the chat's newest checkpoint.
"""

from pathlib import Path

from master_service.adapter.agents.link import GrpcAgentLink
from master_service.adapter.runtime.kubernetes.cluster import Cluster, Object, Rejected
from master_service.adapter.runtime.kubernetes.objects import INSTALLATION_LABEL
from master_service.adapter.runtime.kubernetes.settings import KubernetesConfig
from master_service.adapter.volumes.history.remote import Bucket
from master_service.adapter.volumes.local import LocalVolumes
from master_service.domain.policy import Isolation
from master_service.domain.sandbox import Placement
from master_service.usecase.ports.files import Writes
from master_service.usecase.ports.runtime import ClaimMount, Mounts, Runtime

_CLAIMS = "persistentvolumeclaims"


class ClusterVolumes(LocalVolumes):
    """Chats on its other backends keep their files in the state folder."""

    def __init__(
        self,
        home: Path,
        min_free_bytes: int,
        agents: GrpcAgentLink,
        bucket: "Bucket | None",
        cluster: Cluster,
        installation: str,
        settings: KubernetesConfig,
        checkpoint_bytes: int,
    ) -> None:
        super().__init__(home, min_free_bytes, agents, bucket)
        self._cluster = cluster
        self._installation = installation
        self._settings = settings
        # For the files, their checkpoints, and a last one that may pass the limit of those.
        self._pod_bytes = 2 * settings.storage_bytes + checkpoint_bytes

    async def provision(self, placement: Placement) -> None:
        if not _is_in_a_pod(placement):
            return await super().provision(placement)
        if self._can_do_without_claim(placement):
            return None
        try:
            await self._cluster.create(_CLAIMS, self._claim(placement.storage_id))
        except Rejected as error:
            if not error.conflict:
                raise

    async def mounts(self, placement: Placement, runtime: Runtime) -> Mounts:
        if not _is_in_a_pod(placement):
            return await super().mounts(placement, runtime)
        # A chat from before there was a remote store keeps its claim.
        claimed = not self._can_do_without_claim(placement) or (
            not placement.is_new and await self._has_claim(placement.storage_id)
        )
        return ClaimMount(_claim_name(placement.storage_id) if claimed else None, self._pod_bytes)

    async def fill(self, placement: Placement, mounts: Mounts, address: str) -> None:
        if isinstance(mounts, ClaimMount):
            from_remote = mounts.name is None and not placement.is_new
            # For a new chat too, which so finds out now whether its agent can take checkpoints.
            if mounts.name is None or placement.plan.seed:
                await self.history.fill_pod(placement, address, from_remote=from_remote)

    async def size(self, storage_id: str) -> int | None:
        """Kubernetes does not say how full a claim is."""
        return await super().size(storage_id) or None

    async def usage(self, placement: Placement) -> int | None:
        return None if _is_in_a_pod(placement) else await super().usage(placement)

    async def writes_since(self, placement: Placement, time: float) -> Writes:
        return Writes(0, 0) if _is_in_a_pod(placement) else await super().writes_since(placement, time)

    async def discard(self, storage_id: str) -> None:
        await self._cluster.delete(f"{_CLAIMS}/{_claim_name(storage_id)}")
        await super().discard(storage_id)

    def _can_do_without_claim(self, placement: Placement) -> bool:
        return bool(self._bucket) and placement.plan.policy.isolation != Isolation.VIRTUALIZED

    async def _has_claim(self, storage_id: str) -> bool:
        try:
            await self._cluster.get(f"{_CLAIMS}/{_claim_name(storage_id)}")
        except Rejected as error:
            if not error.missing:
                raise
            return False
        return True

    def _claim(self, storage_id: str) -> Object:
        spec: Object = {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": str(self._settings.storage_bytes)}},
        }
        if self._settings.storage_class is not None:
            spec["storageClassName"] = self._settings.storage_class
        labels = {INSTALLATION_LABEL: self._installation}
        return {"metadata": {"name": _claim_name(storage_id), "labels": labels}, "spec": spec}


def _is_in_a_pod(placement: Placement) -> bool:
    return placement.backend == "kubernetes"


def _claim_name(storage_id: str) -> str:
    return f"sandward-chat-{storage_id}"
