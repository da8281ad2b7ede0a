"""Time an item-neighbour model on a task's users x items matrix: `neighbours.py TASK swing|bm25 RESULT.json`."""

import json
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix
from tasks import Task

REPEATS = 3


def time_fit(task: Task, fit: Callable[[csr_matrix], object]) -> dict[str, float]:
    users, items = task.liked.select(pl.all().rank("dense").cast(pl.Int32) - 1)
    matrix = csr_matrix((np.ones(len(users), np.float32), (users.to_numpy(), items.to_numpy())))
    fit(csr_matrix(np.ones((3, 3), np.float32)))  # Numba compiles on the first call
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        fit(matrix)
        times.append(time.perf_counter() - start)
    return {"fit_s": median(times), "pairs": matrix.nnz}


def load(model: str) -> Callable[[csr_matrix], object]:
    """Import only the model asked for: each is installed in a different environment."""
    if model == "swing":
        from warmfeed.graph.swing import swing

        return swing
    from implicit.nearest_neighbours import BM25Recommender
    from implicit.utils import ParameterWarning

    warnings.simplefilter("ignore", ParameterWarning)  # about a conversion inside implicit itself
    return lambda matrix: BM25Recommender().fit(matrix, show_progress=False)


if __name__ == "__main__":
    folder, model, output = sys.argv[1:]
    Path(output).write_text(json.dumps(time_fit(Task(Path(folder)), load(model))))
