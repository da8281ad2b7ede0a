"""One state of the store, read and understood."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import numpy as np
import polars as pl

from warmfeed.build.inputs import (
    catalog_rows,
    declared_interests,
    understood_queries,
    unknown_rows,
)
from warmfeed.build.settling import Settling
from warmfeed.data.errors import WorkspaceError
from warmfeed.data.feedback import Events
from warmfeed.data.progress import Progress
from warmfeed.data.settings import Settings
from warmfeed.encoders.text import TextEncoder
from warmfeed.ranking.holdout import Evidence
from warmfeed.recall.catalog import COLUMNS, Catalog
from warmfeed.recall.log import Log, Reading, number_users
from warmfeed.signals import comments, timeliness
from warmfeed.signals.shelf import Saved, Shelf
from warmfeed.signals.understand import Signals
from warmfeed.store.database import Marks, Store
from warmfeed.tagging.pipeline import Tagging

log = logging.getLogger(__name__)

_DESCRIBING = ("title", "description", "category", "author", "vector", "cover", "video")
OLDER_LIKES = 5  # of each user, from before the window
SEARCHES_PER_USER, MOST_COMMENTS = 50, 500_000
GONE_PER_LIVE, LEAST_GONE = 3, 50_000


@dataclass(frozen=True)
class Material:
    """One state of the store, ready to be learned from."""

    evidence: Evidence
    reading: Reading
    marks: Marks
    has_items: bool


def read_comments(store: Store, upto: int, signals: Signals, encoder: TextEncoder | None) -> pl.DataFrame:
    said = store.comments(max(upto - signals.shelf.settings.build.window_events, 0), upto, MOST_COMMENTS)
    return comments.with_spam(comments.judged(said, signals, encoder, keep=True))


def read_store(
    store: Store, settings: Settings, tagging: Tagging, encoder: TextEncoder | None, served: pl.DataFrame | None = None
) -> Material:
    """A build gives the rows that are `served`, if only none. Then clusters and fading are learned, and kept."""
    marks, shelf = store.marks(), tagging.signals.shelf
    items, triples = store.items(), store.triples()
    liking = [name for name, weight in settings.events.weights.items() if weight > 0]
    events = store.window(marks.events, settings.build.window_events, liking, OLDER_LIKES)
    said = read_comments(store, marks.events, tagging.signals, encoder)
    events = comments.without_spam(events, said)
    named = events["item_id"].drop_nulls().unique(maintain_order=True)
    if items["deleted"].all() and named.is_empty():
        raise WorkspaceError("There is nothing to build from. Give --items, --events or both, or import them first.")
    log.info("Read %s items and %s events", f"{items.height - items['deleted'].sum():,}", f"{events.height:,}")

    has_items, arrays = _is_a_table(items, len(named)), Events.of(events)
    unknown = unknown_rows(named.filter(~named.is_in(items["item_id"].implode())), triples, listed=not has_items)
    items = _worth_keeping(items, events) if has_items else items  # or a later event would list a hidden item again
    rows = catalog_rows(items, triples, store.reviews.decisions(), tagging, encoder, Progress("Encoding texts"))
    earlier = COLUMNS.to_frame() if served is None else served.join(rows, on="item_id", how="semi")
    settling = Settling(shelf, encoder, tagging.sight, store.reviews.verdicts(), earlier, served is not None)
    rows = pl.concat([settling.with_stories(settling.of(rows)), unknown], how="diagonal").drop(comments.SUMS)
    catalog = Catalog.of(rows.join(comments.sums(said), on="item_id", how="left", maintain_order="left"))
    if has_items and unknown.height:
        log.warning(
            "%s of the %s items that events name are not in the items table, such as %r. They will not be served.",
            *(f"{unknown.height:,}", f"{len(named):,}", unknown["item_id"][0]),
        )

    reading = Reading.of(arrays, catalog, settings.events)
    numbers, user_ids = number_users(events["user_id"])
    history = reading.log(arrays, numbers, catalog, settings.events)
    if served is not None:
        catalog = _with_fading(catalog, history, reading.dated_from, shelf)
    declared = store.users().join(user_ids.to_frame().with_row_index("number"), on="user_id")
    encoder = encoder if catalog.space("embedding") is not None else None
    interests = declared_interests(declared, encoder)
    by_number = {number: interests[id_] for id_, number in declared["user_id", "number"].rows() if id_ in interests}
    understood = partial(understood_queries, encoder=encoder)
    searches = reading.searches(arrays, numbers, catalog, settings.events, understood, SEARCHES_PER_USER)
    block = settings.build.time_block_minutes * 60 if reading.timed else reading.step
    evidence = Evidence(catalog, history, len(user_ids), by_number, has_items, searches, block, reading.dated_from)
    return Material(evidence, reading, marks, has_items)


def _with_fading(catalog: Catalog, events: Log, dated_from: float, shelf: Shelf) -> Catalog:
    np.fmin.at(debuts := np.full(catalog.size, np.nan), events.item, events.time)
    born = catalog.births(debuts, dated_from)
    # The event that dates an item is on time by definition.
    liked = events.pick((events.weight > 0) & (events.time >= dated_from) & (events.time > born[events.item]))
    groups, before = timeliness.fading(catalog.frame, born, liked.item, liked.time), shelf.model(timeliness.NAME)
    if groups != (before.manifest["groups"] if before else {}):
        shelf.keep(timeliness.NAME, Saved({"groups": groups}, {}))
    return Catalog(timeliness.with_lifetimes(catalog.frame, groups), catalog.terms)


def _is_a_table(items: pl.DataFrame, named: int) -> bool:
    """A few bare ids are what is left of hiding and showing items that the events define."""
    described = any(items[name].count() for name in _DESCRIBING)
    return described or items["tags"].list.len().sum() > 0 or (~items["hidden"]).sum() > named / 2


def _worth_keeping(items: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """An item that is hidden or has expired is of use only as part of a history, and only so many are kept."""
    times = pl.concat([events["timestamp"], items["published_at"]])
    newest = times.filter(times <= datetime.now(UTC)).max()
    gone = items["hidden"] | (items["expires_at"] <= newest).fill_null(False) if newest else items["hidden"]
    met = events["item_id"].reverse().unique(maintain_order=True)
    remembered = met.filter(met.is_in(items["item_id"].filter(gone).implode()))
    remembered = remembered.head(max(GONE_PER_LIVE * int((~gone).sum()), LEAST_GONE))
    return items.filter(~gone | items["item_id"].is_in(remembered.implode()))
