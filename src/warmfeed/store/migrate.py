"""Bringing a store's tables up to this release."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from warmfeed.data.errors import WorkspaceError
from warmfeed.store import dialect
from warmfeed.store.tables import REVISION

if TYPE_CHECKING:
    from alembic.config import Config


# Alembic keeps the running migration in module globals.
_ONE_AT_A_TIME = threading.Lock()


def migrate(connection: sa.Connection, wait_seconds: float, back_up: Callable[[str], None]) -> None:
    """`back_up` is called with an older store's revision, before anything is changed."""
    stored = stored_revision(connection)
    # Revisions are numbered in order, so one from a later release is known without importing Alembic.
    if stored is not None and not (stored.isdigit() and int(stored) <= int(REVISION)):
        raise WorkspaceError(
            f"This store was written by a newer release of Warmfeed (schema {stored}; this release knows {REVISION}). "
            "Upgrade Warmfeed to open it."
        )
    dialect.prepare(connection, wait_seconds)
    if stored == REVISION:
        return

    # Of two processes that start together, the second finds under this lock that the work is done.
    with _ONE_AT_A_TIME:
        dialect.begin_migration(connection)
        if (stored := stored_revision(connection)) not in (None, REVISION):
            back_up(str(stored))
        upgrade(connection, "head")
        connection.commit()


def upgrade(connection: sa.Connection, revision: str) -> None:
    from alembic import command

    command.upgrade(alembic_config(connection), revision)


def alembic_config(connection: sa.Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


def stored_revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
