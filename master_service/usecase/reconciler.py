"""Makes the backends, the agents and the database agree. Its sweeps leave errands, and wait for none."""

import asyncio
import collections
import functools
import logging
from collections.abc import Iterable
from dataclasses import dataclass

from master_service.domain.sandbox import Sandbox, State
from master_service.usecase.background import Slots, log_setback
from master_service.usecase.ports.runtime import Runtime
from master_service.usecase.ports.stores import KeyStore, SpareStore
from master_service.usecase.supervision.supervisor import Supervisor, Supervisors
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


class Reconciler:
    def __init__(self, supervisors: Supervisors, spares: SpareStore, keys: KeyStore) -> None:
        self._supervisors = supervisors
        self._parts = supervisors.parts
        self._spares = spares
        self._keys = keys
        # By purpose and tenant, so that an expiry waits behind no sweep, and no tenant behind another.
        self._slots: dict[tuple[str, str], Slots] = collections.defaultdict(lambda: Slots(_AT_ONCE))

    async def collect(self) -> list["asyncio.Future[None]"]:
        """Have what has expired, or whose key is revoked, ended. Cheap enough for every second."""
        return self._hand_out("collection", await self._parts.store.due(self._parts.clock()))

    async def sweep(self) -> list["asyncio.Future[None]"]:
        """Have each sandbox looked at, but for those that another replica follows."""
        replicas, watched = self._parts.replicas, {each.id for each in self._supervisors.watched()}
        ours = [
            each
            for each in await self._parts.store.live()
            if each.master_id == replicas.own_id
            or each.id in watched
            or not await replicas.is_alive(each.master_id)
        ]
        return self._hand_out("reconciliation", ours)

    async def reconcile(self) -> Findings:
        """Look at every sandbox and backend now, for a caller who waits to hear what was found."""
        states = await self._mend_all(await self._parts.store.live())
        removed = await asyncio.gather(*map(self.remove_orphans, self._parts.backends.runtimes.values()))
        return Findings(states, sum(removed))

    async def end_leases_of(self, key_id: str) -> Findings:
        """For a key that has been revoked."""
        return Findings(await self._mend_all(await self._parts.store.leased_by(key_id)))

    async def remove_orphans(self, runtime: Runtime) -> int:
        async def remove(orphan: str) -> bool:
            try:
                async with self._slots["orphans", runtime.name].place():
                    await self._parts.backends.remove(runtime.name, orphan)
            except (Refusal, OSError) as error:
                log_setback(logger, f"orphan {orphan} is left for now", error)
                return False
            logger.info("removed orphan %s from backend %s", orphan, runtime.name)
            return True

        try:
            # The backend first: whatever it has by then was recorded before, so the records include it.
            # Likewise, a spare becomes a sandbox and never the reverse.
            present = await runtime.list_ids() - await self._spares.ids()
            orphans = present and present - await self._parts.store.live_ids()
        except Refusal as refusal:
            log_setback(logger, f"backend {runtime.name} is left for now", refusal)
            return 0
        return sum(await asyncio.gather(*map(remove, orphans)))

    def _hand_out(self, purpose: str, sandboxes: Iterable[Sandbox]) -> list["asyncio.Future[None]"]:
        return [
            self._supervisors.of(each.tenant, each.chat_id).errand(
                purpose, functools.partial(self._mend, purpose, each)
            )
            for each in sandboxes
        ]

    async def _mend_all(self, sandboxes: list[Sandbox]) -> collections.Counter[tuple[str, State | None]]:
        async def mend(sandbox: Sandbox) -> tuple[str, State | None]:
            try:
                return sandbox.tenant, await self._mend("a call", sandbox)
            except Exception as error:
                log_setback(logger, f"sandbox {sandbox.id} is left for reconciliation", error)
                return sandbox.tenant, None

        return collections.Counter(await asyncio.gather(*map(mend, sandboxes)))

    async def _mend(self, purpose: str, seen: Sandbox) -> State | None:
        supervisor = self._supervisors.of(seen.tenant, seen.chat_id)
        if seen.state == State.STARTING and supervisor.is_changing:
            return None  # An entrypoint may take minutes; the next pass will see to it.

        async def mend(sandbox: Sandbox | None) -> State:
            if sandbox is None:
                return State.DELETED
            try:
                await supervisor.reconcile(sandbox)
            except Refusal as refusal:
                if refusal.reason == Reason.BACKEND_UNAVAILABLE and sandbox.is_up:
                    await self._enforce_leases(
                        supervisor, sandbox
                    )  # A revocation must not wait for the backend.
                raise
            await self._enforce_leases(supervisor, sandbox)
            return sandbox.state

        async with self._slots[purpose, seen.tenant].place():
            return await supervisor.change(mend)

    async def _enforce_leases(self, supervisor: Supervisor, sandbox: Sandbox) -> None:
        if sandbox.live:
            active = [lease for lease in sandbox.leases if lease.is_active(self._parts.clock())]
            revoked_keys = await self._keys.revoked_among({lease.key_id for lease in active})
            for lease in active:
                if lease.key_id in revoked_keys:
                    sandbox.revoke(lease, self._parts.clock())
            await (supervisor.publish(sandbox) if revoked_keys else supervisor.sync(sandbox))
