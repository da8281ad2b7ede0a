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

from warmfeed.data.choices import Effort
from warmfeed.data.progress import Progress
from warmfeed.data.settings import Settings
from warmfeed.encoders.image import ImageEncoder
from warmfeed.encoders.text import TextEncoder
from warmfeed.metrics.measures import tag_measures
from warmfeed.numerics.packing import flattened, packed_text
from warmfeed.numerics.rows import Array
from warmfeed.signals.passages import Passages, item_texts
from warmfeed.signals.sight import PICTURED, Sight, has_picture
from warmfeed.signals.understand import with_vectors
from warmfeed.tagging.batch import Examples, taggable, tagged_text
from warmfeed.tagging.edits import without_removed
from warmfeed.tagging.holdout import Holdout, hold_out, learn
from warmfeed.tagging.model import UNTRAINED, TagModel, quick_ones, ranker_group
from warmfeed.tagging.ranker import by_known_authors, fit_ranker
from warmfeed.tagging.source import WEIGHTS, Learned, Source, Training
from warmfeed.tagging.sources import SOURCES
from warmfeed.tagging.vocabulary import Vocabulary

log = logging.getLogger(__name__)

MOST_ITEMS, MOST_CHARACTERS = 200_000, 20_000_000  # the newest are taken
MOST_PICTURED = 60_000
LEAST_FOR_RANKER, LEAST_FOR_NETWORKS = 50, 500  # tagged items
# The share of changed items from which a ranker and networks are trained again, and from which a build of less effort
# replaces them.
STALE, OBSOLETE = 0.1, 0.5
DOUBT_PRIOR = 1.0
UNQUEUED = 0.8  # the score that a tag is taken to have had, if someone rejected it unasked
_EFFORTS = get_args(Effort)


@dataclass(frozen=True)
class Lessons:
    """What people have said. The tagger's own output is never part of it."""

    items: pl.DataFrame  # those with content and tags; `partial` where the tags are only what a reviewer accepted
    doubts: pl.DataFrame  # tags, shares
    seen_by: ImageEncoder | None = None  # if enough of the items have pictures

    @classmethod
    def of(
        cls, items: pl.DataFrame, decisions: pl.DataFrame, vocabulary: Vocabulary, sight: Sight | None = None
    ) -> Lessons:
        items = without_removed(items, decisions, vocabulary)
        decisions = vocabulary.resolved(decisions).unique(["item_id", "code"], keep="last", maintain_order=True)
        given = vocabulary.resolved(
            items.select("item_id", tag="tags").explode("tag", empty_as_null=False).drop_nulls()
        )
        labels = pl.concat([given, decisions.filter("accepted").select(given.columns)])
        labels = labels.group_by("item_id").agg(tags=vocabulary.named(vocabulary.first_names))
        items = items.drop("tags").join(labels, on="item_id", maintain_order="left").tail(MOST_ITEMS)
        if sight:
            newest = pl.int_range(pl.len(), 0, -1) <= MOST_PICTURED
            items = sight.of(items.with_columns(pl.when(newest).then(pl.col("cover", "video"))))
        items = taggable(items)
        items = items.filter(tagged_text().str.len_chars().cast(pl.Int64).cum_sum(reverse=True) <= MOST_CHARACTERS)
        seen = bool(has_picture(items).sum() >= min(LEAST_FOR_RANKER, max(items.height / 2, 1)))
        items = items.select(
            "item_id", "title", "description", "language", "author", "category", "tags", *PICTURED * seen
        )
        items = items if seen else taggable(items)
        partial = ~pl.col("item_id").is_in(given["item_id"].implode())
        doubts = _doubts(decisions.filter(~pl.col("removes")).join(given, on=["item_id", "code"], how="anti"))
        return cls(items.with_columns(partial=partial), doubts, sight.reader.encoder if sight and seen else None)

    def prints(self) -> Array:
        """A hash of all that is learned from each item."""
        sums = (
            pl.Series(name, self.items[name].to_numpy().view(np.uint16).reshape(self.items.height, -1).sum(axis=1))
            for name in (PICTURED if self.seen_by else ())
        )
        rows = self.items.drop("item_id").with_columns(sums).write_ndjson().encode().splitlines()
        return np.frombuffer(b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows), np.uint64)

    def examples(self, encoder: TextEncoder | None) -> Examples:
        return Examples.of(with_vectors(self.items, Passages(self.items, encoder, Progress("Encoding texts"))))

    def sources(self, effort: Effort, encoder: TextEncoder | None) -> list[str]:
        if self.items.is_empty():
            return list(UNTRAINED)
        neural = effort != "quick" and self.complete.sum() >= LEAST_FOR_NETWORKS
        encoded = effort != "quick" and encoder is not None and item_texts(self.items).count() > 0
        seen, worded = has_picture(self.items).sum(), bool(self.seen_by and self.seen_by.reads_names)

        def possible(kind: type[Source]) -> bool:
            has_pictures = seen >= (LEAST_FOR_NETWORKS / 2 if kind.neural else 1)
            needs = (
                (kind.neural, neural),
                (kind.encoded, encoded),
                (kind.pictured, has_pictures),
                (kind.worded, worded),
            )
            return all(met for needed, met in needs if needed)

        return [name for name, kind in SOURCES.items() if possible(kind)]

    @property
    def complete(self) -> Array:
        return ~self.items["partial"].to_numpy()


def _doubts(decisions: pl.DataFrame) -> pl.DataFrame:
    """The tags that were accepted less often than their scores promised, by more than chance would explain."""
    promised = pl.col("score").fill_null(pl.when("accepted").then(1.0).otherwise(UNQUEUED)).sum()
    shares = (pl.col("accepted").sum() + promised.sqrt() + DOUBT_PRIOR) / (promised + DOUBT_PRIOR)
    return decisions.group_by(tags="code").agg(shares=shares.cast(pl.Float32)).filter(pl.col("shares") < 1).sort("tags")


def train(
    lessons: Lessons, training: Training, encoder: TextEncoder | None, settings: Settings, before: TagModel
) -> TagModel:
    """If the tagger from `before` still fits, only the sources that count and look up are learned again."""
    doubts = {f"doubts/{column.name}": column.to_numpy() for column in lessons.doubts}
    names, prints = lessons.sources(training.effort, encoder), lessons.prints()
    if lessons.items.is_empty():
        return TagModel({"sources": names}, doubts)
    same = before.can_read(encoder) and before.can_see(lessons.seen_by)
    same &= before.manifest.get("fusion", training.fusion) == training.fusion
    fits = before.is_trained and same and _still_fits(before, prints, names, training.effort)
    if fits and np.array_equal(prints, before.arrays["prints/latest"]):
        return TagModel(before.manifest, {**before.arrays, **doubts})

    started, names = time.monotonic(), before.sources if fits else names
    encoder = encoder if any(SOURCES[name].encoded for name in names) else None
    examples, training = lessons.examples(encoder), replace(training, encode=encoder.encode if encoder else None)
    if fits:
        log.info("Adding the newest tags to the tagger, and keeping its ranker")
        counted = learn([name for name in names if not SOURCES[name].neural], examples, training)
        manifest, arrays = dict(before.manifest), {**before.arrays, **flattened(counted)}
    else:
        manifest = {"sources": names, "effort": training.effort}
        manifest |= {"text_model": settings.text_model, "text_revision": encoder.revision} if encoder else {}
        if lessons.seen_by:
            captions = examples.batch.views[1]
            manifest |= {"image_model": settings.image_model, "image_revision": lessons.seen_by.revision}
            manifest |= {"image_dimensions": captions.shape[1], "captions": bool(captions.any())}
            manifest |= {"fusion": training.fusion}
        run = hashlib.sha256(prints.tobytes() + repr(manifest).encode()).hexdigest()[:16]
        training = replace(training, checkpoints=_run_folder(training, names, run))
        groups, figures = _train_anew(examples, lessons.complete, names, training, settings.tags.precision)
        arrays = flattened(groups) | {"prints/trained": prints}
        manifest["report"] = {"effort": training.effort, "seconds": round(time.monotonic() - started, 1), **figures}
    manifest["report"] = {**manifest["report"], "items": examples.size, "tags": len(examples.tags)}
    known = {"known/tags": examples.tags, "known/names": packed_text(examples.names.tolist())}
    return TagModel(manifest, arrays | doubts | known | {"prints/latest": prints})


def _still_fits(before: TagModel, prints: Array, names: list[str], effort: Effort) -> bool:
    lead = _EFFORTS.index(before.manifest["effort"]) - _EFFORTS.index(effort)
    trained = before.arrays["prints/trained"]
    changed = max(np.isin(prints, trained, invert=True).mean(), np.isin(trained, prints, invert=True).mean())
    return lead >= 0 and set(names) <= set(before.sources) and bool(changed < (OBSOLETE if lead else STALE))


def _run_folder(training: Training, names: list[str], run: str) -> Path | None:
    """Checkpoints are of use only to a build of the same items, so those of any other go."""
    if training.checkpoints is None or names == quick_ones(names):
        return None
    for folder in training.checkpoints.glob("*"):
        if folder.name != run:
            shutil.rmtree(folder)
    return training.checkpoints / run


def _train_anew(
    examples: Examples, complete: Array, names: list[str], training: Training, precision: float
) -> tuple[dict[str, Learned], dict[str, Any]]:
    """All that is learned, and the figures on the holdout."""
    groups: dict[str, Learned] = {}
    figures: dict[str, Any] = {"ranker": "fusion"}
    if complete.sum() >= LEAST_FOR_RANKER:
        holdout, quick = hold_out(examples, complete, names, training), quick_ones(names)
        for used in [quick] if names == quick else [quick, names]:
            log.info("Training the tag ranker over %s sources", len(used))
            if fitted := _ranker(holdout, used, training.threads, precision):
                groups[ranker_group(used == quick)], figures = fitted
        networks = {name: held for name, held in holdout.learned.items() if SOURCES[name].neural}
        training = replace(training, start=networks)
        del holdout
        log.info("Learning tags from all %s items", f"{examples.size:,}")
    for name, learned in learn(names, examples, training).items():
        groups[name] = {key: array for key, array in learned.items() if not key.startswith(WEIGHTS)}
    return groups, figures


def _ranker(
    holdout: Holdout, names: list[str], threads: int, precision: float
) -> tuple[Learned, dict[str, Any]] | None:
    candidates, kept = holdout.candidates.only(names)
    hits, tags = holdout.hits[kept], holdout.examples.labels.sizes
    if (fitted := fit_ranker(candidates, hits, holdout.halves, threads)) is None:
        return None
    ranker, chances = fitted[0](), fitted[1]
    measures, intact = tag_measures(candidates.items, chances, hits, tags), holdout.intact
    accepted = hits[(chances >= ranker.bar(precision)[by_known_authors(candidates)]) & intact[candidates.items]]
    figures = {
        "items": int(intact.sum()),
        **{name: float(measures[name][intact].mean()) for name in ("f1@5", "p@1")},
        "accepted_precision": float(accepted.mean()) if len(accepted) else None,
        "accepted_recall": float(accepted.sum() / tags[intact].sum()),
    }
    learned = {**ranker.forest._asdict(), "lines": ranker.lines, "bars": ranker.bars}
    return learned, {"ranker": "trees", "holdout": figures}
