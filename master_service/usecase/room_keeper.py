"""Keeps the master's disk from filling, whatever the policies say, by stopping whoever fills it."""

import asyncio
import logging

from master_service.domain.sandbox import Sandbox
from master_service.usecase.ports import Shortage, Volumes, Writes
from master_service.usecase.supervision.supervisor import Supervisors

# Nobody is stopped for less.
_LEAST_BYTES = 2**19
# Shares of the reserve: for a suspect to show itself by taking, and for other chats' small writes.
_BAIT, _RELIEF = 1 / 8, 1 / 2
_SECOND_LOOK_SECONDS = 0.3
_HALT_SECONDS = 5
_REASON = "it was filling the master's disk; start it again and delete files, or remove its workspace"

logger = logging.getLogger(__name__)


class RoomKeeper:
    def __init__(self, volumes: Volumes, supervisors: Supervisors) -> None:
        self._volumes = volumes
        self._supervisors = supervisors
        # By sandbox: the size of each suspect's files at the shortage before this one.
        self._sizes: dict[str, int] = {}

    async def run(self) -> None:
        """Until cancelled. If several are filling it, the next shortage finds the next."""
        while True:
            shortage = await self._volumes.room.shortage()
            if sandbox := await self._culprit(shortage):
                halting = self._supervisors.of(sandbox.tenant, sandbox.chat_id).halt(sandbox, _REASON)
                await asyncio.wait([halting], timeout=_HALT_SECONDS)
                self._volumes.room.share_reserve(_RELIEF)
            elif shortage.lost >= _LEAST_BYTES:
                logger.warning("the master's disk is nearly full, and no running sandbox is filling it")

    async def _culprit(self, shortage: Shortage) -> Sandbox | None:
        """Whoever made most of what was lost; or else, of those who touched large files, whoever grows."""
        running = {each.id: each for each in self._supervisors.watched()}
        looks = (self._volumes.writes_since(each.placement, shortage.since) for each in running.values())
        writes = dict(zip(running, await asyncio.gather(*looks, return_exceptions=True), strict=True))
        made = {each: found.made for each, found in writes.items() if isinstance(found, Writes)}
        if sum(made.values()) >= shortage.lost / 2 > 0 and (worst := _largest(made)):
            return running[worst]
        suspects = [
            running[each]
            for each, found in writes.items()
            if not isinstance(found, Writes) or found.made + found.touched >= _LEAST_BYTES
        ]
        before, self._sizes = self._sizes, await self._measure(suspects)
        if worst := _largest(_growth(before, self._sizes), shortage.lost / 2):
            return running[worst]
        if suspects:
            self._volumes.room.share_reserve(_BAIT)
            await asyncio.sleep(_SECOND_LOOK_SECONDS)
        return running.get(_largest(_growth(self._sizes, await self._measure(suspects))))

    async def _measure(self, sandboxes: list[Sandbox]) -> dict[str, int]:
        looks = (self._volumes.footprint(each.placement) for each in sandboxes)
        sizes = zip(sandboxes, await asyncio.gather(*looks, return_exceptions=True), strict=True)
        return {each.id: size for each, size in sizes if isinstance(size, int)}


def _growth(before: dict[str, int], after: dict[str, int]) -> dict[str, int]:
    return {each: after[each] - before[each] for each in before.keys() & after.keys()}


def _largest(sizes: dict[str, int], least: float = 0) -> str:
    enough = (each for each, size in sizes.items() if size >= max(least, _LEAST_BYTES))
    return max(enough, key=sizes.__getitem__, default="")
