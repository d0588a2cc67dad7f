"""The figures that gauges report. They are read from the database, so a restart changes none."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from master_service.domain.tasks import HUMAN, TaskState
from master_service.domain.tickets import TicketState
from master_service.repository.database import Database
from master_service.repository.tables import sandboxes, tickets
from master_service.repository.task_tables import tasks


@dataclass(frozen=True)
class Census:
    """Each answer is by tenant."""

    database: Database
    tenants: Collection[str]

    async def live_sandboxes(self) -> dict[str, float]:
        query = sa.select(sandboxes.c.tenant, sa.func.count()).where(sandboxes.c.end_time.is_(None))
        return await self._by_tenant(query.group_by(sandboxes.c.tenant))

    async def oldest_ticket_age(self, now: float) -> dict[str, float]:
        query = sa.select(tickets.c.tenant, now - sa.func.min(tickets.c.create_time))
        return await self._by_tenant(
            query.where(tickets.c.state == TicketState.PENDING.name).group_by(tickets.c.tenant)
        )

    async def oldest_task_age(self, now: float) -> dict[str, float]:
        """Of those that wait for a person, since they were submitted."""
        waiting = (tasks.c.tenant.in_(self.tenants), tasks.c.state == TaskState.HUMAN_WORKING.name)
        firsts = sa.select(sa.func.min(tasks.c.position)).where(*waiting).group_by(tasks.c.tenant)
        query = sa.select(tasks.c.tenant, now - tasks.c.create_time)
        return await self._by_tenant(query.where(tasks.c.position.in_(firsts)))

    async def queue_depths(self, agents: Mapping[str, Collection[str]]) -> dict[tuple[str, str, str], float]:
        """Open tasks by tenant, handler and state. Each tenant's `agents` are there even with none."""
        kind = (tasks.c.tenant, tasks.c.agent, tasks.c.claimed, tasks.c.begun)
        is_open = tasks.c.state.in_([TaskState.AGENT_WORKING.name, TaskState.HUMAN_WORKING.name])
        query = (
            sa.select(*kind, sa.func.count()).where(tasks.c.tenant.in_(self.tenants), is_open).group_by(*kind)
        )
        depths = {(tenant, HUMAN, "queued"): 0.0 for tenant in self.tenants}
        for tenant, names in agents.items():
            depths |= {
                (tenant, name, state): 0.0 for name in names for state in ("queued", "running", "deferred")
            }
        for tenant, agent, claimed, begun, count in await self.database.transact(
            lambda connection: connection.execute(query).all()
        ):
            key = (tenant, agent or HUMAN, "running" if claimed else "deferred" if begun else "queued")
            depths[key] = depths.get(key, 0) + count
        return depths

    async def _by_tenant(self, query: sa.Executable) -> dict[str, float]:
        rows = await self.database.transact(lambda connection: connection.execute(query).all())
        return dict.fromkeys(self.tenants, 0.0) | {row[0]: row[1] for row in rows}
