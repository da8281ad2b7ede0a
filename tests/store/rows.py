"""Shorthand for the store's tests."""

import pytest

from warmfeed.data.readers import read_table
from warmfeed.store.forgetting import marks_for

NOON = 1_717_156_800
IMPOSSIBLE_IDS = ["a\x00", "\ud800", "x" * 3000]

sqlite_only = pytest.mark.parametrize("new_database_url", ["sqlite"], indirect=True)
postgres_only = pytest.mark.parametrize("new_database_url", ["postgresql"], indirect=True)


def add(store, kind, rows):
    (added,) = store.add([read_table(kind, rows)])
    return added.new, added.changed


def event(item, user="u", **more):
    return {"user_id": user, "item_id": item, **more}


def forget(store, ids):
    with store.connections.open() as connection:
        marks = marks_for(connection, ids)
    return store.forget(ids, marks)
