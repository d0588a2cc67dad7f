"""Removes finished records. The audit log is never cut, as its chain is checked from its start."""

from collections.abc import Sequence

import sqlalchemy as sa

from master_service.repository.database import Database
from master_service.repository.tables import agent_cursors, chats, leases, sandboxes, tickets
from master_service.repository.task_tables import task_deletions, task_files, task_transitions, tasks

# Other work gets its turn between batches.
_BATCH = 500


async def forget_finished(database: Database, before: float) -> None:
    closed = sa.and_(tickets.c.close_time < before, tickets.c.keeps_until < before, ~tickets.c.undelivered)
    # A remembered rule lasts as long as its sandbox.
    live = sa.select(sandboxes.c.id).where(sandboxes.c.end_time.is_(None))
    await _forget(
        database, tickets, sa.and_(closed, ~tickets.c.remembered | tickets.c.sandbox_id.not_in(live)), ()
    )
    # Labels are how a chat's files are found again, and a fork needs the record's policy.
    has_files = sa.exists().where(chats.c.storage_id == sandboxes.c.storage_id)
    unwanted = sa.and_(sandboxes.c.end_time < before, (sandboxes.c.labels == "{}") | ~has_files)
    await forget_sandboxes(database, unwanted)
    await _forget(
        database, tasks, tasks.c.end_time < before, (task_transitions.c.task_id, task_files.c.task_id)
    )
    old = task_deletions.delete().where(task_deletions.c.time < before)
    await database.transact(lambda connection: connection.execute(old).rowcount)


async def forget_sandboxes(database: Database, which: sa.ColumnElement[bool]) -> None:
    await _forget(database, sandboxes, which, (leases.c.sandbox_id, agent_cursors.c.sandbox_id))


async def _forget(
    database: Database,
    table: sa.Table,
    finished: sa.ColumnElement[bool],
    references: Sequence[sa.Column[str]],
) -> None:
    def forget_some(connection: sa.Connection) -> int:
        # Locked before what refers to them, as a save does it, or the two could deadlock.
        some = sa.select(table.c.id).where(finished).limit(_BATCH).with_for_update(skip_locked=True)
        ids = list(connection.scalars(some))
        for column in (*references, table.c.id):
            # A proxy's cursor is named after its sandbox.
            named = [*ids, *(f"{each}/proxy" for each in ids if column.table is agent_cursors)]
            connection.execute(column.table.delete().where(column.in_(named)))
        return len(ids)

    while await database.transact(forget_some) == _BATCH:
        pass
