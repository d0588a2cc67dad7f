"""Holds a sandbox to `limits.disk` by measuring. It runs beside the kernel's quota too, if there is one."""

import asyncio
import time
from dataclasses import dataclass

from master_service.domain.policy import policy_refusal
from master_service.domain.sandbox import Placement
from master_service.usecase.background import wait_at_most
from master_service.usecase.ports.agents import AgentLink
from master_service.usecase.ports.files import Volumes
from sandward.wire.errors import Refusal

# What a sandbox that is over its limit may write while it cleans up.
_SLACK_BYTES = 2**20
# A neighbour's deletions can hide a chat's growth from the disk's own count, but only for so long.
_LONGEST_PAUSE_SECONDS = 30
# For files that may be on another disk, where nothing tells of growth.
_BLIND_PAUSE_SECONDS = 1
# In a row, before the sandbox is stopped: where the cause is its own, and where it may be the host's.
_FAILURES, _PASSING_FAILURES = 3, 60
# So that measuring a large tree takes no more than a fifth of a processor.
_REST_FOR_EACH_SECOND = 4


@dataclass(frozen=True)
class DiskLimit:
    volumes: Volumes
    agents: AgentLink
    placement: Placement
    address: str

    async def allowance(self) -> int:
        """Before anything runs. One that starts over its limit may run, to delete files, but not grow."""
        if not (limit := self.placement.plan.policy.disk):
            return 0
        try:
            usage, _ = await self._usage()
        except Refusal as refusal:
            raise policy_refusal("disk", str(refusal), refusal.reason) from None
        return limit if usage <= limit else usage + _SLACK_BYTES

    async def breach(self, allowance: int = 0) -> str:
        """Returns when the sandbox must be stopped, with the reason."""
        plan = self.placement.plan
        limit, failures = plan.policy.disk or 0, 0
        while True:
            growth, began = self.volumes.room.next_growth(), time.monotonic()
            try:
                usage, is_local = await self._usage()
            except Refusal as refusal:
                failures += 1
                if failures >= (_PASSING_FAILURES if refusal.reason.code == "UNAVAILABLE" else _FAILURES):
                    return f"limits.disk can't be enforced: {refusal}"
                await asyncio.sleep(_BLIND_PAUSE_SECONDS)
                continue
            failures = 0
            if usage > max(limit, allowance):
                return (
                    f"its files take {usage / 2**20:.1f} MiB, and limits.disk is {limit / 2**20:.1f} MiB; "
                    "start it again, and delete some"
                )
            allowance = min(allowance, usage + _SLACK_BYTES)
            await asyncio.sleep((time.monotonic() - began) * _REST_FOR_EACH_SECOND)
            if not is_local:
                await asyncio.sleep(_BLIND_PAUSE_SECONDS)
                continue
            pause = _BLIND_PAUSE_SECONDS if plan.writable_host_paths else _LONGEST_PAUSE_SECONDS
            await wait_at_most(pause, growth(max(limit, allowance) - usage + 1))

    async def _usage(self) -> tuple[int, bool]:
        """And whether the master measured it itself."""
        if (usage := await self.volumes.usage(self.placement)) is not None:
            return usage, True
        return await self.agents.disk_usage(self.placement.id, self.address), False
