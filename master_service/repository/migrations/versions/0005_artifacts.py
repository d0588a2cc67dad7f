"""Artifacts."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "artifacts",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("tenant", "chat_id", "path", "request_id")),
        sa.Column("create_time", sa.Double, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False, index=True),
        sa.Index("artifacts_by_chat", "tenant", "chat_id", "position"),
        sa.Index("artifacts_by_request", "tenant", "request_id"),
    )
