"""A build: read the store, understand the items, and train all that the data allows."""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from warmfeed.build.inputs import catalog_rows, declared_interests, unknown_rows
from warmfeed.build.model import Model
from warmfeed.data.errors import WorkspaceError
from warmfeed.data.feedback import Events
from warmfeed.data.settings import Effort, Settings
from warmfeed.encoders.text import TextEncoder
from warmfeed.feed.pipeline import Pipeline
from warmfeed.numerics.threads import cores
from warmfeed.ranking.holdout import Evidence
from warmfeed.ranking.training import train
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.log import Reading, number_users
from warmfeed.signals.understand import item_texts
from warmfeed.store.database import Marks, Store

log = logging.getLogger(__name__)

OLDER_LIKES = 5  # of each user, from before the window
GONE_PER_LIVE, LEAST_GONE = 3, 50_000
PROGRESS_SECONDS = 5.0


@dataclass(frozen=True)
class Material:
    """One state of the store, ready to be learned from."""

    evidence: Evidence
    reading: Reading
    marks: Marks
    has_items: bool
    texts: pl.Series  # all that the encoder was asked for


def read_store(store: Store, settings: Settings, encoder: TextEncoder | None) -> Material:
    marks = store.marks()
    items, triples = store.items(), store.triples()
    liking = [name for name, weight in settings.events.weights.items() if weight > 0]
    events = store.window(marks.events, settings.build.window_events, liking, OLDER_LIKES)
    named = events["item_id"].drop_nulls().unique(maintain_order=True)
    if items["deleted"].all() and named.is_empty():
        raise WorkspaceError("There is nothing to build from. Give --items, --events or both, or import them first.")
    log.info("Read %s items and %s events", f"{items.height - items['deleted'].sum():,}", f"{events.height:,}")

    has_items, arrays = _is_a_table(items, len(named)), Events.of(events)
    unknown = unknown_rows(named.filter(~named.is_in(items["item_id"].implode())), triples, listed=not has_items)
    items = _worth_keeping(items, events) if has_items else items  # or a later event would list a hidden item again
    catalog = Catalog.of(pl.concat([catalog_rows(items, triples, encoder, _Progress()), unknown], how="diagonal"))
    if has_items and unknown.height:
        log.warning(
            "%s of the %s items that events name are not in the items table, such as %r. They will not be served.",
            *(f"{unknown.height:,}", f"{len(named):,}", unknown["item_id"][0]),
        )

    reading = Reading.of(arrays, catalog, settings.events)
    numbers, user_ids = number_users(events["user_id"])
    history = reading.log(arrays, numbers, catalog, settings.events)
    declared = store.users().join(user_ids.to_frame().with_row_index("number"), on="user_id")
    interests = declared_interests(declared, encoder if catalog.space("embedding") is not None else None)
    by_number = {number: interests[id_] for id_, number in declared["user_id", "number"].rows() if id_ in interests}
    texts = pl.concat(
        [item_texts(items).drop_nulls(), pl.Series([n for i in interests.values() for n in i.names], dtype=pl.String)]
    )
    return Material(Evidence(catalog, history, len(user_ids), by_number, has_items), reading, marks, has_items, texts)


def build(store: Store, settings: Settings, effort: Effort, encoder: TextEncoder | None) -> Model:
    started = time.monotonic()
    material = read_store(store, settings, encoder)
    evidence = material.evidence
    sources = evidence.sources()
    log.info("Learned the channels: %s", ", ".join(sources.channels))
    trained = train(evidence, list(sources.channels), effort, cores(settings.threads))
    revision = None
    if encoder is not None and evidence.catalog.space("embedding") is not None:
        revision = encoder.revision
        encoder.prune(material.texts)
    report = {
        "built_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "effort": effort,
        "seconds": round(time.monotonic() - started, 1),
        "items": int(np.count_nonzero(evidence.catalog.listed)),
        "events": len(evidence.log.item),
        "users": evidence.users,
        "ranker": "fusion" if trained.blender.relevance is None else "blender",
        "holdout": trained.holdout,
        "channels": trained.channels,
    }
    text_model = "" if revision is None else settings.text_model
    pipeline = Pipeline(sources, trained.blender)
    return Model(pipeline, material.reading, material.marks, material.has_items, text_model, revision, report)


def _is_a_table(items: pl.DataFrame, named: int) -> bool:
    """A few bare ids are what is left of hiding and showing items that the events define."""
    described = any(items[name].count() for name in ("title", "description", "category", "author", "vector"))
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


class _Progress:
    def __init__(self) -> None:
        self.due = 0.0

    def __call__(self, done: int, total: int) -> None:
        if done < total and time.monotonic() >= self.due:
            log.info("Encoding texts: %s of %s", f"{done:,}", f"{total:,}")
            self.due = time.monotonic() + PROGRESS_SECONDS
