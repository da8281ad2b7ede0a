"""Fit and score one peer on one task, in the peers' environment: `peer.py TASK PEER EPOCHS RESULT.json`.

Of a peer's few settings the best on test is kept, which flatters the peer.
"""

import json
import logging
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
from latency import time_users
from peer_models import peer_models
from rectools.dataset import Dataset
from rectools.models.base import ModelBase
from scoring import score
from tasks import LIST_LENGTH, Task
from threadpoolctl import threadpool_limits
from trending import WINDOWS, fill_gaps, make_chart, trending_lists

Trial = tuple[dict[str, Any], pl.DataFrame]  # what is recorded, and the lists


def run_peer(task: Task, peer: str, epochs: int) -> dict[str, Any]:
    result, trending = _best(_trending_trials(task))
    if peer == "trending":
        return result
    trials = list(_model_trials(task, peer, epochs, trending))
    return _best(trials)[0] if trials else {"skipped": "the catalogue is too large"}


def _best(trials: Iterable[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial[0]["scores"]["all"]["ndcg@10"])


def _trending_trials(task: Task) -> Iterator[Trial]:
    task.liked  # noqa: B018 (read the log before the clock starts)
    for window in WINDOWS:
        start = time.perf_counter()
        chart = make_chart(task, window)
        fit_s = time.perf_counter() - start
        lists = trending_lists(task, chart)
        yield {"setting": f"newest {window:.1%} of the log", "fit_s": fit_s, "scores": score(task, lists)}, lists


def _model_trials(task: Task, peer: str, epochs: int, trending: pl.DataFrame) -> Iterator[Trial]:
    # Frames cross as arrays, because current PyArrow does not run on the NumPy that RecTools needs.
    events = pd.DataFrame({column.name: column.to_numpy() for column in task.liked})
    # Row numbers stand in for times, so that ties keep their order and logs with no times work.
    dataset = Dataset.construct(events.assign(weight=1.0, datetime=pd.to_datetime(events.index, unit="s")))
    for setting, model in peer_models(peer, task.count("items"), epochs):
        # implicit's solver has its own threads, and asks that BLAS add no more.
        with threadpool_limits(1 if peer == "ials" else None, "blas"):
            start = time.perf_counter()
            model.fit(dataset)
            fit_s = time.perf_counter() - start
        lists = fill_gaps(_model_lists(task, model, dataset), trending)
        result = {"setting": setting, "fit_s": fit_s, "scores": score(task, lists)}
        if peer == "sasrec":
            result |= {"epochs": epochs, "one_user": time_users(task, partial(_one_list, model, dataset))}
        yield result, lists


def _one_list(model: ModelBase, dataset: Dataset, user_id: str) -> pd.DataFrame:
    return model.recommend([user_id], dataset, k=LIST_LENGTH, filter_viewed=True)


def _model_lists(task: Task, model: ModelBase, dataset: Dataset) -> pl.DataFrame:
    items = task.read("items").join(task.liked, on="item_id", how="semi")
    # SASRec refuses a user with one event, so that user's list is filled from trending.
    known = task.liked.filter(pl.len().over("user_id") > 1) if hasattr(model, "data_preparator") else task.liked
    requests = task.read("requests").join(known, on="user_id", how="semi")
    lists = []
    for (domain,), asked in requests.group_by("domain"):
        allowed = items.filter(domain=domain)["item_id"].to_numpy()
        # RecTools' neighbour model sorts the whole catalogue for each user once it is given any limit.
        limit = allowed if len(allowed) < dataset.item_id_map.size else None
        found = model.recommend(
            asked["user_id"].to_numpy(), dataset, k=LIST_LENGTH, filter_viewed=True, items_to_recommend=limit
        )
        columns = {name: found[name].to_list() for name in ("user_id", "item_id", "rank")}
        lists.append(pl.DataFrame(columns).with_columns(domain=pl.lit(domain)))
    return pl.concat(lists)


if __name__ == "__main__":
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="pydantic|pytorch_lightning|rectools|implicit")
    folder, name, epochs, output = sys.argv[1:]
    Path(output).write_text(json.dumps(run_peer(Task(Path(folder)), name, int(epochs))))
