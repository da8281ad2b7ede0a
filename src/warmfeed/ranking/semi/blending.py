"""SEMI's part in a build: what it learns from, and whether the holdout gives it a say beside the trees."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from warmfeed.metrics.calibration import joint, platt
from warmfeed.metrics.measures import auc, clearly_better
from warmfeed.numerics.rows import Array
from warmfeed.ranking.blender import Blender
from warmfeed.ranking.examples import Examples, Requests
from warmfeed.ranking.holdout import Evidence
from warmfeed.ranking.semi.inputs import Cases, Reader
from warmfeed.ranking.semi.ranker import Semi
from warmfeed.ranking.showings import Showings
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Learned

if TYPE_CHECKING:
    from warmfeed.ranking.semi.contrast import Sessions

LEAST_LIKED = 1_000
EVEN = 0.5
ONE_IN = 4  # items, that SEMI never meets as a candidate
NEWEST_EVENTS = 1_000_000  # that sessions are looked for in


def taught_semi(evidence: Evidence, reader: Reader, examples: Examples, threads: int) -> tuple[Learned, dict[str, Any]]:
    """From the users who are not kept back to check the blender. With too little to learn from, nothing."""
    cases = lessons(evidence, examples)
    if cases is None or np.count_nonzero(cases.targets.values > 0) < LEAST_LIKED:
        return {}, {}
    from warmfeed.ranking.semi.training import trained

    return trained(reader, cases, sessions(evidence, reader, examples.checked), threads)


def lessons(evidence: Evidence, examples: Examples) -> Cases | None:
    """Real impressions in the domains that have them, and the channels' candidates in the others."""
    parts, domains = [cases for shown in examples.impressions for cases in shown.cases], evidence.catalog.domains
    for requests in examples.training:
        for cases in requests.cases:  # each of one domain
            if len(cases.facts) and domains.names[domains.codes[cases.targets.columns[0]]] not in examples.shown_in:
                kept = cases.where(~unmet(cases.targets.columns))
                parts.append(kept.take(np.flatnonzero(kept.targets.sums(kept.targets.values) > 0)))
    return Cases.stack(parts) if parts else None


def unmet(items: Array) -> Array:
    """From other users SEMI learns by heart what a window's hits were, so only these items can tell what it adds."""
    return (items.astype(np.int64) * 2_654_435_761 >> 16) % ONE_IN == 0


def sessions(evidence: Evidence, reader: Reader, checked: Array) -> tuple[Sessions, Sessions]:
    """Those to pre-train on, and those of the `checked` users."""
    from warmfeed.ranking.semi.contrast import Sessions

    histories = evidence.log.pick(slice(-NEWEST_EVENTS, None)).histories(evidence.users, evidence.catalog.size)
    liked = histories.trail.where(histories.standing.values > 0)
    found = Sessions.of(reader, liked.with_searches(evidence.searches.of(np.arange(evidence.users))), evidence.block)
    return found.take(np.flatnonzero(~checked[found.users])), found.take(np.flatnonzero(checked[found.users]))


def with_semi(
    blender: Blender, learned: Learned, catalog: Catalog, examples: Examples
) -> tuple[Blender, dict[str, Any]]:
    """Its log odds are added to those of either kind of trees, where that helps on the checked users."""
    assert blender.relevance is not None
    semi, checking, says = Semi(learned, catalog), Requests.stack(examples.checking), [0.0, 0.0]
    trees, own = blender.relevance.predict(checking.features), np.concatenate([*map(semi.of, checking.cases)])
    fair, (liked, weights) = unmet(checking.liked.columns), examples.outcomes(checking)
    slope, say, intercept = (
        joint(trees[fair], own[fair], liked[fair], weights[fair]) if liked[fair].any() else (1, 0, 0)
    )
    alone, before, after = (
        checking.ndcg(np.where(fair, scores, -np.inf)) for scores in (own, trees, slope * trees + say * own)
    )
    if clearly_better(after, before, 1):
        blender, says[0] = replace(blender, relevance=blender.relevance.rescaled(slope, intercept)), say
    whole = max(before.sum(), 1e-9)
    report = {
        "alone": float(alone.sum() / whole),
        "added": float((after - before).sum() / whole),
        "in_feeds": says[0] > 0,
    }

    if blender.clicks is not None:
        shown = Showings.stack(examples.checked_showings)
        trees, own = blender.clicks.predict(shown.features), np.concatenate([*map(semi.of, shown.cases)])
        # The trees stopped early on these same showings, which flatters them, so the shares are drawn toward equal.
        shares = np.array(joint(trees, own, shown.liked)[:2]) + EVEN
        scale, intercept = platt(shares @ [trees, own], shown.liked)
        slope, say = (scale * shares).tolist()
        both, signs = slope * trees + say * own + intercept, np.where(shown.liked, -1, 1)
        if clearly_better(-np.logaddexp(0, signs * both), -np.logaddexp(0, signs * trees), 0):
            blender, says[1] = replace(blender, clicks=blender.clicks.rescaled(slope, intercept)), say
        areas = {"auc_alone": auc(own, shown.liked), "auc_added": auc(both, shown.liked) - auc(trees, shown.liked)}
        report |= areas | {"in_clicks": says[1] > 0}
    return replace(blender, semi=learned, semi_says=tuple(says)), report
