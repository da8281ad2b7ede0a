"""The SQL tables. A change here needs a migration, and `REVISION` set to it.

Times are microseconds since 1970, lists and attributes are JSON text, and a vector is little-endian float32 bytes.
"""

import sqlalchemy as sa

REVISION = "0005"

# In SQLite only a key declared INTEGER is the row id, which saves an index.
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# Ids sort by their bytes, as in SQLite, whatever the server's locale.
_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

metadata = sa.MetaData()

# One row. Every writer of items, events, users or triples locks it first and holds it until commit,
# so numbers grow in commit order.
counters = sa.Table(
    "counters",
    metadata,
    sa.Column("events", sa.BigInteger, nullable=False),
    sa.Column("items", sa.BigInteger, nullable=False),
    sa.Column("graph", sa.BigInteger, nullable=False),
    sa.Column("erasures", sa.BigInteger, nullable=False),
)

items = sa.Table(
    "items",
    metadata,
    sa.Column("position", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("item_id", _ID, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("deleted", sa.Boolean, nullable=False),
    sa.Column("title", sa.Text),
    sa.Column("description", sa.Text),
    sa.Column("tags", sa.Text),
    sa.Column("category", sa.Text),
    sa.Column("domain", sa.Text),
    sa.Column("language", sa.Text),
    sa.Column("author", sa.Text),
    sa.Column("source", sa.Text),
    sa.Column("published_at", sa.BigInteger),
    sa.Column("expires_at", sa.BigInteger),
    sa.Column("duration", sa.Double),
    sa.Column("cover", sa.Text),
    sa.Column("video", sa.Text),
    sa.Column("vector", sa.LargeBinary),
    sa.Column("hidden", sa.Boolean),
    sa.Column("attributes", sa.Text),
    sa.Index("items_by_id", "item_id", unique=True),
    sa.Index("items_by_revision", "revision"),
)

events = sa.Table(
    "events",
    metadata,
    sa.Column("seq", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("user_id", _ID, nullable=False),
    sa.Column("content_key", sa.BigInteger),
    sa.Column("item_id", _ID),
    sa.Column("timestamp", sa.BigInteger),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("rating", sa.Double),
    sa.Column("clicked", sa.Boolean),
    sa.Column("watch_time", sa.Double),
    sa.Column("value", sa.Double),
    sa.Column("query", sa.Text),
    sa.Column("event_id", _ID),
    sa.Column("request_id", _ID),
    sa.Column("text", sa.Text),
    sa.Column("attributes", sa.Text),
    # Serves both a user's history and the search for an event that is already stored.
    sa.Index("events_by_user", "user_id", "content_key"),
    sa.Index("events_by_time", "timestamp", "seq"),
    sa.Index(
        "events_by_id",
        "event_id",
        unique=True,
        sqlite_where=sa.text("event_id IS NOT NULL"),
        postgresql_where=sa.text("event_id IS NOT NULL"),
    ),
)

users = sa.Table(
    "users",
    metadata,
    sa.Column("user_id", _ID, primary_key=True),
    sa.Column("language", sa.Text),
    sa.Column("interests", sa.Text),
    sa.Column("attributes", sa.Text),
)

triples = sa.Table(
    "triples",
    metadata,
    sa.Column("position", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("head", _ID, nullable=False),
    sa.Column("relation", sa.Text, nullable=False),
    sa.Column("tail", sa.Text, nullable=False),
    sa.Index("triples_by_head", "head"),
)

served = sa.Table(
    "served",
    metadata,
    sa.Column("request_id", _ID, primary_key=True),
    sa.Column("session", _ID, nullable=False),
    sa.Column("parent", _ID),
    sa.Column("user_id", _ID),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("experiment", sa.Text),
    sa.Column("arm", sa.Text),
    sa.Column("history", sa.Integer),
    sa.Column("items", sa.Text, nullable=False),
    sa.Index("served_by_session", "session"),
    sa.Index("served_by_user", "user_id"),
    sa.Index("served_by_time", "time"),
)

# A tag of an item that waits for review, or on which someone has decided. `tag_id` is the same for all its spellings.
reviews = sa.Table(
    "reviews",
    metadata,
    sa.Column("item_id", _ID, primary_key=True),
    sa.Column("tag_id", _ID, primary_key=True),
    sa.Column("tag", sa.Text, nullable=False),
    sa.Column("score", sa.Double),
    sa.Column("source", sa.Text),
    sa.Column("usefulness", sa.Double),
    sa.Column("queued_at", sa.BigInteger),
    sa.Column("accepted", sa.Boolean),
    sa.Column("decided_at", sa.BigInteger),
    sa.Column("removes", sa.Boolean),  # whether a rejection holds against the item's own tags too
)

# What was read from one file or URL by one model, whichever items name it.
# The columns are those of `store.media.SEEN`.
media = sa.Table(
    "media",
    metadata,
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
)

# Items that an editor has hidden, which no import shows again.
holds = sa.Table("holds", metadata, sa.Column("item_id", _ID, primary_key=True))

accounts = sa.Table(
    "accounts",
    metadata,
    sa.Column("name", _ID, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("password", sa.Text, nullable=False),  # a salt and an scrypt hash
)

logins = sa.Table(
    "logins",
    metadata,
    sa.Column("token", _ID, primary_key=True),  # a keyed hash of the cookie
    sa.Column("name", _ID, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("expires_at", sa.BigInteger, nullable=False),
)

changes = sa.Table(
    "changes",
    metadata,
    sa.Column("seq", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("who", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("item_id", _ID),
    sa.Column("subject", sa.Text),
    sa.Index("changes_by_item", "item_id"),
)

event_counts = sa.Table(
    "event_counts",
    metadata,
    sa.Column("event", _ID, primary_key=True),
    sa.Column("count", sa.BigInteger, nullable=False),
)

# Users who were erased, by a hash of their id.
forgotten = sa.Table(
    "forgotten",
    metadata,
    sa.Column("key", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("time", sa.BigInteger, nullable=False),
)

# The events with after < seq <= upto came from a source. An import's number is the seq of its first event.
imports = sa.Table(
    "imports",
    metadata,
    sa.Column("after", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("upto", sa.BigInteger, nullable=False),
    sa.Column("number", sa.BigInteger, nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
)

# Events that nothing learns from: low <= seq < high for those of an import, and otherwise the same of their times.
exclusions = sa.Table(
    "exclusions",
    metadata,
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("low", sa.BigInteger, primary_key=True),
    sa.Column("high", sa.BigInteger, nullable=False),
    sa.Column("of_import", sa.BigInteger),
)

# What must stay in step with the other tables, such as how far a source was imported.
notes = sa.Table(
    "notes", metadata, sa.Column("name", _ID, primary_key=True), sa.Column("value", sa.LargeBinary, nullable=False)
)
