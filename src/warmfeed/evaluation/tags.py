"""The report on tagging: the merged tagger, each source alone and each left out, on items that they never saw."""

import logging

import numpy as np
import polars as pl

from warmfeed.encoders.text import TextEncoder
from warmfeed.metrics.measures import TAG_MEASURES, interval, tag_measures
from warmfeed.numerics.rows import Array, positions
from warmfeed.signals.units import pairs
from warmfeed.tagging.holdout import Holdout, hold_out
from warmfeed.tagging.pipeline import fused, trusted
from warmfeed.tagging.ranker import by_known_authors, fit_ranker
from warmfeed.tagging.source import Training
from warmfeed.tagging.sources import SOURCES
from warmfeed.tagging.training import Lessons

log = logging.getLogger(__name__)


def evaluate_tags(lessons: Lessons, training: Training, encoder: TextEncoder | None) -> pl.DataFrame:
    """A row for each model and slice, with each measure and its 95% interval. Leaving out trains a new ranker."""
    names = lessons.sources(training.effort, encoder)
    examples = lessons.examples(encoder if any(SOURCES[name].encoded for name in names) else None)
    holdout = hold_out(examples, lessons.complete, names, training)
    candidates = holdout.candidates
    models = {"tagger": _merged(holdout, names, training.threads)}
    for name in names:
        models[f"only {name}"] = np.where(candidates.offered[name], candidates.measured[name][0], -1)
    for name in names:
        log.info("Ranking tags without %s", name)
        others = [other for other in names if name not in (other, *SOURCES[other].needs)]
        models[f"without {name}"] = _merged(holdout, others, training.threads)

    tested, labels = holdout.examples, holdout.examples.labels
    known = np.zeros(tested.size, bool)
    known[candidates.items] = by_known_authors(candidates)
    abstract = np.sort(pairs(labels.owners, tested.tags[labels.columns])[tested.abstract])
    abstract_hits = positions(abstract, pairs(candidates.items, candidates.tags)) >= 0
    sizes, mute = labels.sizes * holdout.intact, holdout.mute
    slices = {
        "all": (holdout.hits, sizes),
        "abstract": (abstract_hits, labels.sums(tested.abstract) * holdout.intact),
        "new authors": (holdout.hits, sizes * ~known),
        "known authors": (holdout.hits, sizes * known),
        "pictures alone": (holdout.hits, labels.sizes * mute),
        "text alone": (holdout.hits, labels.sizes * ~(mute | holdout.intact)),
    }
    rows = []
    for model, scores in models.items():
        for name, (hits, true) in slices.items():
            if true.any():
                measures = tag_measures(candidates.items, scores, hits & (scores >= 0), true)
                figures = [figure for measure in TAG_MEASURES for figure in interval(measures[measure][true > 0])]
                rows.append((f"tags: {model}", f"tags: {name}", np.count_nonzero(true), *figures))
    columns = [f"{measure}{bound}" for measure in TAG_MEASURES for bound in ("", "_low", "_high")]
    return pl.DataFrame(rows, ["model", "slice", "requests", *columns], orient="row")


def _merged(holdout: Holdout, names: list[str], threads: int) -> Array:
    """Each candidate's chance by some of the sources, or -1 where none of them proposed it."""
    candidates, kept = holdout.candidates.only(names)
    fitted = fit_ranker(candidates, holdout.hits[kept], holdout.halves, threads)
    scores = np.full(len(holdout.hits), -1.0)
    scores[kept] = fitted[1] if fitted else fused(trusted(candidates, holdout.examples.size))
    return scores
