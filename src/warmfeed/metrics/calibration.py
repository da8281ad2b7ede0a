"""From scores to chances, and to the bar above which they can be trusted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

STEADY = 3.0
LEAST_ABOVE = 20  # cases above a bar, without which its precision is not known


def chance(log_odds: NDArray[Any]) -> NDArray[Any]:
    """Never quite 0 or 1, even in float32."""
    return 1 / (1 + np.exp(-np.clip(log_odds, -60, 15)))


def platt(scores: NDArray[Any], hits: NDArray[Any], weights: NDArray[Any] | float = 1.0) -> tuple[float, float]:
    """The slope and intercept that turn scores into log odds."""
    slope, intercept = _logistic(scores[None], hits, weights, [(0.1, 20)])
    return slope, intercept


def joint(
    first: NDArray[Any], second: NDArray[Any], hits: NDArray[Any], weights: NDArray[Any] | float = 1.0
) -> list[float]:
    """Likewise two slopes and an intercept, for a sum of two scores."""
    return _logistic(np.stack([first, second]), hits, weights, [(0, 20)] * 2)


def _logistic(
    scores: NDArray[Any], hits: NDArray[Any], weights: NDArray[Any] | float, bounds: list[tuple[float, float]]
) -> list[float]:
    from scipy.optimize import minimize
    from scipy.special import expit

    shares, scores = np.broadcast_to(weights / hits.sum(), hits.shape), scores.astype(np.float64)

    def loss(line: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        odds = line[:-1] @ scores + line[-1]
        errors = shares * (expit(odds) - hits)
        return shares @ (np.logaddexp(0, odds) - hits * odds), np.append(scores @ errors, errors.sum())

    return minimize(loss, [*[1 / len(scores)] * len(scores), -5.0], jac=True, bounds=[*bounds, (-50, 50)]).x.tolist()


def softmax(scores: NDArray[Any]) -> NDArray[Any]:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=-np.inf))
    return odds / odds.sum(axis=-1, keepdims=True)


def stacked(views: NDArray[Any], targets: NDArray[Any], usual: NDArray[Any]) -> NDArray[Any]:
    """The say of each of `views` [views, cases, classes] under which the softmax of their sum best gives `targets`.

    With few cases they stay near the `usual` ones.
    """
    from scipy.optimize import minimize

    def loss(logs: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        chances = softmax(np.tensordot(says := usual * np.exp(logs), views, 1))
        slopes = says * np.tensordot(views, chances - targets, 2) + STEADY * logs
        return STEADY / 2 * logs @ logs - (targets * np.log(chances + 1e-12)).sum(), slopes

    return usual * np.exp(minimize(loss, np.zeros(len(usual)), jac=True, bounds=[(-4, 2)] * len(usual)).x)


def bars(chances: NDArray[Any], hits: NDArray[Any], precisions: NDArray[Any]) -> NDArray[Any]:
    """For each precision, the lowest of the calibrated `chances` from which it holds, or infinity.

    A few hundred hits are a noisy measure, which a dip would shift far, so the chances' own mean has an equal say.
    """
    order = np.argsort(-chances, kind="stable")
    count = np.arange(1, len(order) + 1)
    sure = (hits[order] + chances[order]).cumsum() / 2 / (count + 1)
    # A bar takes in every case with the same chance.
    sure[(count < LEAST_ABOVE) | (np.diff(chances[order], append=-1) == 0)] = 0
    reached = np.maximum.accumulate(sure[::-1])[::-1]
    return np.append(np.inf, chances[order])[np.searchsorted(-reached, -precisions, "right")]
