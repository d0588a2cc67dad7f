"""Showing and freeing the files that chats keep."""

import asyncio
import functools
from dataclasses import dataclass, field

from master_service.domain.identity import Key
from master_service.domain.sandbox import KeptFiles, Sandbox
from master_service.usecase.background import Slots
from master_service.usecase.ports import Clock
from master_service.usecase.ports.files import CheckpointSite, Volumes
from master_service.usecase.ports.stores import ChatStore
from master_service.usecase.supervision.supervisor import Supervisors
from sandward.wire.errors import Reason, Refusal

_EXPIRED_AT_ONCE = 4


@dataclass(frozen=True)
class Workspaces:
    chats: ChatStore
    volumes: Volumes
    supervisors: Supervisors
    clock: Clock
    idle_ttl: float | None
    _expiring: Slots = field(default_factory=lambda: Slots(_EXPIRED_AT_ONCE))

    async def sizes(self, found: list[KeptFiles]) -> list[int | None]:
        return await asyncio.gather(*(self.volumes.size(kept.storage_id) for kept in found))

    def expire_time(self, kept: KeptFiles) -> float | None:
        return self.idle_ttl and kept.idle_since and kept.idle_since + self.idle_ttl

    async def delete(self, caller: Key, chat_id: str) -> None:
        async def delete(latest: Sandbox | None) -> str:
            if latest and latest.live:
                raise Refusal(Reason.WRONG_STATE, f"chat {chat_id!r} has a live sandbox; delete that first")
            if (kept := await self.chats.get(caller.tenant, chat_id)) is None:
                raise Refusal(Reason.WORKSPACE_NOT_FOUND, f"no files are kept for chat {chat_id!r}")
            await self.discard(kept)
            return kept.storage_id

        await self.volumes.purge(await self.supervisors.of(caller.tenant, chat_id).change(delete))

    async def expire(self) -> list["asyncio.Future[None]"]:
        """Have the files removed that have been idle for too long."""
        return [
            self.supervisors.of(kept.tenant, kept.chat_id).errand(
                "the expiry of its files", functools.partial(self._expire, kept)
            )
            for kept in (await self.chats.idle_since(self.clock() - self.idle_ttl) if self.idle_ttl else ())
        ]

    async def _expire(self, kept: KeptFiles) -> None:
        async def expire(_: Sandbox | None) -> None:
            unchanged = await self.chats.get(kept.tenant, kept.chat_id) == kept
            if not unchanged or (kept.stage and await self.volumes.stages.has_changes(kept.stage)):
                return
            checkpoints = await self.volumes.history.all_of(CheckpointSite(kept.storage_id))
            if not any(each.held or each.record.name for each in checkpoints):
                await self.discard(kept)

        async with self._expiring.place():
            await self.supervisors.of(kept.tenant, kept.chat_id).change(expire)
            await self.volumes.purge(kept.storage_id)

    async def discard(self, kept: KeptFiles) -> None:
        """Inside a change of a chat that has no live sandbox."""
        # In this order, a crash leaves an empty workspace, and never files that no record leads to.
        self.volumes.room.make_way()
        await self.volumes.discard(kept.storage_id)
        self.volumes.room.make_way()
        await self.chats.remove(kept.storage_id)
