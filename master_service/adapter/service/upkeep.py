"""The master's background jobs: what it finishes before it serves, and what it then repeats."""

import asyncio
import contextlib
import functools
from dataclasses import dataclass
from typing import Any

from master_service.adapter.agents.link import GrpcAgentLink
from master_service.adapter.service.common import Common
from master_service.adapter.volumes.images.store import StoredImages
from master_service.adapter.volumes.local import LocalVolumes
from master_service.repository.chats import SqlChatStore
from master_service.repository.replicas import PostgresReplicas
from master_service.repository.retention import forget_finished
from master_service.usecase.approvals import Approvals
from master_service.usecase.artifacts import Artifacts
from master_service.usecase.erasing import Erasing
from master_service.usecase.offloading import Offloading
from master_service.usecase.pools import Pools
from master_service.usecase.reconciler import Reconciler
from master_service.usecase.room_keeper import RoomKeeper
from master_service.usecase.supervision.supervisor import Supervisors
from master_service.usecase.workspaces import Workspaces
from sandward.wire.errors import Refusal

_COLLECT_INTERVAL_SECONDS = 1
_STARTUP_RECONCILE_SECONDS = 5
_RESERVE_INTERVAL_SECONDS = _UPLOAD_INTERVAL_SECONDS = 5


@dataclass(frozen=True)
class Upkeep:
    supervisors: Supervisors
    reconciler: Reconciler
    pools: Pools
    workspaces: Workspaces
    erasing: Erasing
    approvals: Approvals
    artifacts: Artifacts
    images: StoredImages
    chats: SqlChatStore
    volumes: LocalVolumes
    agents: GrpcAgentLink

    async def start(self, common: Common) -> None:
        config, parts = common.config, self.supervisors.parts
        storage, replicas = config.storage, parts.replicas
        jobs, interval = common.jobs, config.reconcile_interval
        orphan_sweeps = {
            each.name: functools.partial(self.reconciler.remove_orphans, each)
            for each in parts.backends.runtimes.values()
        }
        first_pass: list[asyncio.Future[Any]] = [parts.tasks.start(each) for each in orphan_sweeps.values()]
        with contextlib.suppress(Refusal):  # The database has gone since it was opened.
            first_pass += await self.reconciler.sweep()
            await self.erasing.sweep()
        await jobs.start("growth on the disk", self.volumes.room.tell_of_growth)
        await jobs.repeat(
            "the reserve",
            lambda: asyncio.to_thread(self.volumes.room.reserve.fill),
            _RESERVE_INTERVAL_SECONDS,
        )
        await jobs.start("pools", self.pools.run)
        await jobs.repeat("reconciliation", self.reconciler.sweep, interval)
        for name, sweep in orphan_sweeps.items():
            await jobs.repeat(f"orphans of {name}", sweep, interval)
        await jobs.repeat("idle files", self.workspaces.expire, interval)
        await jobs.repeat("erasures", self.erasing.sweep, interval)
        await jobs.repeat("trash", self.volumes.purge, interval)
        await jobs.repeat("unused images", self.images.collect, interval)
        await jobs.repeat("collection", self.reconciler.collect, _COLLECT_INTERVAL_SECONDS)
        await jobs.repeat("tickets", self.approvals.sweep, _COLLECT_INTERVAL_SECONDS)
        await jobs.repeat("idle connections", self.agents.disconnect_idle, interval)
        if isinstance(replicas, PostgresReplicas):
            await jobs.repeat(
                "replicas",
                functools.partial(_take_over, replicas, self.reconciler),
                _COLLECT_INTERVAL_SECONDS,
            )
        await jobs.repeat("unfinished artifacts", self.artifacts.sweep, interval)
        if storage.remote:
            offloading = Offloading(self.chats, self.supervisors, storage.offload_after)
            soon = min(interval, _UPLOAD_INTERVAL_SECONDS)
            await jobs.repeat("uploads", offloading.upload, soon)
            await jobs.repeat("uploads of artifacts", self.volumes.artifacts.upload, soon)
            await jobs.repeat("removals from the remote store", self.volumes.purge_remote, soon)
            await jobs.repeat("offloading", offloading.offload, interval)
        if kept_for := config.retention:
            await jobs.repeat(
                "retention", lambda: forget_finished(common.database, parts.clock() - kept_for), interval
            )
        # One hung sandbox must not keep the master from serving.
        await asyncio.wait(first_pass, timeout=_STARTUP_RECONCILE_SECONDS)
        # By now it knows the running sandboxes, one of which may have filled the disk while no master ran.
        await jobs.start("room on the disk", RoomKeeper(self.volumes, self.supervisors).run)


async def _take_over(replicas: PostgresReplicas, reconciler: Reconciler) -> None:
    if await replicas.look():
        await reconciler.sweep()
