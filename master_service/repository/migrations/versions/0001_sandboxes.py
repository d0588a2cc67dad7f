"""Keys, chats, sandboxes and leases."""

import os

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    installation = op.create_table("installation", sa.Column("id", sa.Text, primary_key=True))
    op.bulk_insert(installation, [{"id": os.urandom(4).hex()}])

    op.create_table(
        "api_keys",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("roles", sa.JSON, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False, unique=True),
        sa.Column("create_time", sa.Double, nullable=False),
        sa.Column("revoke_time", sa.Double),
        sa.Column("first", sa.Boolean, nullable=False),
        sa.Index(
            "one_active_key_for_a_name",
            "tenant",
            "name",
            unique=True,
            sqlite_where=sa.text("revoke_time IS NULL"),
            postgresql_where=sa.text("revoke_time IS NULL"),
        ),
    )

    op.create_table(
        "chats",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("chat_id", sa.Text, primary_key=True),
        sa.Column("storage_id", sa.Text, nullable=False, unique=True),
        sa.Column("idle_since", sa.Double, index=True),
        sa.Column("staged_folder", sa.Text, index=True),
    )

    op.create_table(
        "sandboxes",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("chat_id", sa.Text, nullable=False),
        sa.Column("agent_id", sa.Text, nullable=False),
        sa.Column("storage_id", sa.Text, nullable=False),
        sa.Column("plan", sa.JSON, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("address", sa.Text, nullable=False),
        sa.Column("create_time", sa.Double, nullable=False),
        sa.Column("expire_time", sa.Double, nullable=False),
        sa.Column("max_expire_time", sa.Double, nullable=False),
        sa.Column("end_time", sa.Double),
        sa.Column("memory", sa.BigInteger),
        sa.Column("master_id", sa.Text, nullable=False),
        sa.Column("signer", sa.Text, nullable=False),
        sa.Column("grant_version", sa.BigInteger, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Index(
            "one_live_sandbox_for_a_chat",
            "tenant",
            "chat_id",
            unique=True,
            sqlite_where=sa.text("end_time IS NULL"),
            postgresql_where=sa.text("end_time IS NULL"),
        ),
        sa.Index("sandboxes_by_chat", "tenant", "chat_id", "position"),
        sa.Index("sandboxes_by_age", "tenant", "create_time"),
        sa.Index("sandboxes_by_expiry", "end_time", "expire_time"),
    )

    op.create_table(
        "leases",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("sandbox_id", sa.Text, sa.ForeignKey("sandboxes.id"), nullable=False, index=True),
        sa.Column("key_id", sa.Text, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("scopes", sa.JSON, nullable=False),
        sa.Column("ttl", sa.Double, nullable=False),
        sa.Column("create_time", sa.Double, nullable=False),
        sa.Column("expire_time", sa.Double, nullable=False),
        sa.Column("request_id", sa.Text, nullable=False),
        sa.Column("revoked", sa.Boolean, nullable=False),
        sa.Index("leases_by_key", "key_id", "expire_time"),
    )

    op.create_table(
        "spares",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("storage_id", sa.Text, nullable=False),
        sa.Column("backend", sa.Text, nullable=False),
        sa.Column("master_id", sa.Text, nullable=False),
    )
