"""Who may use the dashboard, and who is logged in."""

import hashlib
import secrets
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from warmfeed.data.schemas import can_be_id, to_micros
from warmfeed.store import changes, frames
from warmfeed.store.connections import Connections
from warmfeed.store.tables import accounts, logins

_LISTED = pl.Schema({"name": pl.String(), "role": pl.String()})
_LOGIN = sa.select(logins.c.name, logins.c.role).where(
    logins.c.token == sa.bindparam("token"), logins.c.expires_at > sa.bindparam("now")
)


class Account(NamedTuple):
    name: str
    role: str


class Accounts:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def listed(self) -> pl.DataFrame:
        with self._connections.open() as connection:
            return frames.fetch(connection, frames.select(accounts, _LISTED).order_by(accounts.c.name), _LISTED)

    def put(self, account: Account, password: str, by: str) -> None:
        """In place of any of that name, which is logged out."""
        row = account._asdict() | {"password": _hashed(password, secrets.token_hex(16))}
        with self._connections.writing() as connection:
            changes.note(connection, by, "set account", None, f"{account.name} ({account.role})")
            _remove(connection, account.name)
            connection.execute(sa.insert(accounts), row)

    def remove(self, name: str, by: str) -> bool:
        with self._connections.writing() as connection:
            if removed := can_be_id(name) and _remove(connection, name):
                changes.note(connection, by, "remove account", None, name)
        return removed

    def verified(self, name: str, password: str) -> Account | None:
        """An unknown name takes as long as a wrong password."""
        query = sa.select(accounts).where(accounts.c.name == name if can_be_id(name) else sa.false())
        with self._connections.open() as connection:
            row = connection.execute(query).first()
        stored = row.password if row else ""
        matches = secrets.compare_digest(_hashed(password, stored.partition("$")[0]), stored)
        return Account(row.name, row.role) if row and matches else None

    def log_in(self, token: str, account: Account, until: datetime) -> None:
        with self._connections.writing(queue=False) as connection:
            connection.execute(sa.delete(logins).where(logins.c.expires_at <= to_micros(datetime.now(UTC))))
            connection.execute(sa.insert(logins), account._asdict() | {"token": token, "expires_at": to_micros(until)})

    def log_out(self, token: str) -> None:
        with self._connections.writing(queue=False) as connection:
            connection.execute(sa.delete(logins).where(logins.c.token == token))

    def logged_in(self, token: str) -> Account | None:
        rows = self._connections.lookup(_LOGIN, token=token, now=to_micros(datetime.now(UTC)))
        return Account(*rows[0]) if rows else None


def _remove(connection: sa.Connection, name: str) -> bool:
    removed = connection.execute(sa.delete(accounts).where(accounts.c.name == name)).rowcount > 0
    if removed:
        connection.execute(sa.delete(logins).where(logins.c.name == name))
    return removed


def _hashed(password: str, salt: str) -> str:
    digest = hashlib.scrypt(password.encode(errors="replace"), salt=salt.encode(), n=2**14, r=8, p=5)
    return f"{salt}${digest.hex()}"
