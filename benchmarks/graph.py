"""Measure the towers one against another, and the index against exact search, and print Markdown tables."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import results
from loaded import Loaded
from report import tables
from tasks import LIST_LENGTH, Task
from threadpoolctl import threadpool_limits

from warmfeed.metrics.measures import list_measures
from warmfeed.numerics.index import LIFT, Index
from warmfeed.numerics.rows import Gate, Rows, top_scores
from warmfeed.numerics.scan import clusters
from warmfeed.ranking.holdout import answer_ranks
from warmfeed.ranking.towers import EPOCHS, MOST_LIKES
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.channels.towers import Tower
from warmfeed.recall.towers.inputs import DESIGNS, Design, Nodes
from warmfeed.recall.towers.training import Lessons

VARIANTS = {
    "sequence": DESIGNS["sequence"],
    "swing": Design("ripple", knowledge=False),
    **DESIGNS,
    "shuffled": Design("ripple", shuffled=True),
}
BANDS = {"1": (1, 1), "2-3": (2, 3), "more": (4, np.inf), "sparse": (1, 3), "all": (1, np.inf)}


class Benchmark:
    """Each tower is trained from nothing on all of train, on one thread, for as many likes as a standard build's."""

    def __init__(self, task: Task, folder: Path) -> None:
        self.loaded = Loaded.of(task, folder)
        self.evidence = self.loaded.evidence
        self.catalog = catalog = self.evidence.catalog
        histories = self.evidence.log.histories(self.evidence.users, catalog.size)
        self.activity = Activity.learn(histories, catalog.size)
        self.lessons = Lessons(Nodes.learn(catalog, histories.liked), histories)

    def requests(self, limit: int = 1 << 30) -> list[tuple[Batch, Gate, Rows]]:
        """Every user of the test, with their newest `limit` likes and their answers."""
        asked = self.loaded.asked(self.loaded.task.read("test"))
        batches = [(Batch.of(met, limit=np.full(items.height, limit)), items) for met, items in asked]
        return [(batch, Gate.open(self.catalog.size, batch.seen), answers) for batch, answers in batches]

    def tower(self, design: Design, share: float = 1) -> tuple[Tower, float]:
        started, likes = time.perf_counter(), share * min(EPOCHS * self.lessons.size, MOST_LIKES["standard"])
        learned = self.lessons.learned(design, self.lessons.trained("measured", design, likes, 1))
        return Tower(learned, self.catalog, self.activity, design), time.perf_counter() - started

    def ladder(self, design: Design, share: float) -> dict[str, Any]:
        (tower, seconds), requests = self.tower(design, share), self.requests()
        measures, cut = _measured(tower, requests), _measured(tower, self.requests(3))["recall@20"].mean()
        lengths = np.concatenate([batch.length for batch, *_ in requests])
        among = {band: (lengths >= least) & (lengths <= most) for band, (least, most) in BANDS.items()}
        recalls = {
            f"recall@20, {band}": float(measures["recall@20"][mine].mean())
            for band, mine in among.items()
            if mine.sum() >= 30
        }
        return recalls | {
            "recall@20, cut to 3": float(cut),
            "ndcg@10": float(measures["ndcg@10"].mean()),
            "seconds": seconds,
        }

    def index(self, size: int) -> dict[str, Any]:
        """Each made-up item lies between a real one and one of its 50 nearest, with noise. The users are real."""
        (tower, _), rng = self.tower(DESIGNS["gadm-ripple"]), np.random.default_rng(0)
        real = tower.bound.index.vectors
        directions = real[:, :-1] / np.linalg.norm(real[:, :-1], axis=1, keepdims=True).clip(1e-9)
        near = np.vstack(
            [np.argpartition(-(block @ directions.T), 50)[:, :50] for block in np.array_split(directions, 20)]
        )
        first, mix = rng.integers(len(real), size=size), rng.random((size, 1), np.float32) / 2
        vectors = (1 - mix) * real[first] + mix * real[near[first, rng.integers(50, size=size)]]
        vectors += 0.2 * real.std(axis=0) * rng.standard_normal(vectors.shape, np.float32)
        users = tower.read(self.requests()[0][0])[0]
        users, gate, started = users[users[:, -1] > 0][:100], Gate.open(size, Rows.empty(1)), time.perf_counter()
        index = Index.of(vectors, clusters(vectors), gate.new)
        figures, found = {"build s": time.perf_counter() - started}, {}
        searches = {
            "exact": lambda user: top_scores(user @ vectors.T + np.float32(LIFT), gate, 100),
            "index": lambda user: index.search(user, gate, 100, 0),
        }
        for name, search in searches.items():
            search(users[:1])
            started = time.perf_counter()
            found[name] = Rows.stack([search(user[None]) for user in users])
            figures[f"{name} ms"] = 1000 * (time.perf_counter() - started) / len(users)
        kept = float((found["exact"].lookup(found["index"]) > 0).mean())
        return figures | {"ratio": figures["exact ms"] / figures["index ms"], "of the exact top 100": kept}

    def plan(self, options: argparse.Namespace) -> Iterator[tuple[str, Callable[[], dict[str, Any]]]]:
        for name in (options.variant or VARIANTS) if "ladder" in options.only else ():
            for seed in options.seed:
                design, part = (
                    VARIANTS[name]._replace(seed=seed),
                    f", {options.share:g} of the likes" * (options.share != 1),
                )
                yield f"ladder: {name}, seed {seed}{part}", partial(self.ladder, design, options.share)
        if "index" in options.only:
            yield f"index: {options.items:,} items", partial(self.index, options.items)


def _measured(tower: Tower, requests: list[tuple[Batch, Gate, Rows]]) -> dict[str, Any]:
    ranks = [answer_ranks(tower.propose(batch, gate, LIST_LENGTH, 0), wanted) for batch, gate, wanted in requests]
    return list_measures(Rows.stack([wanted for *_, wanted in requests]).owners, np.concatenate(ranks))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add, default = parser.add_argument, "default: %(default)s"
    add("data_dir", type=Path, help="holds a folder for each task")
    add("--task", nargs="+", action="extend", required=True, metavar="NAME")
    add("--only", nargs="+", choices=("ladder", "index"), default=["ladder"], help=default)
    add("--variant", nargs="+", action="extend", choices=VARIANTS, help="default: all")
    add("--seed", nargs="+", type=int, default=[0], help=default)
    add("--share", type=float, default=1, help=f"of the likes to train on; {default}")
    add("--items", type=int, default=1_000_000, help=f"in index; {default}")
    add("--keep", type=Path, metavar="DIR", help="keeps each task's workspace, with its encodings, for later runs")
    add("-o", "--output", type=Path, default=Path("results.json"), help="merged into if it exists")
    options, sound = parser.parse_args(), True
    for task in options.task:
        with TemporaryDirectory() as scratch:
            benchmark = Benchmark(Task((options.data_dir / task).resolve()), Path(options.keep or scratch) / task)
            with threadpool_limits(1, "blas"):
                for name, work in benchmark.plan(options):
                    sound &= results.measure(options.output, task, name, work)
    print(tables(results.load(options.output), ("ladder", "index")))
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
