"""Learning a tagger from the items that people have tagged, and from their decisions in review."""

from __future__ import annotations

import hashlib
import logging
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import polars as pl

from warmfeed.data.progress import Progress
from warmfeed.data.settings import Effort, Settings
from warmfeed.encoders.text import TextEncoder
from warmfeed.metrics.measures import tag_measures
from warmfeed.numerics.packing import flattened, packed_text
from warmfeed.numerics.rows import Array
from warmfeed.signals.understand import embedded
from warmfeed.tagging.batch import Examples, tagged_text
from warmfeed.tagging.holdout import Holdout, hold_out, learn
from warmfeed.tagging.model import UNTRAINED, TagModel, quick_ones, ranker_group
from warmfeed.tagging.ranker import by_known_authors, fit_ranker
from warmfeed.tagging.source import WEIGHTS, Learned, Training
from warmfeed.tagging.sources import SOURCES
from warmfeed.tagging.vocabulary import Vocabulary

log = logging.getLogger(__name__)

MOST_ITEMS, MOST_CHARACTERS = 200_000, 20_000_000  # the newest are taken
LEAST_FOR_RANKER, LEAST_FOR_NETWORKS = 50, 500  # tagged items
# The share of changed items from which a ranker and networks are trained again, and from which a build of less effort
# replaces them.
STALE, OBSOLETE = 0.1, 0.5
DOUBT_PRIOR = 3.0
_EFFORTS = get_args(Effort)


@dataclass(frozen=True)
class Lessons:
    """What people have said. The tagger's own output is never part of it."""

    items: pl.DataFrame  # those with text and tags; `partial` where the tags are only what a reviewer accepted
    doubts: pl.DataFrame  # tags, shares

    @classmethod
    def of(cls, items: pl.DataFrame, decisions: pl.DataFrame, vocabulary: Vocabulary) -> Lessons:
        decisions = vocabulary.resolved(decisions).unique(["item_id", "code"], keep="last", maintain_order=True)
        items = items.filter(tagged_text().str.contains(r"\w"))
        given = vocabulary.resolved(
            items.select("item_id", tag="tags").explode("tag", empty_as_null=False).drop_nulls()
        )
        labels = pl.concat([given, decisions.filter("accepted").select(given.columns)])
        labels = labels.group_by("item_id").agg(tags=vocabulary.named(vocabulary.first_names))
        items = items.select("item_id", "title", "description", "language", "author", "category")
        items = items.join(labels, on="item_id", maintain_order="left").tail(MOST_ITEMS)
        items = items.filter(tagged_text().str.len_chars().cast(pl.Int64).cum_sum(reverse=True) <= MOST_CHARACTERS)
        shares = (pl.col("accepted").sum() + DOUBT_PRIOR) / (pl.len() + DOUBT_PRIOR)
        doubts = decisions.group_by(tags="code").agg(shares=shares.cast(pl.Float32)).filter(pl.col("shares") < 1)
        return cls(
            items.with_columns(partial=~pl.col("item_id").is_in(given["item_id"].implode())), doubts.sort("tags")
        )

    def prints(self) -> Array:
        """A hash of all that is learned from each item."""
        rows = self.items.drop("item_id").write_ndjson().encode().splitlines()
        return np.frombuffer(b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows), np.uint64)

    def examples(self, encoder: TextEncoder | None) -> Examples:
        return Examples.of(embedded(self.items, encoder, Progress("Encoding texts")))

    def sources(self, effort: Effort, encoder: TextEncoder | None) -> list[str]:
        if self.items.is_empty():
            return list(UNTRAINED)
        neural = effort != "quick" and self.complete.sum() >= LEAST_FOR_NETWORKS
        encoded = effort != "quick" and encoder is not None
        return [name for name, kind in SOURCES.items() if (neural or not kind.neural) and (encoded or not kind.encoded)]

    @property
    def complete(self) -> Array:
        return ~self.items["partial"].to_numpy()


def train(
    lessons: Lessons,
    training: Training,
    encoder: TextEncoder | None,
    settings: Settings,
    before: TagModel | None = None,
) -> TagModel:
    """With a tagger from `before` that still fits, only what counts and looks up is learned again."""
    started, prints = time.monotonic(), lessons.prints()
    groups: dict[str, Learned] = {"doubts": {column.name: column.to_numpy() for column in lessons.doubts}}
    names = lessons.sources(training.effort, encoder)
    if lessons.items.is_empty():
        return TagModel({"sources": names}, flattened(groups))
    if before is not None and _still_fits(before, prints, training.effort, encoder):
        kept = {key: before.arrays[key] for key in before.arrays if not key.startswith("doubts/")}
        if np.array_equal(prints, kept["prints/latest"]):
            return TagModel(before.manifest, kept | flattened(groups))
        manifest, names = dict(before.manifest), [name for name in before.sources if not SOURCES[name].neural]
        encoder = encoder if before.encoder else None
        examples = lessons.examples(encoder)
        groups |= learn(names, examples, replace(training, encode=encoder.encode if encoder else None))
        log.info("Added the newest tags to the tagger, and kept its ranker")
    else:
        encoder = encoder if any(SOURCES[name].encoded for name in names) else None
        kept, examples = {"prints/trained": prints}, lessons.examples(encoder)
        manifest = {"sources": names, "effort": training.effort}
        manifest |= {"text_model": settings.text_model, "text_revision": encoder.revision} if encoder else {}
        run = hashlib.sha256(prints.tobytes() + repr(manifest).encode()).hexdigest()[:16]
        training = replace(
            training, encode=encoder.encode if encoder else None, checkpoints=_run_folder(training, names, run)
        )
        holdout = _train_anew(examples, lessons.complete, names, training, settings.tags.precision, groups)
        manifest["report"] = {"effort": training.effort, "seconds": round(time.monotonic() - started, 1), **holdout}
    manifest["report"] = {**manifest["report"], "items": examples.size, "tags": len(examples.tags)}
    groups |= {"known": {"tags": examples.tags, "names": packed_text(examples.names.tolist())}}
    return TagModel(manifest, kept | flattened(groups) | {"prints/latest": prints})


def _still_fits(before: TagModel, prints: Array, effort: Effort, encoder: TextEncoder | None) -> bool:
    if not before.is_trained or not before.can_read(encoder):
        return False
    lead = _EFFORTS.index(before.manifest["effort"]) - _EFFORTS.index(effort)
    trained = before.arrays["prints/trained"]
    changed = max(np.isin(prints, trained, invert=True).mean(), np.isin(trained, prints, invert=True).mean())
    return lead >= 0 and bool(changed < (OBSOLETE if lead else STALE))


def _run_folder(training: Training, names: list[str], run: str) -> Path | None:
    """Checkpoints are of use only to a build of the same items, so those of any other go."""
    if training.checkpoints is None or names == quick_ones(names):
        return None
    for folder in training.checkpoints.glob("*"):
        if folder.name != run:
            shutil.rmtree(folder)
    return training.checkpoints / run


def _train_anew(
    examples: Examples,
    complete: Array,
    names: list[str],
    training: Training,
    precision: float,
    groups: dict[str, Learned],
) -> dict[str, Any]:
    """Fills `groups`, and gives the figures on the holdout."""
    figures: dict[str, Any] = {"ranker": "fusion"}
    if complete.sum() >= LEAST_FOR_RANKER:
        holdout = hold_out(examples, complete, names, training)
        training = replace(
            training, start={name: held for name, held in holdout.learned.items() if SOURCES[name].neural}
        )
        for used in dict.fromkeys((tuple(quick_ones(names)), tuple(names))):
            log.info("Training the tag ranker over %s sources", len(used))
            figures = _add_ranker(holdout, list(used), training.threads, precision, groups) or figures
        del holdout
        log.info("Learning tags from all %s items", f"{examples.size:,}")
    for name, learned in learn(names, examples, training).items():
        groups[name] = {key: array for key, array in learned.items() if not key.startswith(WEIGHTS)}
    return figures


def _add_ranker(
    holdout: Holdout, names: list[str], threads: int, precision: float, groups: dict[str, Learned]
) -> dict[str, Any] | None:
    candidates, kept = holdout.candidates.only(names)
    hits, tags = holdout.hits[kept], holdout.examples.labels.sizes
    if (fitted := fit_ranker(candidates, hits, holdout.halves, threads)) is None:
        return None
    ranker, chances = fitted
    groups[ranker_group(names == quick_ones(names))] = {
        **ranker.forest._asdict(),
        "lines": ranker.lines,
        "bars": ranker.bars,
    }
    measures = tag_measures(candidates.items, chances, hits, tags)
    accepted = hits[chances >= ranker.bar(precision)[by_known_authors(candidates)]]
    figures = {name: float(measures[name].mean()) for name in ("f1@5", "p@1")}
    figures |= {"accepted_precision": float(accepted.mean()) if len(accepted) else None}  # type: ignore[dict-item]
    figures |= {"accepted_recall": float(accepted.sum() / tags.sum())}
    return {"ranker": "trees", "holdout": {"items": len(tags), **figures}}
