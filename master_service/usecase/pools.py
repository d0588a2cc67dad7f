"""Warm pools: sandboxes that are started ahead, each for the first new chat that asks for its like."""

import asyncio
import collections
import contextlib
import logging
from dataclasses import dataclass, field, replace

from master_service.domain.identity import new_id
from master_service.domain.paths import is_chat_path
from master_service.domain.policy import Policy
from master_service.domain.sandbox import Placement, Plan, Spare
from master_service.domain.tickets import Cursor
from master_service.usecase.admission import Admission
from master_service.usecase.background import log_setback, wait_at_most
from master_service.usecase.ports.stores import SpareStore
from master_service.usecase.supervision.disk_limit import DiskLimit
from master_service.usecase.supervision.parts import Parts
from sandward.wire.errors import Refusal, field_refusal

# So that a new image or tool reaches the pool too.
_MAX_AGE_SECONDS = 600
# A refill would compete with the first commands of the chat that caused it.
_REFILL_DELAY_SECONDS = 0.05
_RETRY_SECONDS = 5

logger = logging.getLogger(__name__)


@dataclass
class _Pool:
    tenant: str
    # With the image of the spares that are ready.
    plan: Plan
    size: int
    # With the time at which each is too old.
    ready: collections.deque[tuple[Spare, float]] = field(default_factory=collections.deque)


class Pools:
    def __init__(self, store: SpareStore, admission: Admission, parts: Parts) -> None:
        self._store = store
        self._admission = admission
        self._parts = parts
        self._taken = asyncio.Event()
        self._spoiled: list[Spare] = []
        self._pools: dict[tuple[str, Policy], _Pool] = {}
        for name, tenant in admission.tenants.items():
            for profile, size in tenant.pools.items():
                plan = _poolable(admission, name, profile)
                self._pools[name, _launched_as(plan)] = _Pool(name, plan, size)

    def take(self, tenant: str, plan: Plan) -> Spare | None:
        """It is the caller's alone, who must record it as a sandbox or give it up."""
        pool = None if plan.workspace else self._pools.get((tenant, _launched_as(plan)))
        if not (pool and pool.ready):
            return None
        self._taken.set()
        return pool.ready.popleft()[0] if plan.image_key == pool.plan.image_key else None

    def give_up(self, spare: Spare) -> None:
        self._spoiled.append(spare)
        self._taken.set()

    async def run(self) -> None:
        """Until cancelled."""
        try:
            while True:
                self._taken.clear()
                try:
                    await self._tend()
                except Exception as error:
                    log_setback(logger, "the pools are not full", error)
                await wait_at_most(_RETRY_SECONDS, self._taken.wait())
                await asyncio.sleep(_REFILL_DELAY_SECONDS)
        finally:
            for pool in self._pools.values():
                while pool.ready:
                    self._spoiled.append(pool.ready.pop()[0])
            with contextlib.suppress(Refusal):  # The next master finds them abandoned.
                await self._drop_spoiled()

    async def _tend(self) -> None:
        fillable = [pool for pool in self._pools.values() if self._follow_image(pool)]
        for pool in fillable:
            if pool.ready and pool.ready[0][1] < self._parts.clock():
                self._spoiled.append(pool.ready.popleft()[0])
        self._spoiled += [each for each in await self._store.abandoned() if each not in self._spoiled]
        try:
            while short := [pool for pool in fillable if len(pool.ready) < pool.size]:
                await self._add(min(short, key=lambda pool: len(pool.ready)))
        finally:
            await self._drop_spoiled()

    def _follow_image(self, pool: _Pool) -> bool:
        """Whether it has what it needs. A profile may name an image that is yet to be saved."""
        try:
            plan = self._admission.with_image(pool.tenant, pool.plan)
        except Refusal:
            plan = replace(pool.plan, image_key=None)
        else:
            if plan == pool.plan:
                return True
        while pool.ready:
            self._spoiled.append(pool.ready.pop()[0])
        pool.plan = plan
        return plan.image_key is not None

    async def _add(self, pool: _Pool) -> None:
        self._parts.volumes.room.require()
        spare = Spare(new_id(), new_id(), pool.plan.policy.backend or "")
        self._spoiled.append(spare)
        await self._store.add(spare)
        # A launch can't be stopped halfway, so even a cancelled one is waited for.
        starting = self._parts.tasks.run_to_its_end(
            lambda: self._start(Placement(spare.id, spare.storage_id, pool.plan, is_new=True))
        )
        try:
            address = await asyncio.shield(starting)
        finally:
            await asyncio.wait([starting])
        self._spoiled.remove(spare)
        logger.info("sandbox %s is ready in its pool", spare.id)
        pool.ready.append((replace(spare, address=address), self._parts.clock() + _MAX_AGE_SECONDS))

    async def _start(self, placement: Placement) -> str:
        address = await self._parts.backends.start(placement)
        await self._parts.agents.pull(
            placement.id, address, Cursor()
        )  # So that its claim finds a connection.
        # An agent that couldn't measure its files must not be handed out.
        await DiskLimit(self._parts.volumes, self._parts.agents, placement, address).allowance()
        return address

    async def _drop_spoiled(self) -> None:
        for spare in list(self._spoiled):
            # A claim whose commit seemed to fail may have gone through, and then the files are a chat's.
            if spare.id in await self._store.ids():
                await self._parts.backends.remove(spare.backend, spare.id)
                await self._parts.volumes.discard(spare.storage_id)
                await self._store.remove(spare.id)
            self._spoiled.remove(spare)


def _poolable(admission: Admission, tenant: str, profile: str) -> Plan:
    where = f"tenants.{tenant}.pools.{profile}"
    try:
        plan = admission.admit(tenant, Policy(profile=profile), "", admin=False)
    except Refusal as refusal:
        raise field_refusal(where, str(refusal)) from None
    if plan.host_paths or not all(map(is_chat_path, plan.policy.denied or ())):
        # They are checked, and masked, as they are at the start.
        raise field_refusal(where, "a profile that names a host path can't be started ahead")
    return plan


def _launched_as(plan: Plan) -> Policy:
    """These reach an agent only with its chat, or never."""
    return replace(plan.policy, commands=None, rules=None, checkpoints=None, on_expiry=None, images=None)
