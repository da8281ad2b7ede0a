"""Alembic's entry point. The store hands it a connection that already holds the write lock."""

from alembic import context

from warmfeed.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
with context.begin_transaction():
    context.run_migrations()
