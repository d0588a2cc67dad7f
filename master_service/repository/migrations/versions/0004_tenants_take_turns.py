"""An agent's queue is by tenant. Stored turns stay: within a tenant, they are in the right order."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("task_counter", sa.Column("last_served", sa.JSON))
    for name, columns in {
        "tasks_by_due_time": ["due_time", "agent", "tenant"],
        "tasks_by_turn": ["agent", "tenant", "turn", "position"],
        "tasks_by_begun": ["agent", "begun", "tenant"],
    }.items():
        op.drop_index(name, "tasks")
        op.create_index(name, "tasks", columns)
