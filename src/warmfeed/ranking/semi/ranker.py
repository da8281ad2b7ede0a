"""SEMI as it is served."""

from functools import cached_property

import numpy as np

from warmfeed.nn.session import Graph
from warmfeed.numerics.rows import Array, Rows
from warmfeed.ranking.features import Features
from warmfeed.ranking.semi.inputs import Cases, Reader, laid_out
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Learned
from warmfeed.recall.towers.things import Table, Things

SEMI = "semi"
_AT_ONCE = 4_096  # targets and steps


class Semi:
    """Learned: `Things.learned`, the seconds in a time `block`, and the graphs `things` and `scores`."""

    def __init__(self, learned: Learned, catalog: Catalog) -> None:
        self.reader = Reader(Things(catalog, learned), float(learned["block"][0]))
        self._table, self._scores = Table(self.reader.things, Graph(learned["things"])), Graph(learned["scores"])

    @cached_property
    def _items(self) -> Array:
        """Made when first asked for, since the holdout may have given SEMI no say."""
        return self._table.items()

    def scores(self, features: Features, batch: Batch, items: Rows) -> Array:
        return self.of(self.reader.cases(features, batch, items))

    def of(self, cases: Cases) -> Array:
        """Log odds [targets], which are not calibrated."""
        if cases.targets.height == 1:
            return self._side_by_side(cases)
        scores, sizes = np.empty(len(cases.facts), np.float32), cases.targets.sizes
        for users in cases.groups(_AT_ONCE, np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]):
            scores[cases.targets.entries(users)] = self._side_by_side(cases.take(users))
        return scores

    def _side_by_side(self, cases: Cases) -> Array:
        (pasts, targets, facts), items = cases, self._items
        steps = [self._table.of(side.things.columns, pasts.queries, items.__getitem__) for side in pasts.sides]
        asked = {"targets": targets.dense(items[targets.columns]), "facts": targets.dense(facts), "users": pasts.users}
        return self._scores(**asked, **laid_out(pasts.sides, steps))["scores"][targets.owners, targets.places]
