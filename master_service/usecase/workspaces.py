"""Showing and freeing the files that chats keep."""

import asyncio
from dataclasses import dataclass

from master_service.domain.identity import Key
from master_service.domain.sandbox import KeptFiles, Sandbox
from master_service.usecase.lifecycle import Lifecycle
from master_service.usecase.ports import ChatStore, Clock, Stages, Storage
from sandward.wire.errors import Reason, Refusal

_MEASURED_AT_ONCE = 4


@dataclass(frozen=True)
class Workspaces:
    chats: ChatStore
    storage: Storage
    stages: Stages
    lifecycle: Lifecycle
    clock: Clock
    idle_ttl: float | None

    async def sizes(self, found: list[KeptFiles]) -> list[int | None]:
        slots = asyncio.Semaphore(_MEASURED_AT_ONCE)

        async def measure(kept: KeptFiles) -> int | None:
            async with slots:
                return await self.storage.size(kept.storage_id)

        return await asyncio.gather(*map(measure, found))

    def expire_time(self, kept: KeptFiles) -> float | None:
        return self.idle_ttl and kept.idle_since and kept.idle_since + self.idle_ttl

    async def delete(self, caller: Key, chat_id: str) -> None:

        async def delete(latest: Sandbox | None) -> None:
            if latest and latest.live:
                raise Refusal(Reason.WRONG_STATE, f"chat {chat_id!r} has a live sandbox; delete that first")
            if (kept := await self.chats.get(caller.tenant, chat_id)) is None:
                raise Refusal(Reason.WORKSPACE_NOT_FOUND, f"no files are kept for chat {chat_id!r}")
            await self._discard(kept)

        await self.lifecycle.change(caller.tenant, chat_id, delete)
        await self.storage.purge()

    async def expire(self) -> None:
        """Also frees what a crash left half removed."""
        for kept in await self.chats.idle_since(self.clock() - self.idle_ttl) if self.idle_ttl else ():

            async def expire(_: Sandbox | None, kept: KeptFiles = kept) -> None:
                unchanged = await self.chats.get(kept.tenant, kept.chat_id) == kept
                if unchanged and not (kept.stage and await self.stages.has_changes(kept.stage)):
                    await self._discard(kept)

            await self.lifecycle.change(kept.tenant, kept.chat_id, expire)
        await self.storage.purge()

    async def _discard(self, kept: KeptFiles) -> None:
        # In this order, a crash leaves an empty workspace, and never files that no record leads to.
        await self.storage.discard(kept.storage_id)
        await self.chats.remove(kept.storage_id)
