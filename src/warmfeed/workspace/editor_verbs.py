"""The verbs behind the dashboard. Those that change anything record who did, as `by`."""

from __future__ import annotations

import re
import secrets
from collections.abc import Mapping
from typing import Any

import polars as pl

from warmfeed.data.choices import OWNER, Role
from warmfeed.data.errors import InputError, NotFoundError
from warmfeed.data.readers import Source
from warmfeed.store.accounts import Account
from warmfeed.workspace import arguments
from warmfeed.workspace.arguments import Id
from warmfeed.workspace.folder import LOCAL, Folder

SHORTEST_PASSWORD, LONGEST_PASSWORD = 10, 200
_NAME = re.compile(r"[\w.@+-]{1,100}")


class EditorVerbs(Folder):
    def review(self, *, decided: bool = False, language: str | None = None, most_seen: bool = False) -> pl.DataFrame:
        """The tags that wait for a decision, the most useful first or else the `most_seen`; or the decisions so far."""
        from warmfeed.workspace import reviewing

        rows = (reviewing.decided if decided else reviewing.queue)(self.store, self.vocabulary)
        if language or most_seen:
            wanted = arguments.filters(None, language, None, None, ()).language
            return reviewing.arranged(rows, self._lister(), wanted, most_seen)
        return rows

    def decide(self, decisions: Source, *, columns: Mapping[str, str] | None = None, by: str = LOCAL) -> dict[str, int]:
        """Keep each row's `decision` on a `tag` of a stored `item_id`: accept, reject, remove or undo."""
        from warmfeed.workspace import reviewing

        return reviewing.decide(self.store, self.vocabulary, self._read("decisions", decisions, columns), by)

    def inspect(self, item_id: Id) -> dict[str, Any]:
        """One item: whether it may be served, its tags with their scores, and every signal."""
        from warmfeed.workspace import catalogue

        return catalogue.inspect(self._lister(), arguments.one_id(item_id, "item"))

    def hide(self, item_id: Id, *, undo: bool = False, by: str = LOCAL) -> None:
        """Take an item out of every list, whatever later imports say; or `undo` that."""
        from warmfeed.workspace import catalogue

        catalogue.hide(self.store, self._lister, arguments.one_id(item_id, "item"), not undo, by)

    def insights(
        self, *, domain: str | None = None, language: str | None = None, category: str | None = None
    ) -> pl.DataFrame:
        """Each tag's supply against its consumption, with what to make more of first."""
        from warmfeed.workspace.insights import supply_and_consumption

        lister = self._lister()
        return supply_and_consumption(lister, arguments.filters(lister.domain(domain), language, category, None, ()))

    def overview(self) -> dict[str, Any]:
        """The last day's traffic and click rate, and the state of the build."""
        from warmfeed.workspace import traffic

        return traffic.overview(self._lister(), self.snapshots)

    def changes(self, *, n: int = 100, item_id: Id | None = None) -> pl.DataFrame:
        """Who changed what, the newest first."""
        item = None if item_id is None else arguments.one_id(item_id, "item")
        return self.store.changes.newest(arguments.length(n, arguments.MOST_AUDIENCE), item_id=item).drop("seq")

    def accounts(self) -> pl.DataFrame:
        """Who may log in to the dashboard, beside its owner."""
        return self.store.accounts.listed()

    def set_account(self, name: str, role: Role = "editor", password: str | None = None, *, by: str = LOCAL) -> str:
        """Add or replace an account. Gives its password, which is made up unless one is given."""
        arguments.check_choice("role", role, Role)
        if not _NAME.fullmatch(name := name.strip().lower()):
            raise InputError("A name has up to 100 letters, digits and the marks . @ + - _, and no spaces.")
        if name in (OWNER, LOCAL):
            raise InputError(f"The name {name} is reserved. Choose another.")
        password = secrets.token_urlsafe(12) if password is None else password
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
            raise InputError(f"A password has from {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.")
        self.store.accounts.put(Account(name, role), password, by)
        return password

    def remove_account(self, name: str, *, by: str = LOCAL) -> None:
        """It is logged out at once."""
        if not self.store.accounts.remove(name.strip().lower(), by):
            raise NotFoundError(f"There is no account {name!r:.100}.")
