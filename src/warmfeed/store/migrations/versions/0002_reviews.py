"""The review queue and its decisions."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "reviews",
        sa.Column("item_id", _ID, primary_key=True),
        sa.Column("tag_id", _ID, primary_key=True),
        sa.Column("tag", sa.Text, nullable=False),
        sa.Column("score", sa.Double),
        sa.Column("source", sa.Text),
        sa.Column("usefulness", sa.Double),
        sa.Column("queued_at", sa.BigInteger),
        sa.Column("accepted", sa.Boolean),
        sa.Column("decided_at", sa.BigInteger),
    )
