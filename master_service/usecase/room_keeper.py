"""Keeps the master's disk from filling, whatever the policies say, by stopping whoever fills it."""

import asyncio
import logging
from dataclasses import dataclass

from master_service.domain.sandbox import Sandbox
from master_service.usecase.ports import Shortage, Volumes
from master_service.usecase.supervision.supervisor import Supervisors

# Nobody is stopped for less.
_LEAST_BYTES = 2**20
_SECOND_LOOK_SECONDS = 0.2
_HALT_SECONDS = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoomKeeper:
    volumes: Volumes
    supervisors: Supervisors

    async def run(self) -> None:
        """Until cancelled. If several are filling it, the next shortage finds the next."""
        self.volumes.room.share_reserve()  # If the disk is full already, whoever takes this shows itself.
        while True:
            shortage = await self.volumes.room.shortage()
            if found := await self._culprit(shortage):
                sandbox, written = found
                reason = (
                    f"it was filling the master's disk, with {written / 2**20:.0f} MiB in the files "
                    "that it last wrote; start it again and delete them, or remove its workspace"
                )
                halting = self.supervisors.of(sandbox.tenant, sandbox.chat_id).halt(sandbox, reason)
                await asyncio.wait([halting], timeout=_HALT_SECONDS)
                self.volumes.room.share_reserve()
            else:
                logger.warning("the master's disk is nearly full, and no running sandbox is filling it")

    async def _culprit(self, shortage: Shortage) -> tuple[Sandbox, int] | None:
        running = {each.id: each for each in self.supervisors.watched()}

        async def written(ids: list[str]) -> dict[str, int]:
            looks = (self.volumes.written_since(running[each].placement, shortage.since) for each in ids)
            return dict(zip(ids, await asyncio.gather(*looks), strict=True))

        first = await written(list(running))
        suspects = [each for each, size in first.items() if size >= _LEAST_BYTES]
        if not suspects or sum(first.values()) < shortage.lost / 2:
            return None
        second = first
        if suspects[1:]:
            # A large file counts whole though it was only touched, so the one that still grows goes first.
            await asyncio.sleep(_SECOND_LOOK_SECONDS)
            second = await written(suspects)
        worst = max(suspects, key=lambda each: ((second[each] - first[each]) // _LEAST_BYTES, first[each]))
        return running[worst], second[worst]
