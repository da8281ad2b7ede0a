"""Editors' accounts, their edits, and the record of changes."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("reviews", sa.Column("removes", sa.Boolean))
    op.create_table("holds", sa.Column("item_id", _ID, primary_key=True))
    op.create_table(
        "accounts",
        sa.Column("name", _ID, primary_key=True),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("password", sa.Text, nullable=False),
    )
    op.create_table(
        "logins",
        sa.Column("token", _ID, primary_key=True),
        sa.Column("name", _ID, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "changes",
        sa.Column("seq", _SERIAL, primary_key=True, autoincrement=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("who", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("item_id", _ID),
        sa.Column("subject", sa.Text),
    )
    op.create_index("changes_by_item", "changes", ["item_id"])
