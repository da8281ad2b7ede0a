"""What keeps a long log cheap and clean: an index of times, counts, imports, exclusions and forgotten users."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_index("events_by_time", "events", ["timestamp", "seq"])
    op.create_table(
        "event_counts", sa.Column("event", _ID, primary_key=True), sa.Column("count", sa.BigInteger, nullable=False)
    )
    op.execute("INSERT INTO event_counts SELECT event, count(*) FROM events GROUP BY event")
    op.create_table(
        "forgotten",
        sa.Column("key", _SERIAL, primary_key=True, autoincrement=False),
        sa.Column("time", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "imports",
        sa.Column("after", _SERIAL, primary_key=True, autoincrement=False),
        sa.Column("upto", sa.BigInteger, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
    )
    op.create_table(
        "exclusions",
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("low", sa.BigInteger, primary_key=True),
        sa.Column("high", sa.BigInteger, nullable=False),
        sa.Column("of_import", sa.BigInteger),
    )
    op.create_table(
        "notes", sa.Column("name", _ID, primary_key=True), sa.Column("value", sa.LargeBinary, nullable=False)
    )
    columns: list[sa.Column[Any]] = [
        sa.Column("key", _ID, primary_key=True),
        sa.Column("stamp", sa.Text),
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("recipe", sa.Text, nullable=False),
        sa.Column("pictures", sa.Integer, nullable=False),
        sa.Column("fault", sa.Text),
        sa.Column("retry_at", sa.BigInteger),
        sa.Column("prints", sa.LargeBinary),
        sa.Column("screen_text", sa.Text),
        sa.Column("speech", sa.Text),
        sa.Column("vectors", sa.LargeBinary),
    ]
    op.create_table("media_by_model", *columns)
    op.execute("INSERT INTO media_by_model SELECT * FROM media")
    op.drop_table("media")
    op.rename_table("media_by_model", "media")
