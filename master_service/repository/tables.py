"""The tables as they are now. Times are seconds since the epoch; states, roles and scopes are names."""

import sqlalchemy as sa

metadata = sa.MetaData()

installation = sa.Table("installation", metadata, sa.Column("id", sa.Text, primary_key=True))

api_keys = sa.Table(
    "api_keys",
    metadata,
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

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("token_hash", sa.Text, nullable=False, unique=True),
    sa.Column("key_id", sa.Text, nullable=False, index=True),
    sa.Column("expire_time", sa.Double, nullable=False),
)

chats = sa.Table(
    "chats",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("chat_id", sa.Text, primary_key=True),
    sa.Column("storage_id", sa.Text, nullable=False, unique=True),
    sa.Column("idle_since", sa.Double, index=True),
    sa.Column("staged_folder", sa.Text, index=True),
)

chat_settings = sa.Table(
    "chat_settings",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("chat_id", sa.Text, primary_key=True),
    sa.Column("title", sa.Text, nullable=False, server_default=""),
    sa.Column("labels", sa.Text, nullable=False, server_default="{}"),
    sa.Column("reset_time", sa.Double),
)

sandboxes = sa.Table(
    "sandboxes",
    metadata,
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
    # JSON, as text that can be searched alike in each database.
    sa.Column("labels", sa.Text, nullable=False, server_default="{}"),
    sa.Column("deadline", sa.Double),
    sa.Column("wake_seconds", sa.Double),
    sa.Column("requesters", sa.JSON, nullable=False, server_default="[]"),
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

spares = sa.Table(
    "spares",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("storage_id", sa.Text, nullable=False),
    sa.Column("backend", sa.Text, nullable=False),
    sa.Column("master_id", sa.Text, nullable=False),
)

leases = sa.Table(
    "leases",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("sandbox_id", sa.Text, sa.ForeignKey("sandboxes.id"), nullable=False, index=True),
    sa.Column("key_id", sa.Text, nullable=False),
    sa.Column("token_hash", sa.Text, nullable=False),
    sa.Column("scopes", sa.JSON, nullable=False),
    sa.Column("path", sa.Text, nullable=False, server_default=""),
    sa.Column("ttl", sa.Double, nullable=False),
    sa.Column("create_time", sa.Double, nullable=False),
    sa.Column("expire_time", sa.Double, nullable=False),
    sa.Column("request_id", sa.Text, nullable=False),
    sa.Column("revoked", sa.Boolean, nullable=False),
    sa.Column("requester", sa.Text, nullable=False, server_default=""),
    sa.Index("leases_by_key", "key_id", "expire_time"),
)

tickets = sa.Table(
    "tickets",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("chat_id", sa.Text, nullable=False),
    sa.Column("sandbox_id", sa.Text, nullable=False, index=True),
    sa.Column("boot_id", sa.Text, nullable=False),
    sa.Column("action_id", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("rule", sa.Text, nullable=False),
    sa.Column("subject", sa.JSON, nullable=False),
    sa.Column("create_time", sa.Double, nullable=False),
    sa.Column("expire_time", sa.Double, nullable=False),
    sa.Column("keeps_until", sa.Double, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("close_time", sa.Double),
    sa.Column("decider", sa.Text, nullable=False),
    sa.Column("on_behalf_of", sa.Text, nullable=False),
    sa.Column("comment", sa.Text, nullable=False),
    sa.Column("remembered", sa.Boolean, nullable=False),
    sa.Column("undelivered", sa.Boolean, nullable=False, index=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("requesters", sa.JSON, nullable=False, server_default="[]"),
    sa.Index("tickets_by_revision", "tenant", "revision"),
    sa.Index("tickets_by_expiry", "state", "expire_time"),
)

audit_records = sa.Table(
    "audit_records",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("chat_id", sa.Text, nullable=False),
    sa.Column("sandbox_id", sa.Text, nullable=False),
    sa.Column("action_id", sa.Text, nullable=False),
    sa.Column("details", sa.JSON, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("erased", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index("audit_records_by_chat", "tenant", "chat_id", "sequence"),
)

# The seal of each log as far as it went before its records had seals.
audit_seals = sa.Table(
    "audit_seals",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("seal", sa.Text, nullable=False),
)

erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("chat_id", sa.Text, nullable=False),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("task_ids", sa.JSON, nullable=False),
    sa.Column("ticket_ids", sa.JSON, nullable=False),
    sa.Column("sequence", sa.BigInteger),
    sa.Column("time", sa.Double),
    sa.Column("finished", sa.Boolean, nullable=False),
    sa.Index("erasures_by_chat", "finished", "tenant", "chat_id"),
    sa.Index("erasures_by_sequence", "tenant", "sequence"),
)

agent_cursors = sa.Table(
    "agent_cursors",
    metadata,
    sa.Column("sandbox_id", sa.Text, primary_key=True),
    sa.Column("boot_id", sa.Text, nullable=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
)

artifacts = sa.Table(
    "artifacts",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("chat_id", sa.Text, nullable=False),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("create_time", sa.Double, nullable=False),
    sa.Column("request_id", sa.Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False, index=True),
    sa.Index("artifacts_by_chat", "tenant", "chat_id", "position"),
    sa.Index("artifacts_by_request", "tenant", "request_id"),
)
