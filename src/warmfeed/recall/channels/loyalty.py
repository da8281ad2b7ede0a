"""The channel that weighs what items share by how loyal its fans are."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from warmfeed.graph.loyalty import UNSHARED, loyalties
from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall import likeness
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import OWN_FIELDS, Catalog
from warmfeed.recall.channel import Corpus, Learned
from warmfeed.recall.channels.terms import SharedTerms
from warmfeed.recall.reasons import citing, closest_anchors
from warmfeed.recall.towers.inputs import log_prior

FAINT = 0.02  # a term that weighs less is left out
USUAL_TERMS = 20  # an item with more has each count for less


class Loyalty(SharedTerms):
    """Words, tags, authors and nodes together. Learned: weights for each field, and the `usual` one of a new term."""

    name: ClassVar[str] = "loyalty"
    features: ClassVar[tuple[str, ...]] = ("chance", *SharedTerms.features)
    weight: ClassVar[float] = 0.5
    places: ClassVar[tuple[int, int]] = (20, 30)
    optional: ClassVar[bool] = True

    @classmethod
    def learn(cls, corpus: Corpus) -> Learned:
        terms, numbers = _joined(corpus.catalog)
        if (found := loyalties(corpus.liked, terms, len(numbers))) is None:
            return {}
        widths = np.cumsum([corpus.catalog.terms[field].width for field in OWN_FIELDS])
        weights = np.full(widths[-1], found[1], np.float32)
        weights[numbers] = found[0]
        return dict(zip(OWN_FIELDS, np.split(weights, widths[:-1]), strict=True)) | {
            "usual": np.array([found[1]], np.float32)
        }

    def __init__(self, learned: Learned, catalog: Catalog, activity: Activity) -> None:
        self.priors, vectors, width = np.exp(log_prior(activity, catalog)), Rows.empty(catalog.size), 0
        if learned:
            terms, numbers = _joined(catalog)
            grown = [(learned[field], catalog.terms[field].width - len(learned[field])) for field in OWN_FIELDS]
            weights = np.concatenate([np.append(known, learned["usual"].repeat(added)) for known, added in grown])
            weights, width = weights[numbers][terms.columns], len(numbers)
            vectors = terms.weighted(terms.values * np.sqrt(weights)).where(weights >= FAINT)
        self._index(catalog, activity, vectors, width, np.sqrt(self.priors * catalog.size))

    def measure(self, batch: Batch, candidates: Rows) -> Array:
        pooled = super().measure(batch, candidates)
        lifts = UNSHARED * (batch.anchors.sizes > 0)[candidates.owners] + pooled[likeness.RECENT]
        return np.vstack([lifts * self.priors[candidates.columns], pooled], dtype=np.float32)

    def explain(self, batch: Batch, items: Rows) -> Sequence[str | None]:
        pooled = likeness.by_terms(batch.anchors, items, self.vectors, self.width)
        return citing(self.catalog, closest_anchors(batch.anchors, items, pooled, 1.0), "because you {} {}")


def _joined(catalog: Catalog) -> tuple[Rows, Array]:
    """Items x the common terms of every field, and those terms' numbers, counted on from one field to the next."""
    held, numbers, first = Rows.empty(catalog.size), np.empty(0, np.int64), 0
    for terms in (catalog.terms[field] for field in OWN_FIELDS):
        common = terms.among_common(terms.held)
        held = held.joined(common._replace(columns=common.columns + np.int32(len(numbers))))
        numbers, first = np.append(numbers, terms.common + first), first + terms.width
    crowding = (held.sums(held.values).clip(1) / USUAL_TERMS) ** 0.25
    return held.weighted(held.values / crowding[held.owners]), numbers
