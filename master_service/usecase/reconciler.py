"""Makes the backends, the agents and the database agree."""

import asyncio
import collections
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from master_service.domain.sandbox import Sandbox, State
from master_service.usecase.lifecycle import Lifecycle, log_unfinished
from master_service.usecase.ports import Clock, KeyStore, Runtime, SandboxStore, SpareStore
from sandward.wire.errors import Reason, Refusal

_AT_ONCE = 32

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Findings:
    # For each tenant, how many sandboxes came to each state. None counts those out of reach.
    states: collections.Counter[tuple[str, State | None]]
    orphans_removed: int = 0

    def unreachable(self, tenant: str) -> int:
        return self.states[tenant, None]


@dataclass(frozen=True)
class Reconciler:
    store: SandboxStore
    spares: SpareStore
    keys: KeyStore
    runtimes: Sequence[Runtime]
    lifecycle: Lifecycle
    clock: Clock

    async def collect(self) -> Findings:
        """End what has expired or whose key is revoked, and retry pushes. Cheap enough for every second."""
        due = {sandbox.id: sandbox for sandbox in await self.store.due(self.clock())}
        return Findings(await self._mend_all([*(self.lifecycle.behind | due).values()]))

    async def reconcile(self, *, everyones: bool = False) -> Findings:
        """Unless told otherwise, it leaves other replicas' sandboxes to them."""
        live = await self.store.live()
        states = await self._mend_all(
            [each for each in live if everyones or await self.lifecycle.is_ours(each)]
        )
        return Findings(states, sum([await self._remove_orphans(runtime) for runtime in self.runtimes]))

    async def _mend_all(self, sandboxes: list[Sandbox]) -> collections.Counter[tuple[str, State | None]]:
        slots = asyncio.Semaphore(_AT_ONCE)

        async def mend(sandbox: Sandbox) -> tuple[str, State | None]:
            if sandbox.state == State.STARTING and self.lifecycle.is_changing(sandbox):
                return sandbox.tenant, None  # An entrypoint may take minutes; the next pass will see to it.
            async with slots:
                try:
                    return sandbox.tenant, await self.lifecycle.change(
                        sandbox.tenant, sandbox.chat_id, self._mend
                    )
                except Exception as error:
                    log_unfinished(sandbox, error)
                    return sandbox.tenant, None

        return collections.Counter(await asyncio.gather(*map(mend, sandboxes)))

    async def _mend(self, sandbox: Sandbox | None) -> State:
        if sandbox is None:
            return State.DELETED
        try:
            await self.lifecycle.settle(sandbox)
        except Refusal as refusal:
            if refusal.reason == Reason.BACKEND_UNAVAILABLE and sandbox.state == State.RUNNING:
                await self._enforce_leases(sandbox)  # A revocation must not wait for the backend.
            raise
        await self._enforce_leases(sandbox)
        return sandbox.state

    async def _enforce_leases(self, sandbox: Sandbox) -> None:
        if sandbox.live:
            active = [lease for lease in sandbox.leases if lease.is_active(self.clock())]
            revoked_keys = await self.keys.revoked_among({lease.key_id for lease in active})
            for lease in active:
                if lease.key_id in revoked_keys:
                    sandbox.revoke(lease, self.clock())
            await (self.lifecycle.publish(sandbox) if revoked_keys else self.lifecycle.sync(sandbox))

    async def _remove_orphans(self, runtime: Runtime) -> int:
        removed = 0
        try:
            # The backend first: whatever it has by then was recorded before, so the records include it.
            # Likewise, a spare becomes a sandbox and never the reverse.
            present = await runtime.list_ids() - await self.spares.ids()
            for orphan in present - {sandbox.id for sandbox in await self.store.live()}:
                await runtime.deprovision(orphan)
                logger.info("removed orphan %s from backend %s", orphan, runtime.name)
                removed += 1
        except Refusal as refusal:
            logger.warning("backend %s is left for now: %s", runtime.name, refusal)
        return removed
