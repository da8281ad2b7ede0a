"""A search of a tower's vectors by inner product, which may be of either sign."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.numerics.scan import Scan

LIFT = 100.0  # makes every product of interest positive


class Index(NamedTuple):
    vectors: Array  # float32 [items, dimensions]
    scan: Scan  # its last dimension is 1, for `LIFT`

    @classmethod
    def of(cls, vectors: Array, learned: Mapping[str, Array], new: Array) -> Index:
        """As `Scan.of`."""
        lifted = dict(learned) and {**learned, "centres": _lifted(learned["centres"], 1)}
        return cls(vectors, Scan.of(_lifted(vectors, 1), lifted, new))

    def search(self, queries: Array, gate: Gate, k: int, k_new: int) -> Rows:
        """As `top_products`. The values are the products plus `LIFT`."""
        return self.scan.nearest(Rows.singles(np.arange(len(queries))), gate, k, k_new, _lifted(queries, LIFT))


def _lifted(vectors: Array, value: float) -> Array:
    lifted = np.full((len(vectors), vectors.shape[1] + 1), value, np.float32)
    lifted[:, :-1] = vectors
    return lifted
