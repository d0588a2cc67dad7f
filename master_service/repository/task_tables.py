"""Escalation's own tables."""

import sqlalchemy as sa

from master_service.repository.tables import metadata

# The task is with an agent. A query must say so in these words to use a queue's index.
QUEUED = sa.text("agent <> ''")


def _queue_index(name: str, *columns: str) -> sa.Index:
    """It leaves out finished tasks, so it stays small however many are stored."""
    return sa.Index(name, *columns, sqlite_where=QUEUED, postgresql_where=QUEUED)


task_counter = sa.Table(
    "task_counter",
    metadata,
    sa.Column("last_number", sa.BigInteger, nullable=False),
    # By agent, the tenant whose turn came last.
    sa.Column("last_served", sa.JSON),
)

tasks = sa.Table(
    "tasks",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("chat_id", sa.Text, nullable=False),
    sa.Column("request_id", sa.Text),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("agent", sa.Text, nullable=False),
    sa.Column("turn", sa.BigInteger, nullable=False),
    sa.Column("due_time", sa.Double),
    sa.Column("claimed", sa.Boolean, nullable=False),
    sa.Column("begun", sa.Boolean, nullable=False),
    sa.Column("fence", sa.BigInteger, nullable=False),
    sa.Column("create_time", sa.Double, nullable=False),
    sa.Column("end_time", sa.Double, index=True),
    sa.Column("document", sa.Text, nullable=False),
    sa.Index("one_task_for_a_request", "tenant", "request_id", unique=True),
    sa.Index("tasks_by_due_time", "due_time", "agent", "tenant"),
    _queue_index("tasks_by_turn", "agent", "tenant", "turn", "position"),
    _queue_index("tasks_by_claim", "agent", "claimed", "due_time"),
    _queue_index("tasks_by_begun", "agent", "begun", "tenant"),
    _queue_index("tasks_by_chat", "tenant", "chat_id", "agent", "turn"),
    sa.Index("tasks_by_chat_and_state", "tenant", "chat_id", "state", "position"),
    sa.Index("tasks_by_state", "tenant", "state", "position"),
)

task_transitions = sa.Table(
    "task_transitions",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("task_id", sa.Text, sa.ForeignKey("tasks.id"), nullable=False, index=True),
    sa.Column("status", sa.Text, nullable=False),
    # Only the task's step changed. A task keeps one such row, its latest.
    sa.Column("is_step", sa.Boolean, nullable=False, server_default=sa.false()),
)

# Numbered with the transitions, so that a watcher learns that a task has gone.
task_deletions = sa.Table(
    "task_deletions",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("task_id", sa.Text, nullable=False),
    sa.Column("chat_id", sa.Text, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
)

# A file's bytes, in parts. Its name and size are in the task's document.
task_files = sa.Table(
    "task_files",
    metadata,
    sa.Column("task_id", sa.Text, sa.ForeignKey("tasks.id"), primary_key=True),
    sa.Column("file_id", sa.Text, primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
