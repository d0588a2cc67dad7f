"""Browsers' sessions; and the indexes of the agents' queues hold only the tasks that are in one."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("token_hash", sa.Text, nullable=False, unique=True),
        sa.Column("key_id", sa.Text, nullable=False, index=True),
        sa.Column("expire_time", sa.Double, nullable=False),
    )
    queued = sa.text("agent <> ''")
    for name, columns in {
        "tasks_by_turn": ["agent", "tenant", "turn", "position"],
        "tasks_by_claim": ["agent", "claimed", "due_time"],
        "tasks_by_begun": ["agent", "begun", "tenant"],
        "tasks_by_chat": ["tenant", "chat_id", "agent", "turn"],
    }.items():
        op.drop_index(name, "tasks")
        op.create_index(name, "tasks", columns, sqlite_where=queued, postgresql_where=queued)
