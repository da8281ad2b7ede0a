"""Measure what keeps a feed clean and current, on one thread, and print Markdown tables."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import languages
import numpy as np
import polars as pl
import results
from languages import Figures
from report import tables
from threadpoolctl import threadpool_limits

from warmfeed.build.inputs import text_encoder
from warmfeed.build.settling import Settling
from warmfeed.data.readers import read_table
from warmfeed.recall.catalog import Catalog
from warmfeed.signals.categories.signal import Categories
from warmfeed.signals.entities.signal import Entities
from warmfeed.signals.identification import Language
from warmfeed.signals.judges import LABELS, NO_YES, Judges
from warmfeed.signals.passages import Passages
from warmfeed.signals.syntax import Syntax
from warmfeed.signals.understand import with_vectors

PARTS = ("judge", "blocked", "stories", "translations", "speed")


def nmi(found: pl.Series, true: pl.Series) -> float:
    """Over the mean of the two entropies."""

    def entropy(*columns: pl.Series) -> float:
        counts = pl.DataFrame({str(at): some for at, some in enumerate(columns)}).group_by(pl.all()).len()["len"]
        return float(counts.entropy())

    return 2 - 2 * entropy(found, true) / (entropy(found) + entropy(true))


class Benchmark(languages.Benchmark):
    def judge(self, name: str, rows: pl.DataFrame, trained: bool) -> Figures:
        """As `learn` and `analyze` do it, but with the encodings cached."""
        test, labels = rows.filter(split="test"), LABELS[name]
        with self.fresh() as (workspace, signals, encoder):
            if trained:
                train = rows.filter(split="train")
                workspace.learn(
                    name, train.sample(min(train.height, self.options.most_train), seed=0)["title", "label"]
                )
            signals.read(passages := Passages.of(test["title"].to_list(), encoder, True), (Language,))
            found = np.array(labels)[signals[Judges].chances(passages, [name])[name].argmax(axis=1)]
        true = np.array(NO_YES)[test["label"].to_numpy()] if labels == NO_YES else test["label"].to_numpy()
        f1s = [
            2 * ((found == one) & (true == one)).sum() / ((found == one).sum() + (true == one).sum()) for one in labels
        ]
        return {"accuracy": (found == true).mean(), "macro F1": np.mean(f1s)}

    def blocked(self, rows: pl.DataFrame) -> Figures:
        rows = rows.select("item_id", pl.col("^(title|description)$")).unique("item_id")
        with self.fresh() as (workspace, _, _):
            blocked = workspace.analyze(rows, quick=True)["blocked"]
        return {"titles": rows.height, "blocked": blocked.sum()}

    def stories(self, rows: pl.DataFrame) -> Figures:
        """The first so many are built, and the others arrive in batches, so that none is judged by what comes later."""
        items, step = rows.select("item_id", "title", "language", domain=pl.lit("news")), self.options.batch
        with self.fresh() as (workspace, _, _):
            (workspace.path / "cache").unlink()  # a build would prune the other parts' encodings
            workspace.build(items.head(step), effort="quick", only="feed")
            for batch in items.slice(step).iter_slices(step):
                workspace.import_(batch)
                workspace.trending()
            found = rows.join(workspace.export("signals"), on="item_id")
        return {"nmi": nmi(found["story"], found["story_id"]), "stories": found["story"].n_unique()}

    def translations(self, rows: pl.DataFrame) -> Figures:
        rows = rows.filter(split="test").sample(fraction=1, shuffle=True, seed=0)
        with self.fresh() as (workspace, _, _):
            rows = rows.with_columns(workspace.stories(rows["item_id", "title", "language"])["story"])
        usual = rows.select((pl.col("story") == pl.col("story").mode().min()).mean().over("parallel_id"))["story"]
        return {"with most of their translations": usual.mean(), "all together": (usual == 1).mean()} | {
            "stories": rows["story"].n_unique(),
            "sentences": rows["parallel_id"].n_unique(),
        }

    def cost(self, rows: pl.DataFrame) -> Figures:
        """Milliseconds an item: of understanding 1,000, and of placing them beside a catalogue of made-up variants."""
        rows = rows.sample(1_100, seed=0).select("item_id", "title", domain=pl.lit("news"), source="item_id")
        items, figures = read_table("items", rows).rows.with_columns(listed=True, predicted=_NO_TAGS), {}

        def timed(name: str, work: Callable[[], object]) -> None:
            started = time.perf_counter()
            work()
            figures[name] = time.perf_counter() - started  # of a thousand

        with self.fresh() as (workspace, signals, _):
            encoder = text_encoder(workspace.settings.text_model, workspace.path, 1, cached=False)
            for some in (items.head(100), items.tail(1_000)):
                passages = Passages(some, encoder, keep=False)
                timed(
                    "before", lambda p=passages: (signals.read(p, (Language, Syntax, Entities, Categories)), p.vectors)
                )
                timed("judges", partial(signals.read, passages, (Judges,)))
            read, rng = with_vectors(passages.items, passages), np.random.default_rng(0)
            for size in (10_000, 100_000):
                many = read[rng.integers(read.height, size=size)].with_columns(
                    item_id=pl.int_range(size).cast(pl.String)
                )
                noisy = many["embedding"].to_numpy() + rng.normal(0, 0.03, many["embedding"].to_numpy().shape)
                settling = Settling(signals.shelf, encoder, None, learning=True)
                many = settling.with_stories(settling.of(many.with_columns(embedding=pl.Series(noisy.astype("f4")))))
                settling = Settling(signals.shelf, encoder, None, earlier=Catalog.of(many).frame)
                timed(f"the rest, beside {size:,}", lambda s=settling: s.with_stories(s.of(read)))
        return figures

    def plan(self) -> Iterator[tuple[str, Callable[[], Figures]]]:
        part, rows = self.options.part, pl.concat(map(pl.read_parquet, self.options.files), how="diagonal_relaxed")
        if part == "judge":
            for (language,), own in _usual_labels(rows, self.options.judge).group_by("language", maintain_order=True):
                for trained in (False, True):
                    name = f"judge: {self.options.judge}, {language}, {'trained' if trained else 'untrained'}"
                    yield name, partial(self.judge, self.options.judge, own, trained)
        elif part == "stories":
            for split in ("dev", "test"):
                yield f"stories: {split}", partial(self.stories, rows.filter(split=split).sort("position"))
        else:
            yield f"{part}: all", partial(getattr(self, "cost" if part == "speed" else part), rows)


_NO_TAGS = pl.lit([], pl.List(pl.Struct({"tag": pl.String, "chance": pl.Float32, "source": pl.String})))


def _usual_labels(rows: pl.DataFrame, judge: str) -> pl.DataFrame:
    """DravidianCodeMix holds two tasks, with finer labels, and some that say only that a text is foreign."""
    if "task" not in rows.columns:
        return rows
    rows, label = rows.filter(task=judge), pl.col("label")
    if judge == "offence":
        return rows.filter(label.str.contains("offensive")).with_columns(
            label.str.starts_with("offensive").cast(pl.Int8)
        )
    return rows.with_columns(label.replace("unknown_state", "neutral")).filter(label.is_in(LABELS[judge]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add, default = parser.add_argument, "default: %(default)s"
    add("part", choices=PARTS)
    add("files", type=Path, nargs="+", help="Parquet files of one task")
    add("--judge", choices=LABELS, default="clickbait", help=default)
    add("--most-train", type=int, default=100_000, help=default)
    add("--batch", type=int, default=100, help=f"items that arrive at a time, in stories; {default}")
    add("--keep", type=Path, metavar="DIR", help="keeps the encodings for later runs")
    add("-o", "--output", type=Path, default=Path("results.json"), help="merged into if it exists")
    options, sound = parser.parse_args(), True
    with TemporaryDirectory() as scratch, threadpool_limits(1, "blas"):
        (cache := Path(options.keep or scratch).resolve() / "cache").mkdir(parents=True, exist_ok=True)
        for name, work in Benchmark(options, cache).plan():
            sound &= results.measure(options.output, options.files[0].parent.name, name, work)
    print(tables(results.load(options.output), PARTS))
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
