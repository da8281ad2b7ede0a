"""What was read from covers and videos."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "media",
        sa.Column("key", _ID, primary_key=True),
        sa.Column("stamp", sa.Text),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("recipe", sa.Text, nullable=False),
        sa.Column("pictures", sa.Integer, nullable=False),
        sa.Column("fault", sa.Text),
        sa.Column("retry_at", sa.BigInteger),
        sa.Column("prints", sa.LargeBinary),
        sa.Column("screen_text", sa.Text),
        sa.Column("speech", sa.Text),
        sa.Column("vectors", sa.LargeBinary),
    )
