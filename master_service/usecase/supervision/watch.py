"""What goes on beside a running sandbox. It changes nothing itself, and tells the supervisor what it sees."""

import asyncio
import contextlib
import logging
import random
from dataclasses import dataclass
from typing import Protocol

from master_service.domain.policy import NetworkMode
from master_service.domain.sandbox import Sandbox
from master_service.usecase.background import log_setback
from master_service.usecase.supervision.disk_limit import DiskLimit
from master_service.usecase.supervision.parts import Parts
from sandward.wire.errors import Refusal

# Spread out, as a restart begins all watches at one moment.
_PING_SECONDS = (35, 45)
_RETRY_SECONDS = 1

logger = logging.getLogger(__name__)


class Listener(Protocol):
    async def may_have_ended(self) -> None: ...

    async def did_not_answer(self, sandbox_id: str) -> None: ...

    def halt(self, sandbox: Sandbox, reason: str) -> object: ...


@dataclass(frozen=True)
class Watch:
    parts: Parts
    listener: Listener
    # As it was when the watch began.
    sandbox: Sandbox
    disk_allowance: int

    async def run(self) -> None:
        """Until cancelled."""
        events, sandbox = self.parts.events, self.sandbox
        while True:
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(events.follow_agent(sandbox, sandbox.address))
                    group.create_task(self._notice_its_end())
                    if sandbox.plan.policy.network == NetworkMode.ALLOWLIST:
                        group.create_task(events.follow_proxy(sandbox))
                    if sandbox.plan.policy.disk:
                        group.create_task(self.limit_disk())
                    await self._notice_silence()
            except Exception as error:
                log_setback(logger, f"the watch on sandbox {sandbox.id} begins again", error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _notice_its_end(self) -> None:
        while True:
            with contextlib.suppress(Refusal):  # The backend or the database is away for now.
                await self.parts.backends.runtime(self.sandbox.placement.backend).wait(self.sandbox.id)
                await self.listener.may_have_ended()
            await asyncio.sleep(_RETRY_SECONDS)

    async def limit_disk(self) -> None:
        limit = DiskLimit(self.parts.volumes, self.parts.agents, self.sandbox.placement, self.sandbox.address)
        while self.sandbox.plan.policy.disk:
            self.listener.halt(self.sandbox, await limit.breach(self.disk_allowance))
            await asyncio.sleep(_RETRY_SECONDS)

    async def _notice_silence(self) -> None:
        while True:
            await asyncio.sleep(random.uniform(*_PING_SECONDS))
            try:
                await self.parts.agents.ping(self.sandbox.id, self.sandbox.address)
            except Refusal:
                with contextlib.suppress(Refusal):
                    await self.listener.did_not_answer(self.sandbox.id)
