"""Small values by name."""

import sqlalchemy as sa

from warmfeed.store.connections import Connections
from warmfeed.store.tables import notes

_GET = sa.select(notes.c.value).where(notes.c.name == sa.bindparam("name"))
_PUT = sa.text("INSERT INTO notes VALUES (:name, :value) ON CONFLICT (name) DO UPDATE SET value = excluded.value")


class Notes:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def get(self, name: str) -> bytes | None:
        return next((bytes(row[0]) for row in self._connections.lookup(_GET, name=name)), None)

    def put(self, name: str, value: bytes) -> None:
        with self._connections.writing(queue=False) as connection:
            connection.execute(_PUT, {"name": name, "value": value})
