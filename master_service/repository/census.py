"""The figures that gauges report. They are read from the database, so a restart changes none."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from master_service.domain.tasks import TaskState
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

    async def _by_tenant(self, query: sa.Executable) -> dict[str, float]:
        rows = await self.database.transact(lambda connection: connection.execute(query).all())
        return dict.fromkeys(self.tenants, 0.0) | {row[0]: row[1] for row in rows}
