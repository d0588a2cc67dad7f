"""With a remote store: copies checkpoints there, and frees the disk of idle chats' files."""

import asyncio
import contextlib
import functools
from dataclasses import dataclass, field

from master_service.domain.policy import CheckpointMode
from master_service.domain.sandbox import KeptFiles, Sandbox
from master_service.usecase.background import Slots
from master_service.usecase.ports.files import CheckpointSite
from master_service.usecase.ports.stores import ChatStore
from master_service.usecase.supervision.supervisor import Supervisors
from sandward.wire.errors import Reason, Refusal

_AT_ONCE = 4


@dataclass(frozen=True)
class Offloading:
    chats: ChatStore
    supervisors: Supervisors
    idle_seconds: float
    _slots: Slots = field(default_factory=lambda: Slots(_AT_ONCE))
    _uploads: dict[str, "asyncio.Future[None]"] = field(default_factory=dict)

    async def upload(self) -> None:
        """Begins each that is due, and waits for none."""
        parts = self.supervisors.parts
        automatic = (
            each for each in self.supervisors.watched() if each.plan.policy.checkpoints == CheckpointMode.AUTO
        )
        pods = [site for site in map(parts.backends.site, automatic) if site.in_pod]
        for site in [*pods, *map(CheckpointSite, await parts.volumes.history.not_uploaded())]:
            if site.storage_id not in self._uploads:
                self._uploads[site.storage_id] = parts.tasks.start(functools.partial(self._upload, site))

    async def offload(self) -> None:
        parts = self.supervisors.parts
        ready, since = await parts.volumes.history.offloadable(), parts.clock() - self.idle_seconds
        if not ready:
            return
        stopped = [
            KeptFiles(each.tenant, each.chat_id, each.storage_id, None)
            for each in await parts.store.live()
            if each.is_dormant(parts.clock()) and each.expire_time <= since
        ]
        for kept in (*await self.chats.idle_since(since), *stopped):
            if kept.storage_id in ready:
                self.supervisors.of(kept.tenant, kept.chat_id).errand(
                    "offloading its files", functools.partial(self._offload, kept)
                )

    async def _upload(self, site: CheckpointSite) -> None:
        try:
            async with self._slots.place():
                with contextlib.suppress(Refusal, OSError):  # The next round tries again, and the store logs.
                    await self.supervisors.parts.volumes.history.upload(site)
        finally:
            del self._uploads[site.storage_id]

    async def _offload(self, kept: KeptFiles) -> None:
        volumes = self.supervisors.parts.volumes

        async def offload(latest: Sandbox | None) -> None:
            if not (latest and latest.live) or latest.is_dormant(self.supervisors.parts.clock()):
                await volumes.history.offload(kept.storage_id)

        try:
            async with self._slots.place():
                await volumes.history.upload(
                    CheckpointSite(kept.storage_id)
                )  # So that the chat's lock waits for little.
                await self.supervisors.of(kept.tenant, kept.chat_id).change(offload)
        except Refusal as refusal:
            if refusal.reason != Reason.STORE_UNAVAILABLE:
                raise
        await volumes.purge(kept.storage_id)
