"""The items as editors see them: hidden and blocked ones too, with all that was understood."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from warmfeed.data.errors import item_not_found
from warmfeed.data.readers import read_table
from warmfeed.numerics.rows import Gate, Rows
from warmfeed.recall.eligibility import Filters, eligible
from warmfeed.signals.keys import key
from warmfeed.store.database import Store
from warmfeed.workspace import analysis, reviewing, searching
from warmfeed.workspace.lists import Lister

LIVE = "live"
_CARD = ("title", "language", "author", "category", "quality")


def state(lister: Lister, item_id: str) -> tuple[str, str]:
    """One word for whether it may be served, and the cause."""
    return _state(lister, item_id, lister.store.item(item_id))


def _state(lister: Lister, item_id: str, stored: dict[str, Any] | None) -> tuple[str, str]:
    item, (listed, published, expires) = lister.catalog.numbers.get(item_id, -1), lister.availability
    if stored is None and not (item >= 0 and listed[item]):
        raise item_not_found(item_id)
    if stored and stored["hidden"]:
        return "hidden", "it is hidden"
    if (stored and stored["expires_at"] and stored["expires_at"].timestamp() <= lister.now) or (
        item >= 0 and expires[item] <= lister.now
    ):
        return "expired", "it has expired"
    if item < 0 or not listed[item]:
        return "waiting", "it was stored a moment ago, and is not yet read"
    if published[item] > lister.now:
        return "scheduled", "it is not yet published"
    if lister.pipeline.rules.blocked[item]:
        causes = (
            lister.catalog.frame["causes"][item]
            if lister.catalog.frame["blocked"][item]
            else ["a rule in the settings"]
        )
        return "blocked", f"it is blocked by {causes[0]}"
    return (LIVE, "it may be served") if lister.available[item] else ("aged", "it is past its lifetime or maximum age")


def cards(lister: Lister, item_ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    """What a list shows of each item that exists, by id."""
    catalog, activity = lister.catalog, lister.pipeline.sources.activity
    stored = {row["item_id"]: row for row in lister.store.items_by_id(item_ids).drop("vector").to_dicts()}
    items = catalog.find(item_ids)
    known = catalog.frame.select("item_id", "listed", *_CARD)[items[items >= 0]]
    read = {row["item_id"]: row for row in known.with_columns(seen=activity.offered[items[items >= 0]]).to_dicts()}
    found = {}
    for item_id in item_ids:
        own, understood = stored.get(item_id, {}), read.get(item_id, {})
        if own or (understood.get("listed") and lister.availability.listed[catalog.numbers[item_id]]):
            found[item_id] = {name: own.get(name) or understood.get(name) for name in _CARD} | {
                "item_id": item_id,
                "seen": round(understood.get("seen", 0)),
                "state": _state(lister, item_id, own or None)[0],
                "pictured": bool(own.get("cover") or own.get("video")),
            }
    return found


def browse(lister: Lister, query: str, filters: Filters, blocked: bool, start: int, n: int) -> list[str]:
    """The matches of a query or an id, or else the newest. Hidden items are listed by the store instead."""
    sources, among = lister.pipeline.sources, lister.availability.listed
    gate: Gate = eligible(sources, among & lister.pipeline.rules.blocked if blocked else among, filters, Rows.empty(1))
    if query.strip():
        items = searching.within(lister, query, gate, start + n, copies=True).results.items.columns
        item, is_open = lister.catalog.numbers.get(query.strip(), -1), not blocked and filters == Filters()
        named = list(cards(lister, [query.strip()])) if is_open or (item >= 0 and gate.allowed[item]) else []
        return list(dict.fromkeys([*named, *lister.catalog.ids[items]]))[start : start + n]
    items = np.flatnonzero(gate.allowed)[::-1]
    newest = np.argsort(-np.nan_to_num(lister.catalog.published[items], nan=-np.inf), kind="stable")
    return lister.catalog.ids[items[newest[start : start + n]]].tolist()


def inspect(lister: Lister, item_id: str) -> dict[str, Any]:
    """The item as it is stored, its state, its tags with their scores, and its signals."""
    stored, item = lister.store.item(item_id), lister.catalog.numbers.get(item_id, -1)
    word, cause = _state(lister, item_id, stored)
    rows = lister.catalog.frame[max(item, 0) : item + 1]
    signals = next(analysis.stored(rows).drop("item_id").iter_rows(named=True), {})
    activity, decisions = (
        lister.pipeline.sources.activity,
        reviewing.decided(lister.store, lister.view.lexicon.vocabulary, item_id),
    )
    counts = {"liked": activity.fans, "shown": activity.shown, "put_off": activity.put_off}
    predicted = rows["predicted"].explode(empty_as_null=False).drop_nulls().to_list()
    return {
        "item_id": item_id,
        "state": word,
        "cause": cause,
        "stored": {name: value for name, value in (stored or {}).items() if name not in ("item_id", "vector")},
        "tags": _tags(lister, (stored or {}).get("tags") or [], predicted, decisions),
        "verdicts": decisions.filter(reviewing.is_fault())["tag", "decision"].to_dicts(),
        "signals": signals,
        "users": {name: round(float(count[item])) if item >= 0 else 0 for name, count in counts.items()},
    }


def _tags(
    lister: Lister, given: list[str], predicted: list[dict[str, Any]], decisions: pl.DataFrame
) -> list[dict[str, Any]]:
    """With the decisions as they are now, which the catalogue may not have taken up yet."""
    name_of = lister.view.lexicon.vocabulary.name_of
    found: dict[str, dict[str, Any]] = {}
    said = [(tag, 1.0, "given") for tag in given]
    said += [(one["tag"], round(one["chance"], 3), one["source"]) for one in predicted if one["source"] != "review"]
    for tag, score, source in said:
        found.setdefault(key(name_of(tag)), {"tag": name_of(tag), "score": score, "source": source, "decision": None})
    for tag, decision in decisions.filter(~reviewing.is_fault())["tag", "decision"].rows():
        row = found.setdefault(key(tag), {"tag": tag, "source": "review"}) | {"decision": decision}
        stays = decision == "accept" or (decision == "reject" and row["source"] == "given")
        found[key(tag)] = row | {"score": float(stays)}
    return sorted(found.values(), key=lambda row: -row["score"])


def hide(store: Store, lister: Callable[[], Lister], item_id: str, hidden: bool, by: str) -> None:
    """A stored item needs no snapshot. One that events define is known only to the `lister`."""
    if not store.item(item_id):
        state(lister(), item_id)
    store.hide(read_table("items", [{"item_id": item_id, "hidden": hidden}]), by)
