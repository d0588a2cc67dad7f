"""A task's files, steps and deletion. Its follow-ups become the first of its messages."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column(
        "task_transitions", sa.Column("is_step", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "task_deletions",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("task_id", "chat_id")),
        sa.Column("time", sa.Double, nullable=False),
    )
    op.create_table(
        "task_files",
        sa.Column("task_id", sa.Text, sa.ForeignKey("tasks.id"), primary_key=True),
        sa.Column("file_id", sa.Text, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    tasks, database = sa.table("tasks", sa.column("id"), sa.column("document", sa.Text)), op.get_bind()
    for task_id in database.scalars(
        sa.select(tasks.c.id).where(tasks.c.document.contains('"follow_ups":[{'))
    ).all():
        this = tasks.c.id == task_id
        document = json.loads(database.execute(sa.select(tasks.c.document).where(this)).scalar_one())
        document["messages"] = document.pop("follow_ups", [])
        database.execute(tasks.update().where(this).values(document=json.dumps(document)))
