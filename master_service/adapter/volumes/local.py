"""The Volumes port, in the state folder."""

import contextlib
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from master_service.adapter.host.state_folder import write_private
from master_service.adapter.host.trees import give_tree
from master_service.adapter.volumes.folders import ChatStorage, make_upper
from master_service.adapter.volumes.images.holding import hold, root_mount
from master_service.adapter.volumes.quota import set_quota
from master_service.adapter.volumes.room import DiskRoom
from master_service.adapter.volumes.trash import Trash
from master_service.adapter.volumes.usage import changed_since, deleted_but_open, size_of
from master_service.domain.policy import Review
from master_service.domain.sandbox import Placement
from master_service.usecase.background import Threads
from master_service.usecase.ports.files import ArtifactBytes, Stages, Writes
from master_service.usecase.ports.runtime import HostMounts, Mounts, Runtime
from sandward.wire.boot import HOME, WORKSPACE
from sandward.wire.errors import Reason, Refusal, failure_reason

if TYPE_CHECKING:
    from master_service.adapter.agents.link import GrpcAgentLink
    from master_service.adapter.volumes.history.histories import Histories
    from master_service.adapter.volumes.history.remote import Bucket

T = TypeVar("T")

_LISTING_SECONDS, _USAGE_SECONDS, _PREPARE_SECONDS = 10, 120, 300
_AT_ONCE = 4


class LocalVolumes:
    def __init__(
        self,
        home: Path,
        min_free_bytes: int,
        agents: "GrpcAgentLink | None" = None,
        bucket: "Bucket | None" = None,
        images_home: Path | None = None,
    ) -> None:
        """For `sandward run` there are no `agents`, and so no checkpoints; and images are in another home."""
        self._images_home = images_home or home
        self._home, self._agents, self._bucket = home, agents, bucket
        self.room = DiskRoom(home, min_free_bytes)
        self._trash = Trash(home / "trash")
        self._preparing = Threads("preparing", _AT_ONCE)
        self._listing = Threads("listing", _AT_ONCE)
        self._limiting = Threads("limiting", _AT_ONCE)

    @functools.cached_property
    def stages(self) -> Stages:
        from master_service.adapter.volumes.staging.stages import LocalStages  # `sandward run` needs none.

        return LocalStages(self._home, self._trash)

    @functools.cached_property
    def history(self) -> "Histories":
        from master_service.adapter.volumes.history.histories import Histories

        assert self._agents
        return Histories(self._home, self._agents, self._bucket, self._trash)

    @functools.cached_property
    def artifacts(self) -> ArtifactBytes:
        from master_service.adapter.volumes.history.artifacts import StoredArtifacts

        return StoredArtifacts(self._home, self.history.remote, self.room)

    async def provision(self, placement: Placement) -> None:
        storage = self._chat(placement.storage_id)
        try:
            if key := placement.plan.image_key:
                hold(self._images_home, key, placement.id, while_this_runs=self._images_home != self._home)
            if (
                placement.plan.seed or (self._bucket and not placement.is_new)
            ) and not storage.folder.exists():
                await self.history.bring_in(placement)
            storage.make()
        except OSError as error:
            problem = f"its folders can't be made: {error.strerror or error}"
            raise Refusal(failure_reason(error, Reason.LAUNCH_FAILED), problem) from error

    async def mounts(self, placement: Placement, runtime: Runtime) -> Mounts:
        try:
            return await self._preparing.run(self._prepare, placement, runtime, seconds=_PREPARE_SECONDS)
        except OSError as error:
            raise Refusal(failure_reason(error, Reason.LAUNCH_FAILED), str(error)) from error

    async def fill(self, placement: Placement, mounts: Mounts, address: str) -> None:
        """Its folders were filled before the start."""

    async def size(self, storage_id: str) -> int | None:
        with contextlib.suppress(OSError):
            return await self._listing.run(size_of, [self._chat(storage_id).folder], _LISTING_SECONDS)
        return None

    async def usage(self, placement: Placement) -> int | None:
        def usage() -> int:
            storage, added = self._chat(placement.storage_id), 0
            if outside := placement.plan.writable_host_paths:
                before = int(storage.outside_record.read_text().split()[1])
                added = max(size_of(outside, _USAGE_SECONDS, foreign=True) - before, 0)
            return size_of(storage.writable, _USAGE_SECONDS) + added + self._unnamed(placement)

        return await self._measured(usage, _USAGE_SECONDS)

    async def footprint(self, placement: Placement) -> int:
        def footprint() -> int:
            kept = size_of(self._chat(placement.storage_id).writable, _LISTING_SECONDS)
            outside = size_of(self._on_this_disk(placement), _LISTING_SECONDS, foreign=True)
            return kept + outside + self._unnamed(placement)

        return await self._measured(footprint, _LISTING_SECONDS)

    async def writes_since(self, placement: Placement, time: float) -> Writes:
        def writes() -> Writes:
            how = (time, self.room.bytes_for_a_file(), _LISTING_SECONDS)
            kept = changed_since(self._chat(placement.storage_id).writable, *how)
            outside = changed_since(self._on_this_disk(placement), *how, foreign=True)
            return Writes(kept[0] + outside[0] + self._unnamed(placement), kept[1] + outside[1])

        return await self._measured(writes, _LISTING_SECONDS)

    async def discard(self, storage_id: str) -> None:
        if self._bucket and self.history.remote:
            self.history.remote.forget(f"chats/{storage_id}")
        set_quota(self._chat(storage_id), None)
        folder = self._chat(storage_id).folder
        for each in (folder.with_suffix(".draft"), folder):
            self._trash.take(each, storage_id)

    async def purge(self, storage_id: str = "") -> None:
        await self._trash.empty(storage_id)
        if self._agents and self.history.seeds.discard_unused():
            await self._trash.empty("seed")

    async def purge_remote(self) -> None:
        if self._bucket and self.history.remote:
            await self.history.remote.purge()

    def _chat(self, storage_id: str) -> ChatStorage:
        return ChatStorage.of(self._home, storage_id)

    async def _measured(self, measure: Callable[[], T], seconds: float) -> T:
        try:
            return await self._limiting.run(measure, seconds=2 * seconds)
        except OSError as error:
            # Only a locked folder is the workload's doing. The host may be short of something for a moment.
            reason = (
                Reason.FILE_UNSUITABLE if isinstance(error, PermissionError) else Reason.BACKEND_UNAVAILABLE
            )
            raise Refusal(reason, f"its files can't be measured: {error.strerror}") from error

    def _on_this_disk(self, placement: Placement) -> list[str]:
        device, paths = self._home.stat().st_dev, filter(os.path.exists, placement.plan.writable_host_paths)
        return [each for each in paths if os.stat(each).st_dev == device]

    def _unnamed(self, placement: Placement) -> int:
        plan = placement.plan
        outside = (*plan.writable_host_paths, *plan.copied_host_paths, *(plan.policy.read_write or ()))
        places = [WORKSPACE, plan.working_directory, HOME, *outside]
        home = self._chat(placement.storage_id).home
        return deleted_but_open(home, places, in_root=bool(plan.policy.writable_root))

    def _limit(self, placement: Placement) -> None:
        policy, storage = placement.plan.policy, self._chat(placement.storage_id)
        # An overlay moves files between its layers, which the kernel refuses across projects.
        layered = policy.staged or policy.copy_on_write or policy.writable_root or storage.seed_pin.exists()
        set_quota(storage, None if layered else policy.disk)
        if policy.disk and (outside := placement.plan.writable_host_paths):
            record = storage.outside_record
            if not (record.exists() and record.read_text().startswith(f"{placement.id} ")):
                write_private(record, f"{placement.id} {size_of(outside, _USAGE_SECONDS, foreign=True)}")

    def _prepare(self, placement: Placement, runtime: Runtime) -> HostMounts:
        plan, storage = placement.plan, self._chat(placement.storage_id)
        source, owner = plan.workspace or str(storage.workspace), (os.geteuid(), os.getegid())
        if os.geteuid() == 0 and plan.workspace:
            # With no capability, only a folder's owner can use it.
            status = os.stat(plan.workspace)
            owner = (status.st_uid, status.st_gid)
        uid, gid = (each or runtime.root_stand_in for each in owner)
        storage.final_mark.unlink(missing_ok=True)
        upper, kept = str(storage.upper) if plan.policy.staged else "", [str(storage.folder)]
        if not plan.workspace and storage.seed_pin.exists():
            from master_service.adapter.volumes.history.forked import shared_layer

            if lower := shared_layer(self._home, storage, plan, runtime, uid):
                source, upper, kept = lower, str(storage.forked), [*kept, lower]
        for folder in storage.not_owned_by(uid, gid) if os.geteuid() == 0 else ():
            give_tree(folder, uid, gid)
        self._limit(placement)
        if plan.policy.staged:
            from master_service.adapter.volumes.staging.preparing import prepare_stage

            prepare_stage(storage, source, uid, gid, as_git=plan.policy.review == Review.GIT)
        layers = {each: str(storage.layer(each)) for each in plan.copied_host_paths}
        for lower in layers:
            make_upper(storage.layer(lower), lower, uid, gid)
        checkpoints = str(storage.checkpoints) if self._agents else ""
        root = None
        if key := plan.image_key:
            root_layer = str(storage.roots / key) if plan.policy.writable_root else ""
            root = root_mount(self._images_home, key, (uid, gid), root_layer)
            if root_layer:
                make_upper(Path(root_layer), root.files, uid, gid)
        return HostMounts(source, str(storage.home), upper, tuple(kept), owner, layers, checkpoints, root)
