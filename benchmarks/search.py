"""Search beside BM25 and embeddings alone: `search.py TASK WORKSPACE [--effort E]`. It prints one JSON object.

The tagger learns from the training items, which are hidden. Only the test items are listed, with no tags of their own.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import bm25s
import numpy as np
import polars as pl
from tasks import Task

import warmfeed
from warmfeed.signals.tokens import tokenize

K, TITLES = 10, 1_000
DISCOUNTS = 1 / np.log2(np.arange(2, K + 2))
Finder = Callable[[str], list[str]]


def finders(workspace: warmfeed.Workspace, items: pl.DataFrame) -> dict[str, Finder]:
    """The peers get the same words and the same encoder."""
    ids, index, encoder = items["item_id"].to_numpy(), bm25s.BM25(), workspace.live.refreshed().encoder
    index.index([tokenize(title) for title in items["title"]], show_progress=False)
    vectors = encoder.encode(items["title"].to_list())

    def best(scores: np.ndarray) -> list[str]:
        top = np.argsort(-scores, kind="stable")[:K]
        return ids[top[scores[top] > 0]].tolist()

    return {
        "warmfeed": lambda query: workspace.search(query, n=K)["item_id"].to_list(),
        "bm25": lambda query: best(index.get_scores(words)) if (words := tokenize(query)) else [],
        "embeddings": lambda query: best(vectors @ encoder.encode([query], keep=False)[0]),
    }


def measure(find: Finder, queries: pl.DataFrame) -> dict[str, float]:
    """Over distinct queries, and with each counting as often as it has answers."""
    started, gains, firsts = time.perf_counter(), [], []
    for query, answers in queries.rows():
        hits = np.isin(find(query), answers)
        gains.append(DISCOUNTS[: len(hits)] @ hits / DISCOUNTS[: len(answers)].sum())
        firsts.append(hits[:1].any())
    return {
        "ndcg@10": np.mean(gains),
        "ndcg@10, by use": np.average(gains, weights=queries["item_id"].list.len()),
        "p@1": np.mean(firsts),
        "ms": 1000 * (time.perf_counter() - started) / queries.height,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--effort", default="standard")
    options = parser.parse_args()
    task, workspace = Task(options.task), warmfeed.Workspace(options.workspace)
    items = task.read("queries")
    taught = task.read("train").select(*items.columns, "tags", hidden=True)
    workspace.build(pl.concat([taught, items.with_columns(hidden=False)], how="diagonal"), effort=options.effort)
    tags = task.read("test").explode("tags").group_by(pl.col("tags").str.to_lowercase()).agg(pl.col("item_id").unique())
    titles = items.group_by("title").agg("item_id").sort("title")
    asked = {"tags": tags.sort("tags"), "titles": titles.sample(min(TITLES, titles.height), seed=0)}
    results = {
        kind: {"queries": queries.height}
        | {name: measure(find, queries) for name, find in finders(workspace, items).items()}
        for kind, queries in asked.items()
    }
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
