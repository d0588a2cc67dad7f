"""A sandbox's labels and timeout, and a lease for one path."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("sandboxes", sa.Column("labels", sa.Text, nullable=False, server_default="{}"))
    for name in ("deadline", "wake_seconds"):
        op.add_column("sandboxes", sa.Column(name, sa.Double))
    op.add_column("leases", sa.Column("path", sa.Text, nullable=False, server_default=""))
