"""How good lists are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MEASURES = ("recall@20", "hr@10", "ndcg@10")
TAG_MEASURES = ("f1@5", "p@1", "recall@10")
_IDEAL = np.concatenate([[1.0], np.cumsum(1 / np.log2(np.arange(2, 12)))])


def list_measures(requests: NDArray[Any], ranks: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
    """Each of `MEASURES` for each distinct request, in ascending order of request.

    There is one entry for each relevant item: its request, and its rank from 1, infinite where it is not listed.
    """
    _, owner, relevant = np.unique(requests, return_inverse=True, return_counts=True)

    def total(values: NDArray[Any]) -> NDArray[np.float64]:
        return np.bincount(owner, values, len(relevant)).astype(np.float64)

    return {
        "recall@20": total(ranks <= 20) / relevant,
        "hr@10": np.minimum(total(ranks <= 10), 1),
        "ndcg@10": total(gains(ranks, relevant[owner])),
    }


def tag_measures(
    items: NDArray[Any], scores: NDArray[Any], hits: NDArray[Any], true: NDArray[Any]
) -> dict[str, NDArray[np.float64]]:
    """Each of `TAG_MEASURES` for each item, which has `true` [items] tags. There is an entry for each tag given."""
    order = np.lexsort((-scores, items))
    items, hits = items[order], hits[order]
    places = np.arange(len(items)) - items.searchsorted(items)

    def right(k: int) -> NDArray[np.float64]:
        return np.bincount(items, hits & (places < k), len(true)).astype(np.float64)

    return {"f1@5": 2 * right(5) / (5 + true), "p@1": right(1), "recall@10": right(10) / np.maximum(true, 1)}


def gains(ranks: NDArray[Any], relevant: NDArray[Any]) -> NDArray[np.float64]:
    """What a relevant item at each rank adds to the NDCG@10 of a request that has `relevant` such items."""
    return (ranks <= 10) / np.log2(ranks + 1) / _IDEAL[np.minimum(relevant, 10)]


def auc(scores: NDArray[Any], hits: NDArray[Any]) -> float:
    """The chance that a hit scores above a miss; ties count half."""
    misses = np.sort(scores[~hits])
    return float(sum(misses.searchsorted(scores[hits], side).mean() for side in ("left", "right")) / (2 * len(misses)))


def interval(values: NDArray[np.float64]) -> tuple[float, float, float]:
    """The mean of values in [0, 1], and its 95% interval.

    This is Wilson's interval, at the number of coin tosses that would have the values' variance: it stays within
    [0, 1], and is not empty when all values are equal.
    """
    mean, variance = float(values.mean()), float(values.var())
    return _wilson(mean, len(values) * (mean * (1 - mean) / variance if variance > 1e-12 else 1))


def rate_interval(hits: NDArray[Any], tries: NDArray[Any]) -> tuple[float, float, float]:
    """All hits over all tries, and its 95% interval. Each entry is a user, whose tries are not independent."""
    total = float(tries.sum())
    rate = float(hits.sum()) / total
    variance = float(((hits - rate * tries) ** 2).sum()) / total**2
    return _wilson(rate, min(rate * (1 - rate) / variance, total) if variance > 1e-15 else int(np.count_nonzero(tries)))


def _wilson(mean: float, tosses: float) -> tuple[float, float, float]:
    pull = 1.96**2 / tosses
    centre, half = mean + pull / 2, np.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    return mean, min(max((centre - half) / (1 + pull), 0.0), mean), max(min((centre + half) / (1 + pull), 1.0), mean)


def clearly_better(challenger: NDArray[np.float64], holder: NDArray[np.float64], errors: float = 2) -> bool:
    """Whether, request by request, the challenger leads by more than so many standard errors."""
    lead = challenger - holder
    return len(lead) > 1 and bool(lead.mean() > errors * lead.std(ddof=1) / np.sqrt(len(lead)))
