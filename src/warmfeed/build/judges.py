"""Teaching the judges, from a user's labels and from reviewers' verdicts; and what reviewers should look at next."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from warmfeed.build.inputs import encoder_for
from warmfeed.data.errors import InputError
from warmfeed.data.schemas import READ_SCHEMAS
from warmfeed.data.table import Table
from warmfeed.encoders.text import TextEncoder
from warmfeed.numerics.rows import Array
from warmfeed.numerics.threads import cores
from warmfeed.recall.catalog import Catalog
from warmfeed.signals.categories.material import Material
from warmfeed.signals.categories.training import LEAST_CHECKED, Teacher
from warmfeed.signals.judges import LABELS, NO_YES, Judges, hints
from warmfeed.signals.passages import Passages
from warmfeed.signals.quality import covers, grading
from warmfeed.signals.quality.grading import standing
from warmfeed.signals.scripts import usual_scripts
from warmfeed.signals.shelf import Saved
from warmfeed.signals.sight import Sight, has_picture
from warmfeed.signals.understand import Signals
from warmfeed.store.database import Store
from warmfeed.store.reviews import QUALITY, QUEUED

LEAST = 5  # examples, of each of two labels
_KEPT = ("title", "description", "language", "cover", "label")
_WORDS = dict.fromkeys(("1", "1.0", "true", "y", "offensive", "poor"), "yes")
_WORDS |= dict.fromkeys(("0", "0.0", "false", "n", "ham", "ok", "good"), "no")
_MOODS = {"pos": "positive", "neg": "negative", "neu": "neutral"}


def labelled(name: str, table: Table) -> pl.DataFrame:
    """With each `label` in our words. A row with none is passed over."""
    labels, word = LABELS.get(name, NO_YES), pl.col("label").str.to_lowercase().str.replace_all(r"[\s_]+", " ")
    spellings = _MOODS if name == "sentiment" else {}
    if labels == NO_YES:
        word = word.str.replace(rf"^no[tn][ -]?({name}|offensive)$", "no")
        spellings = _WORDS | {name.replace("_", " "): "yes"}
    rows = table.rows.drop_nulls("label").with_columns(pl.coalesce("title", "text"), ours=word.replace(spellings))
    if "label" not in table.given and table.rows.height:
        raise InputError(f"{table.name} has no label column. Name yours as in --column THEIRS=label.")
    for (odd,) in rows.filter(~pl.col("ours").is_in(labels)).head(1).select("label").rows():
        raise InputError(f"{table.name}: {odd!r:.60} is no label for {name}. Write one of: {', '.join(labels)}.")
    return rows.with_columns(label="ours").select(_KEPT)


@dataclass(frozen=True)
class Schooling:
    signals: Signals
    store: Store | None
    encoder: TextEncoder | None
    sight: Sight | None

    def learn(self, name: str, given: pl.DataFrame) -> dict[str, Any]:
        """`given` is kept, in place of what was given before."""
        report = self._teach(name, given, self._decided(name))
        with self.signals.shelf.writing(f"{name}.parquet") as path:
            given.write_parquet(path)
        return report

    def refresh(self) -> dict[str, Any]:
        """Each judge whose labels or encoder have changed. Gives the reports of all that are trained."""
        shelf, reports = self.signals.shelf, {}
        for name in (*LABELS, *[covers.NAME] * bool(self.sight)):
            given, decided = shelf.table(f"{name}.parquet", _none()), self._decided(name)
            before = shelf.sound(name)
            if not _is_enough(pl.concat([given, decided])):
                shelf.discard(name)
            elif before and before.manifest["from"] == self._origin(name, given, decided):
                reports[name] = before.manifest["report"]
            else:
                try:
                    reports[name] = self._teach(name, given, decided)
                except InputError:  # its covers are gone, and the model that was made from them stays
                    continue
        return reports

    def _decided(self, name: str) -> pl.DataFrame:
        """A verdict on a copy is seldom about what the text says."""
        if (
            not self.store
            or name == "copy"
            or (verdicts := self.store.reviews.verdicts().filter(fault=name)).is_empty()
        ):
            return _none()
        rows = self.store.items_by_id(verdicts["item_id"].to_list())
        rows = rows.join(standing(verdicts, rows), on="item_id", maintain_order="left")
        label = pl.when("accepted").then(pl.lit("yes")).otherwise(pl.lit("no"))
        return rows.with_columns(pl.coalesce("cover", "video"), label=label).select(_KEPT)

    def _origin(self, name: str, *parts: pl.DataFrame) -> list[str]:
        space = self.sight.reader.encoder.revision if name == covers.NAME and self.sight else ""
        space = self.encoder.space if name != covers.NAME and self.encoder else space
        return [space, hashlib.sha256(pl.concat(parts).write_ndjson().encode()).hexdigest()]

    def _teach(self, name: str, given: pl.DataFrame, decided: pl.DataFrame) -> dict[str, Any]:
        rows, shelf = pl.concat([given, decided]), self.signals.shelf
        with threadpool_limits(cores(shelf.settings.threads), "blas"):
            manifest, arrays = self._of_covers(rows) if name == covers.NAME else self._of_texts(name, rows)
        manifest |= {"from": self._origin(name, given, decided), "alone": given.height >= LEAST_CHECKED}
        shelf.keep(name, Saved(manifest, arrays))
        return dict(manifest["report"])

    def _of_texts(self, name: str, rows: pl.DataFrame) -> Saved:
        _check(rows := rows.filter(pl.coalesce("title", "description").is_not_null()), "texts")
        none, shelf = READ_SCHEMAS["examples"].to_frame(), self.signals.shelf
        material = Material(pl.concat([none, rows.drop("cover").rename({"label": "category"})], how="diagonal"), none)
        assert shelf.workspace is not None
        encoder = encoder_for(material.texts, shelf.settings, shelf.workspace, self.encoder)

        def hint(passages: Passages) -> Array:
            return hints(self.signals[Judges].untrained(passages, [name])[name], LABELS[name], material.tree)

        (manifest, arrays), report = Teacher(material, self.signals, encoder, None, ("labels",), hint).learn()
        report = {key: report[key] for key in ("labels", "holdout_accuracy")}
        return Saved(manifest | {"report": report, "scripts": usual_scripts(material.texts.to_list())}, arrays)

    def _of_covers(self, rows: pl.DataFrame) -> Saved:
        if self.sight is None:
            raise InputError('Covers are read by the image model, and warmfeed.toml has image_model = "".')
        rows = self.sight.of(rows.with_columns(video=pl.lit(None, pl.String)), read=True, captions=False)
        _check(rows := rows.filter(has_picture(rows)), "covers that can be read")
        vectors, poor = rows["pictures"].to_numpy()[:, 0].astype(np.float32), (rows["label"] == "yes").to_numpy()
        return covers.learned(vectors, poor, self.sight.reader.encoder.revision)


def unsure(catalog: Catalog, attention: Array) -> pl.DataFrame:
    """As `QUEUED`: what a rule has blocked, and faults that are likely but not sure, by how much the item is seen."""
    by_rule = pl.col("causes").list.first().str.starts_with("rule: ")
    rows = catalog.frame.with_columns(pl.when(by_rule).then(1.0).alias(grading.BLOCKED), seen=1 + np.log1p(attention))
    rows = rows.filter("listed").unpivot(
        [grading.BLOCKED, *grading.COSTS], index=["item_id", "seen"], value_name="score"
    )
    fault, score = pl.col("variable"), pl.col("score").cast(pl.Float64)
    rows = rows.filter(score >= grading.LIKELY, (score < grading.SURE) | (fault == grading.BLOCKED))
    worth = pl.col("seen") * fault.replace_strict(grading.COSTS, default=2 * grading.BEST)
    rows = rows.with_columns(
        score, tag=QUALITY + fault, tag_id=QUALITY + fault, source=pl.lit("quality"), usefulness=worth
    )
    # Each further question on one fault teaches less, and tags must have their turn.
    place = pl.col("usefulness").rank("ordinal", descending=True).over("tag")
    return rows.with_columns(pl.col("usefulness") / place.sqrt()).select(*QUEUED)


def _none() -> pl.DataFrame:
    return READ_SCHEMAS["labels"].to_frame().select(_KEPT)


def _is_enough(rows: pl.DataFrame) -> bool:
    return (rows["label"].value_counts()["count"] >= LEAST).sum() >= 2


def _check(rows: pl.DataFrame, what: str) -> None:
    if not _is_enough(rows):
        counts = ", ".join(f"{count:,} of {label}" for label, count in sorted(rows["label"].value_counts().rows()))
        raise InputError(f"It takes {LEAST} {what} with each of two labels. There are {counts or 'none'}.")
