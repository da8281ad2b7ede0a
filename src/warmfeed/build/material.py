"""One state of the store, read and understood."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from warmfeed.build.inputs import (
    catalog_rows,
    declared_interests,
    sight_of,
    tagging_of,
    text_encoder,
    understood_queries,
    unknown_rows,
    with_nodes,
)
from warmfeed.build.model import Model
from warmfeed.build.settling import Settling
from warmfeed.data.errors import WorkspaceError
from warmfeed.data.feedback import Events
from warmfeed.data.progress import Progress
from warmfeed.data.settings import Settings
from warmfeed.encoders.text import TextEncoder
from warmfeed.ranking.holdout import Evidence
from warmfeed.recall.catalog import COLUMNS, Catalog
from warmfeed.recall.crowd import Crowd
from warmfeed.recall.log import Log, Reading, number_users
from warmfeed.signals import comments, timeliness
from warmfeed.signals.shelf import Saved, Shelf
from warmfeed.signals.sight import Sight
from warmfeed.signals.understand import Signals
from warmfeed.store.database import Marks, Store
from warmfeed.store.history import in_time_order
from warmfeed.store.shards import Spool
from warmfeed.store.window import is_sampled
from warmfeed.tagging.pipeline import Tagging
from warmfeed.tagging.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_DESCRIBING = ("title", "description", "category", "author", "vector", "cover", "video")
SEARCHES_PER_USER, MOST_COMMENTS = 50, 500_000
GONE_PER_LIVE, LEAST_GONE = 3, 50_000


@dataclass(frozen=True)
class Material:
    """One state of the store, ready to be learned from."""

    evidence: Evidence
    reading: Reading
    marks: Marks
    has_items: bool
    new: int = 0  # events at the end of the log that came after an earlier model's training


def readers_of(
    model: Model,
    vocabulary: Vocabulary,
    settings: Settings,
    folder: Path,
    store: Store,
    encoder: TextEncoder | None = None,
    sight: Sight | None = None,
) -> tuple[TextEncoder | None, Tagging]:
    """What reads further items as a model's own were read. Its `encoder` and `sight` may be loaded already."""
    encoder = encoder or text_encoder(model.text_model, folder, settings.threads, model.text_revision)
    sight = sight or sight_of(model.seen_by, settings, folder, store)
    signals = Signals(Shelf(folder, settings, model.spaces))
    tagging = tagging_of(model.tagger, vocabulary, settings, folder, sight, signals)
    if encoder and model.tagger.encoder in (None, (model.text_model, model.text_revision)):
        tagging = replace(tagging, encoder=encoder)  # one copy of the model serves both
    return encoder, tagging


def read_comments(store: Store, upto: int, signals: Signals, encoder: TextEncoder | None) -> pl.DataFrame:
    said = store.comments(max(upto - signals.shelf.settings.build.window_events, 0), upto, MOST_COMMENTS)
    return comments.with_spam(comments.judged(said.filter(store.origins.kept()), signals, encoder, keep=True))


def read_store(
    store: Store,
    settings: Settings,
    tagging: Tagging,
    encoder: TextEncoder | None,
    served: pl.DataFrame | None = None,
    before: Model | None = None,
) -> Material:
    """A build from nothing gives the rows that are `served`, if only none, and then learns clusters and fading.

    Going on from a model `before`, only the items that have changed since are read, and all keep their numbers.
    """
    marks, shelf = store.marks(), tagging.signals.shelf
    liking = [name for name, weight in settings.events.weights.items() if weight > 0]
    said = read_comments(store, marks.events, tagging.signals, encoder)
    spool = _spool(store, settings, shelf.workspace, comments.is_spam(said))
    events, share = store.windows.read(marks.events, settings.build.window_events, liking, spool)
    met = events = events.filter(~comments.is_spam(said))
    if spool:
        shards, latest = spool.written()
        met = in_time_order(pl.concat([latest, events.select(latest.columns)]))
    elif not before:
        log.info("Read %s events", f"{events.height:,}")
    named = met["item_id"].drop_nulls().unique(maintain_order=True)
    if before:
        has_items, catalog = before.has_items, updated_catalog(store, before, marks, named, tagging, encoder)
        rows, terms = catalog.frame, catalog.terms
    else:
        (has_items, rows), terms = _all_rows(store, met, named, tagging, encoder, served), {}
    catalog = Catalog.of(
        rows.drop(comments.SUMS).join(comments.sums(said), on="item_id", how="left", maintain_order="left"), terms
    )
    arrays, (numbers, user_ids) = Events.of(events), number_users(events["user_id"])
    telling = Events.of(pl.concat([events, spool.outline])) if spool else arrays
    reading = replace(Reading.of(telling, catalog, settings.events), share=share)
    history, new = reading.log(arrays, numbers, catalog, settings.events), 0
    if before and before.lineage:
        # From where the new most outnumber the old, so that an old event with a date in the future hides none.
        start = np.append(0, np.where(arrays.seq > before.lineage.trained_on["events"], 1, -1).cumsum()).argmin()
        new = len(reading.log(Events.of(events[int(start) :]), numbers[start:], catalog, settings.events).item)
    if served is not None:
        catalog = _with_fading(catalog, history, reading.dated_from, shelf)
    declared = store.users().join(user_ids.to_frame().with_row_index("number"), on="user_id")
    encoder = encoder if catalog.space("embedding") is not None else None
    interests = declared_interests(declared, encoder)
    by_number = {number: interests[id_] for id_, number in declared["user_id", "number"].rows() if id_ in interests}
    understood = partial(understood_queries, encoder=encoder)
    searches = reading.searches(arrays, numbers, catalog, settings.events, understood, SEARCHES_PER_USER)
    block = settings.build.time_block_minutes * 60 if reading.timed else reading.step
    sampled = user_ids.to_frame().select(is_sampled(share)).to_series().to_numpy()
    evidence = Evidence(
        catalog, history, len(user_ids), by_number, has_items, searches, block, reading.dated_from, sampled
    )
    if spool:
        evidence = replace(evidence, crowd=Crowd(spool, shards, reading, settings.events, bool(settings.shared_cache)))
    return Material(evidence, reading, marks, has_items, new)


def _spool(store: Store, settings: Settings, workspace: Path | None, without: pl.Expr) -> Spool | None:
    """None for a window of one shard."""
    length, most = store.windows.length(settings.build.window_events), settings.build.shard_events
    if length <= most or workspace is None:
        return None
    log.info("The window of %s events is read in %s shards", f"{length:,}", shards := -(-length // most))
    return Spool(settings.shard_place(workspace), shards, most, without)


def updated_catalog(
    store: Store, model: Model, marks: Marks, named: pl.Series, tagging: Tagging, encoder: TextEncoder | None
) -> Catalog:
    """A model's, with the items that have changed since, and bare rows for those of the `named` that it lacks."""
    catalog = model.pipeline.sources.catalog
    unknown = named.filter(catalog.find(named) < 0).unique(maintain_order=True)
    if (marks.items, marks.graph) == (model.marks.items, model.marks.graph) and unknown.is_empty():
        return catalog
    items, triples = store.items(model.marks.items), store.triples()
    unknown, ids = unknown.filter(~unknown.is_in(items["item_id"].implode())), items["item_id"].to_list()
    rows = catalog_rows(items, triples, store.reviews.decisions(ids), tagging, encoder, joining=catalog)
    settling = Settling(tagging.signals.shelf, encoder, tagging.sight, store.reviews.verdicts(ids), catalog.frame)
    rows = settling.with_stories(settling.of(rows))
    catalog = catalog.updated(pl.concat([rows, unknown_rows(unknown, triples, not model.has_items)], how="diagonal"))
    return catalog if marks.graph == model.marks.graph else catalog.updated(with_nodes(catalog.frame, triples))


def _all_rows(
    store: Store,
    events: pl.DataFrame,
    named: pl.Series,
    tagging: Tagging,
    encoder: TextEncoder | None,
    served: pl.DataFrame | None,
) -> tuple[bool, pl.DataFrame]:
    """Whether there is an items table, and the catalogue's rows."""
    items, triples = store.items(), store.triples()
    if items["deleted"].all() and named.is_empty():
        raise WorkspaceError("There is nothing to build from. Give --items, --events or both, or import them first.")
    log.info("Read %s items", f"{items.height - items['deleted'].sum():,}")
    has_items = _is_a_table(items, len(named))
    unknown = unknown_rows(named.filter(~named.is_in(items["item_id"].implode())), triples, listed=not has_items)
    items = _worth_keeping(items, events) if has_items else items  # or a later event would list a hidden item again
    rows = catalog_rows(items, triples, store.reviews.decisions(), tagging, encoder, Progress("Encoding texts"))
    earlier = COLUMNS.to_frame() if served is None else served.join(rows, on="item_id", how="semi")
    settling = Settling(
        tagging.signals.shelf, encoder, tagging.sight, store.reviews.verdicts(), earlier, served is not None
    )
    if has_items and unknown.height:
        log.warning(
            "%s of the %s items that events name are not in the items table, such as %r. They will not be served.",
            *(f"{unknown.height:,}", f"{len(named):,}", unknown["item_id"][0]),
        )
    return has_items, pl.concat([settling.with_stories(settling.of(rows)), unknown], how="diagonal")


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
