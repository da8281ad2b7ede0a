"""Measure what a second domain adds to SEMI and to the whole feed, and SEMI beside DIN, and print Markdown tables."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import results
from loaded import Loaded
from processes import run_script
from report import tables
from scoring import click_scores
from tasks import Task
from threadpoolctl import threadpool_limits

from warmfeed import Workspace
from warmfeed.metrics.measures import list_measures
from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.ranking.examples import Examples, collect
from warmfeed.ranking.features import Features
from warmfeed.ranking.holdout import answer_ranks
from warmfeed.ranking.semi.blending import lessons, sessions
from warmfeed.ranking.semi.inputs import Cases, Pasts, Reader, Side
from warmfeed.ranking.semi.ranker import Semi
from warmfeed.ranking.semi.training import trained
from warmfeed.ranking.showings import impressions, shown_domains
from warmfeed.ranking.training import DRAWS, REQUESTS
from warmfeed.recall.batch import Batch
from warmfeed.recall.towers.things import MAIN, Things

PARTS = ("semi", "cut", "clicks")
CUTS = {"0": 0, "1": 1, "3": 3, "whole": 1 << 30}


class Variant(NamedTuple):
    other: bool = True
    pretrained: bool = True
    blocks: bool = True
    shuffled: bool = False

    def pasts(self, pasts: Pasts, sides: Array) -> Pasts:
        """`sides` [users] are those of the targets."""
        altered, rng = [], np.random.default_rng(0)
        for number, side in enumerate(pasts.sides):
            users, others = np.arange(len(sides)), np.flatnonzero(sides != number)
            users[others] = rng.permutation(others) if self.shuffled else others
            things, facts, blocks = side.take(users)
            keep = (sides == number)[things.owners] | self.other
            altered.append(
                Side(things.where(keep), facts[keep], blocks[keep] * self.blocks + np.array([1, 0]) * (not self.blocks))
            )
        return pasts._replace(sides=tuple(altered))


VARIANTS = {
    "one domain": Variant(other=False, pretrained=False),
    "semi": Variant(pretrained=False),
    "with ccl": Variant(),
    "no time blocks": Variant(blocks=False),
    "shuffled": Variant(shuffled=True),
}


class Benchmark:
    def __init__(self, task: Task, folder: Path) -> None:
        self.task, self.folder, self.loaded = task, folder, Loaded.of(task, folder)
        self.evidence, self.catalog = self.loaded.evidence, self.loaded.evidence.catalog
        self.reader = Reader(Things.learn(self.catalog), self.evidence.block)

    @cached_property
    def features(self) -> Features:
        return Features(self.evidence.sources())

    @cached_property
    def examples(self) -> Examples:
        channels = list(self.features.sources.channels)
        return collect(self.evidence, channels, REQUESTS["standard"], 1, DRAWS["standard"], self.reader)

    @cached_property
    def requests(self) -> dict[str, tuple[Cases, Rows]]:
        """For each cut, the candidates of a quick build's channels, and the answers."""
        found, sources, domains = {name: [] for name in CUTS}, self.features.sources, self.catalog.domains
        for (domain,), test in self.task.read("test").sort("domain").group_by("domain", maintain_order=True):
            inside = domains.matching(domain)
            for histories, answers in self.loaded.asked(test):
                standing = histories.standing
                mine = inside[standing.columns]
                for name, cut in CUTS.items():
                    keep = ~mine
                    keep[mine] = standing.where(mine).places < cut
                    batch = replace(Batch.of(histories.where(keep), domains=domains), seen=standing)
                    items = sources.gather(batch, Gate(self.catalog.listed & inside, standing, sources.new)).items
                    found[name].append((self.reader.cases(self.features, batch, items), answers))
        return {
            name: (Cases.stack([c for c, _ in held]), Rows.stack([a for _, a in held])) for name, held in found.items()
        }

    def semi(self, variant: Variant, seed: int) -> dict[str, Any]:
        def altered(cases: Cases) -> Cases:
            sides = self.reader.things.domains(cases.targets.columns[cases.targets.bounds[:-1]]) != MAIN
            return cases._replace(pasts=variant.pasts(cases.pasts, sides))

        cases = altered(lessons(self.evidence, self.examples))
        held = sessions(self.evidence, self.reader, self.examples.checked) if variant.pretrained else ()
        held = tuple(some._replace(pasts=variant.pasts(some.pasts, np.zeros(len(some.users)))) for some in held)
        started = time.perf_counter()
        learned, report = trained(self.reader, cases, held, 1, seed)
        semi, figures = Semi(learned, self.catalog), report | {"seconds": time.perf_counter() - started}
        for name, (asked, answers) in self.requests.items():
            lists = asked.targets.weighted(np.exp(semi.of(altered(asked)))).best(20)[0]
            figures[f"recall@20, {name}"] = list_measures(answers.owners, answer_ranks(lists, answers))[
                "recall@20"
            ].mean()
        return figures

    def cut(self, effort: str) -> dict[str, Any]:
        """Half of the users keep one event of their test's domain, and in one of two builds nothing else."""
        items, test = self.task.read("items"), self.task.read("test").unique("user_id", maintain_order=True)
        test = test.with_columns(group=np.random.default_rng(0).integers(4, size=test.height))
        events = self.task.read("train").join(items["item_id", "domain"], on="item_id", maintain_order="left")
        events = events.join(
            test.select("user_id", "group", asked="domain"), on="user_id", how="left", maintain_order="left"
        )
        inside, group, hits = pl.col("domain") == pl.col("asked"), pl.col("group"), {"with": [], "without": []}
        last = inside & pl.struct("user_id", "domain").is_last_distinct()
        for keeping in (0, 1):
            kept = events.filter((group.fill_null(2) > 1) | last | ((group == keeping) & ~inside))
            with TemporaryDirectory() as scratch, Workspace(scratch) as workspace:
                Path(scratch, "cache").symlink_to((self.folder / "cache").resolve())
                workspace.build(items, kept.drop("domain", "asked", "group"), effort=effort, only="feed")
                lists = workspace.recommend(requests=test.filter(group < 2)["user_id", "domain"], plain=True)
            found = test.join(lists, on=["user_id", "item_id"], how="left", maintain_order="left")
            for name, number in (("with", keeping), ("without", 1 - keeping)):
                hits[name].append(found.filter(group == number).select("user_id", hit=pl.col("rank").is_not_null()))
        both, alone = (pl.concat(parts).sort("user_id")["hit"].to_numpy() * 1.0 for parts in hits.values())
        gain = {
            "gain": both.mean() / alone.mean() - 1,
            "its error": (both - alone).std() / len(both) ** 0.5 / alone.mean(),
        }
        return {"users": len(both), "recall@20, with": both.mean(), "recall@20, without": alone.mean()} | gain

    def clicks(self, share: float) -> dict[str, Any]:
        """SEMI alone, on that `share` of its steps. As for DIN, laying out its examples is not timed."""
        evidence, tested = self.evidence, self.task.read("clicks")
        everyone, domains = np.ones(evidence.users, bool), shown_domains(evidence, 0)
        cases = Cases.stack([c for shown in impressions(evidence, self.reader, everyone, domains) for c in shown.cases])
        trained(self.reader, cases, None, 1, share=0.002)
        started = time.perf_counter()
        semi = Semi(trained(self.reader, cases, None, 1, share=share)[0], self.catalog)
        seconds, features = time.perf_counter() - started, Features(evidence.without_channels())
        scores = np.empty(tested.height)
        for histories, items in self.loaded.asked(tested):
            scores[items.values.astype(np.int64)] = semi.scores(features, Batch.of(histories), items)
        return click_scores(tested.with_columns(score=scores)) | {"seconds": seconds}

    def plan(self, options: argparse.Namespace) -> Iterator[tuple[str, Callable[[], dict[str, Any]]]]:
        for name in (options.variant or VARIANTS) if "semi" in options.only else ():
            for seed in options.seed:
                yield f"semi: {name}, seed {seed}", partial(self.semi, VARIANTS[name], seed)
        if "cut" in options.only:
            yield f"cut: {options.effort}", partial(self.cut, options.effort)
        if "clicks" in options.only:
            for share in (0.1, 1):
                yield f"clicks: SEMI, {share:g} of its steps", partial(self.clicks, share)
            yield "clicks: DIN", partial(run_script, options.peer_python, "din_peer.py", self.task.folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add, default = parser.add_argument, "default: %(default)s"
    add("data_dir", type=Path, help="holds a folder for each task")
    add("--task", required=True, metavar="NAME")
    add("--only", nargs="+", choices=PARTS, default=["semi"], help=default)
    add("--variant", nargs="+", action="extend", choices=VARIANTS, help="default: all")
    add("--seed", nargs="+", type=int, default=[0], help=default)
    add("--effort", default="standard", help=f"in cut; {default}")
    add("--peer-python", type=Path, default=Path(".venv-peers/bin/python"), help=default)
    add("--keep", type=Path, metavar="DIR", help="keeps the task's workspace, with its encodings, for later runs")
    add("-o", "--output", type=Path, default=Path("results.json"), help="merged into if it exists")
    options, sound = parser.parse_args(), True
    with TemporaryDirectory() as scratch:
        task = Task((options.data_dir / options.task).resolve())
        benchmark = Benchmark(task, Path(options.keep or scratch) / options.task)
        with threadpool_limits(1, "blas"):
            for name, work in benchmark.plan(options):
                sound &= results.measure(options.output, options.task, name, work)
    print(tables(results.load(options.output), PARTS))
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
