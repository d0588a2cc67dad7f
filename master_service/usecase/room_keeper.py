"""Keeps the master's disk from filling, whatever the policies say, by stopping whoever fills it."""

import asyncio
import logging

from master_service.domain.sandbox import Sandbox
from master_service.usecase.ports.files import Shortage, Volumes, Writes
from master_service.usecase.supervision.supervisor import Supervisors

# Nobody is stopped for less.
_LEAST_BYTES = 2**19
# Shares of the reserve: for a suspect to show itself by taking, and for other chats' small writes.
_BAIT, _RELIEF = 1 / 8, 1 / 2
_SECOND_LOOK_SECONDS = 0.3
_HALT_SECONDS = 5
# Longer than a disk that stays full takes to be told of.
_CALM_SECONDS = 5
_REASON = "it was filling the master's disk; start it again and delete files, or remove its workspace"

logger = logging.getLogger(__name__)


class RoomKeeper:
    def __init__(self, volumes: Volumes, supervisors: Supervisors) -> None:
        self._volumes = volumes
        self._supervisors = supervisors
        # By sandbox: the size of each suspect's files at the shortage before this one.
        self._sizes: dict[str, int] = {}
        self._relief: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        """Until cancelled. If several are filling it, the next shortage finds the next."""
        try:
            while True:
                shortage = await self._volumes.room.shortage()
                if sandbox := await self._culprit(shortage):
                    await self._halt(sandbox)
                elif shortage.lost >= _LEAST_BYTES:
                    logger.warning("the master's disk is nearly full, and no running sandbox is filling it")
        finally:
            self._call_off_relief()

    async def _halt(self, sandbox: Sandbox) -> None:
        """The relief waits, or the next one that is filling it would leave no bait for the one after."""
        self._call_off_relief()
        halting = self._supervisors.of(sandbox.tenant, sandbox.chat_id).halt(sandbox, _REASON)
        await asyncio.wait([halting], timeout=_HALT_SECONDS)
        room = self._volumes.room
        room.share_reserve(_BAIT)
        self._relief = asyncio.get_running_loop().call_later(_CALM_SECONDS, room.share_reserve, _RELIEF)

    def _call_off_relief(self) -> None:
        if self._relief:
            self._relief.cancel()

    async def _culprit(self, shortage: Shortage) -> Sandbox | None:
        """Whoever made most of what was lost; or else, of those who touched large files, whoever grows."""
        running = {each.id: each for each in self._supervisors.watched()}
        looks = (self._volumes.writes_since(each.placement, shortage.since) for each in running.values())
        writes = dict(zip(running, await asyncio.gather(*looks, return_exceptions=True), strict=True))
        known = {each: found for each, found in writes.items() if isinstance(found, Writes)}
        suspects = [
            sandbox
            for each, sandbox in running.items()
            if each not in known or known[each].made + known[each].touched >= _LEAST_BYTES
        ]
        before, self._sizes = self._sizes, {}
        worst = _largest({each: found.made for each, found in known.items()}, shortage.lost)
        if not worst or suspects[1:]:
            self._sizes = await self._measure(suspects)
        # Room that was given and taken between two looks at the disk is in no `lost`.
        worst = worst or _largest(_growth(before, self._sizes), shortage.lost or _LEAST_BYTES)
        if suspects and not worst:
            self._volumes.room.share_reserve(_BAIT)
            await asyncio.sleep(_SECOND_LOOK_SECONDS)
            worst = _largest(_growth(self._sizes, await self._measure(suspects)), _LEAST_BYTES)
        return running.get(worst)

    async def _measure(self, sandboxes: list[Sandbox]) -> dict[str, int]:
        looks = (self._volumes.footprint(each.placement) for each in sandboxes)
        sizes = zip(sandboxes, await asyncio.gather(*looks, return_exceptions=True), strict=True)
        return {each.id: size for each, size in sizes if isinstance(size, int)}


def _growth(before: dict[str, int], after: dict[str, int]) -> dict[str, int]:
    return {each: after[each] - before[each] for each in before.keys() & after.keys()}


def _largest(sizes: dict[str, int], lost: int) -> str:
    """None unless all of them together explain half of what was lost."""
    if not 0 < lost <= 2 * sum(sizes.values()):
        return ""
    return max((each for each in sizes if sizes[each] >= _LEAST_BYTES), key=sizes.__getitem__, default="")
