"""Measure one of the signals that are read from text, on one thread, and print Markdown tables."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import encoding
import polars as pl
import results
from processes import run_script
from report import tables
from scoring import span_scores, test_sentences

from warmfeed import Workspace
from warmfeed.build.inputs import text_encoder, with_second
from warmfeed.data.readers import read_table
from warmfeed.data.sentences import Sentence, read_sentences
from warmfeed.data.settings import Settings
from warmfeed.data.sources import text_of
from warmfeed.encoders.text import TextEncoder
from warmfeed.signals.categories import training as categories
from warmfeed.signals.categories.material import Material
from warmfeed.signals.categories.signal import Categories
from warmfeed.signals.entities.training import Teacher
from warmfeed.signals.identification import Language
from warmfeed.signals.passages import Passages
from warmfeed.signals.shelf import Shelf
from warmfeed.signals.syntax import Syntax
from warmfeed.signals.understand import Signals

PARTS = ("language", "categories", "stages", "entities", "copies", "syntax", "speed")
SETTINGS = Settings(threads=1)
Figures = dict[str, Any]


@dataclass(frozen=True)
class Benchmark:
    options: argparse.Namespace
    cache: Path

    @contextmanager
    def fresh(self) -> Iterator[tuple[Workspace, Signals, TextEncoder]]:
        with TemporaryDirectory() as scratch, Workspace(scratch, settings=SETTINGS) as workspace:
            (workspace.path / "cache").symlink_to(self.cache)
            first = text_encoder(SETTINGS.text_model, workspace.path, 1)
            yield (
                workspace,
                Signals(Shelf(workspace.path, SETTINGS)),
                with_second(first, SETTINGS, workspace.path, True),
            )

    def language(self, rows: pl.DataFrame, trained: bool, cut: int | None) -> Figures:
        with self.fresh() as (workspace, _, _):
            if trained:
                workspace.learn("language", rows.filter(split="train")["title", "language"])
            test = rows.filter(split="test")
            asked = test.select("item_id", pl.col("title").str.head(cut or 10_000))
            found = workspace.analyze(asked, quick=True)["language"]
        return {"right": (found == test["language"]).mean(), "und": (found == "und").mean()}

    def categories(self, given: pl.DataFrame, test: pl.DataFrame, stages: tuple[str, ...]) -> Figures:
        """As `learn` and `analyze` do it, but with the encodings cached."""
        given, asked = (read_table("examples", rows).rows for rows in (given, test.drop("label", "language")))
        with self.fresh() as (_, signals, encoder):
            saved, report = categories.Teacher(Material(given, given.clear()), signals, encoder, None, stages).learn()
            signals.shelf.keep(Categories.name, saved)
            right = {}
            for name, reader in (("teacher", encoder), ("student", None)):
                found = signals.read(Passages(asked, reader, guessing=True), (Language, Categories))["category"]
                right[name] = found.eq_missing(test["label"])
        each = test.select("language", right=right["teacher"]).group_by("language").mean().sort("language")
        figures = {name: hits.mean() for name, hits in right.items()} | {"holdout": report["holdout_accuracy"]}
        return figures | (dict(each.rows()) if each.height > 1 else {})

    def entities(self, rows: pl.DataFrame, most: int | None = None, augment: bool = True) -> Figures:
        train, test = rows.filter(split="train"), test_sentences(rows)
        train = train.sample(most, seed=0) if most else train
        test = test.sample(min(self.options.most_test, test.height), seed=0) if most else test
        true = [Sentence.of(*row) for row in test["tokens", "labels", "language"].rows()]
        with self.fresh() as (workspace, signals, _):
            encoder = with_second(text_encoder(SETTINGS.text_model, workspace.path, 1), SETTINGS, workspace.path)
            if most:
                workspace.learn("dictionary", self.options.dump)
            started = time.perf_counter()
            report, _ = Teacher(signals, encoder, 1, augment).learn(read_sentences(train), [])
            seconds = time.perf_counter() - started
            asked = [
                {"item_id": at, "description": None, "title": one.text, "language": one.language}
                for at, one in enumerate(true)
            ]
            found = workspace.analyze(asked, categories=["any"])["entities"].to_list()
        named = ({(one["start"], one["end"], one["type"]) for one in entities} for entities in found)
        scores = span_scores([(one.language, ours, set(one.names)) for one, ours in zip(true, named, strict=True)])
        return scores | {"seconds": seconds, "copies": report["copies"]}

    def syntax(self, language: str, train: list[Path], test: Path) -> Figures:
        """On the treebank's own words."""
        lines = ([line.split("\t") for line in block.splitlines()] for block in text_of(test).split("\n\n"))
        sentences = [[cells for cells in some if cells[0].isdigit()] for some in lines]
        with self.fresh() as (workspace, signals, _):
            started = time.perf_counter()
            report, tagger = workspace.learn("syntax", *train, language=language), signals[Syntax]
            figures = {"sentences": report["sentences"], "seconds": time.perf_counter() - started}
            found = [tags for some in sentences for tags in tagger.tagged([cells[1] for cells in some], language)]
        pairs = zip(found, (cells for some in sentences for cells in some), strict=True)
        right = pl.DataFrame([{"pos": pos == cells[3], "lemmas": lemma == cells[2]} for (lemma, pos), cells in pairs])
        return right.mean().row(0, named=True) | figures

    def speed(self) -> Figures:
        """Titles a second in a workspace that has learned its signals, with nothing cached."""
        folder, titles = self.options.path, self.options.titles
        rows = pl.read_parquet(titles).filter(pl.col("title").is_first_distinct()).drop_nulls("title")
        rows, rates = rows.sample(min(rows.height, 2_000), seed=0)["item_id", "title"], {}
        with Workspace(folder, settings=SETTINGS) as workspace:
            classifier, examples = Signals(Shelf(folder, SETTINGS))[Categories], read_table("examples", rows).rows
            for name, work in (
                ("all signals", workspace.analyze),
                ("analyze --quick", partial(workspace.analyze, quick=True)),
                ("student", lambda some: classifier.read(Passages(examples.head(some.height), None, guessing=True))),
            ):
                work(rows.head(64))
                started = time.perf_counter()
                work(rows)
                rates[name] = rows.height / (time.perf_counter() - started)
        both = encoding.compare(titles, self.options.peer_python)
        return rates | {"encoder": both["warmfeed_titles_per_second"], "peer": both["peer_titles_per_second"]}

    def plan(self) -> Iterator[tuple[str, Callable[[], Figures]]]:
        part, path = self.options.part, self.options.path
        if part == "language":
            rows = pl.read_parquet(path / "items.parquet")
            for trained, cut in ((False, None), (False, 30), *[(True, None)] * self.options.trained):
                name = "trained" if trained else f"first {cut} characters" if cut else "whole"
                yield f"language: {name}", partial(self.language, rows, trained, cut)
        elif part in ("categories", "stages"):
            for name, (given, test, stages) in _category_tasks(path, part == "stages", self.options):
                yield f"{part}: {name}", partial(self.categories, given, test, stages)
        elif part == "entities":
            yield "entities: Warmfeed", partial(self.entities, pl.read_parquet(file := path / "sentences.parquet"))
            yield "entities: CRF", partial(run_script, self.options.peer_python, "crf_peer.py", file)
        elif part == "copies":
            rows = pl.read_parquet(path / "sentences.parquet")
            for most, augment in ((most, augment) for most in (200, 1_000) for augment in (False, True)):
                yield f"copies: {most}, {'with' if augment else 'without'}", partial(self.entities, rows, most, augment)
        elif part == "syntax":
            for test in sorted(path.glob("*-test.conllu*")):
                name = test.name.partition("-")[0]
                if train := [*path.glob(f"{name}-*-train.*"), *path.glob(f"{name}-*-dev.*")]:
                    yield f"syntax: {name}", partial(self.syntax, name.partition("_")[0], train, test)
        else:
            yield "speed: titles a second", self.speed


def _category_tasks(path: Path, ladder: bool, options: argparse.Namespace) -> Iterator[tuple[str, tuple[Any, ...]]]:
    if (path / "items.parquet").exists():
        for (language,), rows in (
            pl.read_parquet(path / "items.parquet").sort("language").group_by("language", maintain_order=True)
        ):
            test = rows.filter(split="test").filter(pl.int_range(pl.len()).shuffle(0) < options.most_test)
            given = rows.filter(split="train")["title", "category"]
            yield language, (given, test.select("title", "language", label="category"), categories.STAGES)
        return
    files = {file.stem: pl.read_parquet(file) for file in path.glob("*.parquet")}
    test = files["queries"].join(files["test"], on="item_id", maintain_order="left")
    test = test if "language" in test.columns else test.with_columns(language=pl.lit("all"))
    others = [files[name] for name in ("unlabelled", "translations") if name in files]

    def joined(*parts: pl.DataFrame) -> pl.DataFrame:
        return pl.concat(parts, how="diagonal_relaxed")

    if not ladder:
        yield "all that it has", (joined(files["train"], *others), test, categories.STAGES)
        return
    names = files["train"].select("category").unique(maintain_order=True)
    few = files["train"].filter(pl.int_range(pl.len()).shuffle(0).over("category") < 3)
    rungs = {
        "names": (names, ("names",)),
        "names, centring": (joined(names, *others), ("names", "centring")),
        "names, centring, self-training": (joined(names, *others), ("names", "centring", "self-training")),
        "three labels each": (joined(few, *others), ("names", "centring", "labels")),
        "three labels each, self-training": (joined(few, *others), ("names", "centring", "labels", "self-training")),
        "labels alone": (files["train"], categories.STAGES),
        "labels, centring": (joined(files["train"], *others), ("names", "centring", "labels")),
        "labels, centring, alignment": (joined(files["train"], *others), categories.STAGES),
    }
    if options.seeds:
        rungs["names, seed words"] = read_table("examples", options.seeds).rows, ("names",)
    for name, (given, stages) in rungs.items():
        yield name, (given, test, stages)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add, default = parser.add_argument, "default: %(default)s"
    add("part", choices=PARTS)
    add("path", type=Path, help="the task's folder; for speed, a workspace that has learned its signals")
    add("--trained", action="store_true", help="in language, also after learning from train")
    add("--seeds", type=Path, help="in stages, a table of category and words")
    add("--dump", type=Path, help="in copies, a Wikidata dump")
    add("--titles", type=Path, help="in speed, a Parquet file with item_id and title")
    add("--most-test", type=int, default=500, help=f"of each language's texts in categories, and in copies; {default}")
    add("--peer-python", type=Path, default=Path(".venv-peers/bin/python"), help=default)
    add("--keep", type=Path, metavar="DIR", help="keeps the encodings for later runs")
    add("-o", "--output", type=Path, default=Path("results.json"), help="merged into if it exists")
    options, sound = parser.parse_args(), True
    with TemporaryDirectory() as scratch:
        (cache := Path(options.keep or scratch).resolve() / "cache").mkdir(parents=True, exist_ok=True)
        for name, work in Benchmark(options, cache).plan():
            sound &= results.measure(options.output, options.path.name, name, work)
    print(tables(results.load(options.output), PARTS))
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
