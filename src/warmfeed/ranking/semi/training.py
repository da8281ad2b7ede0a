"""Teaching SEMI which of a request's items were liked, and exporting it."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from warmfeed.nn.export import exported
from warmfeed.nn.loop import Plan, fit, seeded
from warmfeed.numerics.rows import Array
from warmfeed.ranking.semi import contrast
from warmfeed.ranking.semi.contrast import Sessions
from warmfeed.ranking.semi.inputs import Cases, Reader, laid_out, numbered
from warmfeed.ranking.semi.network import WIDTH, Network
from warmfeed.recall.channel import Learned

AT_ONCE = 3_000  # targets and steps in a batch
EPOCHS, LEAST_STEPS, MOST_STEPS = 2, 150, 2_500
RATE = 1e-3
KEPT, HOW_OFTEN = (1, 0.5, 0), (0.6, 0.3, 0.1)  # shares of a side's steps that a lesson shows


def trained(
    reader: Reader,
    cases: Cases,
    sessions: tuple[Sessions, Sessions] | None,
    threads: int,
    seed: int = 0,
    share: float = 1,
) -> tuple[Learned, dict[str, Any]]:
    """What `Semi` is bound from, and how well CCL, which learns from the first `sessions`, matches the second."""
    report: dict[str, Any] = {}
    with seeded(threads, seed):
        network = Network(reader.things)
        if sessions and len(sessions[0].users) >= contrast.LEAST and len(sessions[1].users):
            contrast.pretrain(network.encoders, reader.things, sessions[0])
            report = {"sessions": len(sessions[0].users)} | contrast.matched(
                network.encoders, reader.things, sessions[1]
            )
        with torch.no_grad():
            network.plainly.bias.fill_(torch.tensor((cases.targets.values > 0).mean()).logit(1e-4))
        batches = _batches(cases, np.random.default_rng(seed))
        batches = batches[: round(share * len(batches))]

        def inputs(some: Array) -> dict[str, Array]:
            return _inputs(reader, _thinned(cases.take(some), np.random.default_rng([seed, *some])))

        fit(network, Plan("SEMI ranker", batches, inputs, RATE, halved=False))
        return _learned(reader, network, cases.take(np.zeros(2, np.int64))), report


def _batches(cases: Cases, rng: np.random.Generator) -> list[Array]:
    """Requests of like size go together."""
    batches: list[Array] = []
    sizes, epochs = cases.targets.sizes + sum(side.things.sizes for side in cases.pasts.sides), 0
    while (epochs < EPOCHS or len(batches) < LEAST_STEPS) and len(batches) < MOST_STEPS:
        order = np.lexsort((sizes * rng.uniform(0.5, 2, len(sizes)), np.log2(cases.targets.sizes).round()))
        groups, epochs = cases.groups(AT_ONCE, order), epochs + 1
        batches += [groups[at] for at in rng.permutation(len(groups))]
    return batches[:MOST_STEPS]


def _thinned(cases: Cases, rng: np.random.Generator) -> Cases:
    """Of those who have both sides. Where all do, SEMI would lean on one, and fail whoever comes without it."""
    both, sides = np.all([side.things.sizes for side in cases.pasts.sides], axis=0), []
    for side in cases.pasts.sides:
        shares = np.where(both, rng.choice(KEPT, len(both), p=HOW_OFTEN), 1)
        sides.append(side.where(rng.random(len(side.facts)) < shares[side.things.owners]))
    return cases._replace(pasts=cases.pasts._replace(sides=tuple(sides)))


def _inputs(reader: Reader, cases: Cases) -> dict[str, Array]:
    pasts, targets = cases.pasts, cases.targets
    described, (*steps, aimed) = numbered(reader.things, pasts.queries, *(side.things for side in pasts.sides), targets)
    # A like, a share or a dislike counts by its weight. The holdout turns the scores back into chances.
    outcomes = {"liked": (targets.values > 0).astype(np.float32), "worth": np.abs(targets.values).clip(1)}
    asked = {
        name: targets.dense(array) for name, array in ({"targets": aimed, "facts": cases.facts} | outcomes).items()
    }
    return described | laid_out(pasts.sides, steps) | asked | {"users": pasts.users}


def _learned(reader: Reader, network: Network, sample: Cases) -> Learned:
    sides, targets = sample.pasts.sides, sample.targets
    *steps, aimed = (np.ones((len(rows.columns), WIDTH), np.float32) for rows in (*(s.things for s in sides), targets))
    asked = {"targets": targets.dense(aimed), "facts": targets.dense(sample.facts), "users": sample.pasts.users}
    with torch.no_grad():
        return reader.things.learned | {
            "block": np.array([reader.block]),
            "things": exported(network, "things", reader.things.described(np.arange(1)), ["vectors"]),
            "scores": exported(network, "scores", asked | laid_out(sides, steps), ["scores"]),
        }
