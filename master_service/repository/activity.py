"""The ActivityStore port."""

import itertools
from dataclasses import dataclass

import sqlalchemy as sa

from master_service.domain.activity import INTERVALS, Interval
from master_service.repository.database import Database
from master_service.repository.tables import sandboxes, tickets
from master_service.repository.task_tables import tasks

_ENDS = (sandboxes.c.end_time, tickets.c.close_time, tasks.c.end_time)


@dataclass(frozen=True)
class SqlActivityStore:
    database: Database

    async def intervals(self, tenant: str, since: float, length: float) -> list[Interval]:
        def read(connection: sa.Connection) -> list[Interval]:
            counts = [_open_in_each(connection, end, tenant, since, length) for end in _ENDS]
            found = [
                Interval(since + number * length, live, pending, open_tasks, [])
                for number, (live, pending, open_tasks) in enumerate(zip(*counts, strict=True))
            ]
            decided = sa.select(tickets.c.create_time, tickets.c.close_time).where(
                tickets.c.tenant == tenant, tickets.c.close_time >= since, tickets.c.decider != ""
            )
            for opened, closed in connection.execute(decided):
                found[_within((closed - since) / length)].times_to_decision.append(max(closed - opened, 0))
            return found

        return await self.database.transact(read)


def _open_in_each(
    connection: sa.Connection, end: sa.Column[float], tenant: str, since: float, length: float
) -> list[int]:
    columns = end.table.c
    first = sa.func.floor((columns.create_time - since) / length)
    last = sa.func.floor((sa.func.coalesce(end, since + length * INTERVALS) - since) / length)
    spans = (
        sa.select(first.label("first"), last.label("last"))
        .where(columns.tenant == tenant, end.is_(None) | (end >= since))
        .subquery()
    )
    differences = [0] * (INTERVALS + 1)
    for begins, ends, count in connection.execute(sa.select(spans, sa.func.count()).group_by(*spans.c)):
        differences[_within(begins)] += count
        differences[_within(max(begins, ends)) + 1] -= count
    return list(itertools.accumulate(differences[:INTERVALS]))


def _within(number: float) -> int:
    return min(max(int(number), 0), INTERVALS - 1)
