"""Requesters, a chat's own settings, erasures, and the seal of each audit log so far."""

import sqlalchemy as sa
from alembic import op

from sandward.wire.audit import Content, next_seal

revision = "0008"
down_revision = "0007"

_BATCH = 10_000


def upgrade() -> None:
    op.add_column("leases", sa.Column("requester", sa.Text, nullable=False, server_default=""))
    for table in ("sandboxes", "tickets"):
        op.add_column(table, sa.Column("requesters", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("audit_records", sa.Column("erased", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "chat_settings",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("tenant", "chat_id")),
        sa.Column("title", sa.Text, nullable=False, server_default=""),
        sa.Column("labels", sa.Text, nullable=False, server_default="{}"),
        sa.Column("reset_time", sa.Double),
    )
    op.create_table(
        "erasures",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("tenant", "chat_id", "key")),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("task_ids", "ticket_ids")),
        sa.Column("sequence", sa.BigInteger),
        sa.Column("time", sa.Double),
        sa.Column("finished", sa.Boolean, nullable=False),
        sa.Index("erasures_by_chat", "finished", "tenant", "chat_id"),
        sa.Index("erasures_by_sequence", "tenant", "sequence"),
    )
    seals = op.create_table(
        "audit_seals",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("seal", sa.Text, nullable=False),
    )
    _seal_the_logs(seals)


def _seal_the_logs(seals: sa.Table) -> None:
    """Here, as a long log would take more time than an ordinary transaction has."""
    names = ("tenant", "sequence", "hash", "time", "kind", "chat_id", "sandbox_id", "action_id")
    records = sa.table("audit_records", *map(sa.column, names), sa.column("details", sa.JSON))
    connection = op.get_bind()
    for tenant in connection.scalars(sa.select(records.c.tenant).distinct()).all():
        sequence, seal = 0, ""
        own = records.select().where(records.c.tenant == tenant).order_by(records.c.sequence).limit(_BATCH)
        while rows := connection.execute(own.where(records.c.sequence > sequence)).all():
            for _, sequence, its_hash, time, *rest in rows:
                seal = next_seal(seal, Content(sequence, round(time * 1e6), *rest), its_hash)
        connection.execute(seals.insert(), {"tenant": tenant, "sequence": sequence, "seal": seal})
