"""A search by inner product: of every vector while they are few, and otherwise of the clusters that promise most."""

from __future__ import annotations

from typing import NamedTuple

import numba
import numpy as np

from warmfeed.numerics.rows import Array, Gate, Rows, keep_best
from warmfeed.numerics.scan import Scan

EXACT_UP_TO = 100_000  # vectors
PER_CLUSTER, SEARCHED = 250, 0.025  # that share of the vectors is searched, counting only those that the gate allows
MOST_CLUSTERS = 4_096
LIFT = 100.0  # makes every product of interest positive
_BLOCK = 8_192


def clusters(vectors: Array) -> dict[str, Array]:
    """The `centres` by k-means, and each vector's cluster among its `members`; nothing while the vectors are few."""
    if len(vectors) <= EXACT_UP_TO:
        return {}
    sample = vectors[
        np.random.default_rng(0).permutation(len(vectors))[: min(len(vectors) // PER_CLUSTER, MOST_CLUSTERS) * 32]
    ]
    centres = k_means(sample, sample[::32], 6)
    return {"centres": centres, "members": nearest(vectors, centres)}


def k_means(vectors: Array, starts: Array, rounds: int, fixed: int = 0) -> Array:
    """The centres, of which the first so many stay where they start."""
    centres = starts.copy()
    for _ in range(rounds):
        members = Rows.singles(nearest(vectors, centres)).transposed(len(centres))
        sums, moved = (
            members.to_matrix(len(vectors)) @ vectors,
            (members.sizes > 0) & (np.arange(len(centres)) >= fixed),
        )
        centres[moved] = sums[moved] / members.sizes[moved, None]
    return centres


def nearest(vectors: Array, centres: Array) -> Array:
    halves = (centres**2).sum(axis=1) / 2
    blocks = ((vectors[at : at + _BLOCK] @ centres.T - halves).argmax(axis=1) for at in range(0, len(vectors), _BLOCK))
    return np.concatenate([np.empty(0, np.int64), *blocks]).astype(np.int32)


class Index(NamedTuple):
    vectors: Array  # float32 [items, dimensions]; with clusters, in the order of `members`
    centres: Array | None = None
    members: Rows | None = None  # clusters x items
    places: Array | None = None  # of each item in `vectors`
    scan: Scan | None = None  # with no clusters; its last dimension is 1, for `LIFT`

    @classmethod
    def of(cls, vectors: Array, learned: dict[str, Array]) -> Index:
        """Vectors that came after the clusters were `learned` join the nearest."""
        if not learned:
            return cls(vectors, scan=Scan.of(np.pad(vectors, ((0, 0), (0, 1)), constant_values=1)))
        known = learned["members"]
        members = Rows.singles(np.append(known, nearest(vectors[len(known) :], learned["centres"])))
        members = members.transposed(len(learned["centres"]))
        vectors = vectors[members.columns]
        sums = members._replace(columns=np.arange(len(vectors))).to_matrix(len(vectors)) @ vectors
        return cls(
            vectors, (sums / members.sizes.clip(1)[:, None]).astype(np.float32), members, members.columns.argsort()
        )

    def rows(self, items: Array) -> Array:
        return self.vectors[items if self.places is None else self.places[items]]

    def search(self, queries: Array, gate: Gate, k: int, k_new: int) -> Rows:
        """As `top_products`. The values are the products plus `LIFT`. Of many new items, the last are searched."""
        if self.scan:
            lifted = np.full((len(queries), queries.shape[1] + 1), LIFT, np.float32)
            lifted[:, :-1] = queries
            return self.scan.nearest(Rows.singles(np.arange(len(queries))), gate, k, k_new, lifted)
        assert self.centres is not None and self.members is not None  # noqa: PT018
        order, wanted = np.argsort(-(queries @ self.centres.T)), max(int(SEARCHED * len(self.vectors)), 20 * k)
        fresh = np.flatnonzero(gate.new & gate.allowed if k_new else ()).astype(np.int32)[-wanted // 2 :]
        arrays = self.vectors, self.members.bounds, self.members.columns, gate.allowed, *gate.barred[:2]
        return Rows(*_search(queries, order, *arrays, fresh, queries @ self.rows(fresh).T, wanted, k, k_new))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _search(
    queries: Array, order: Array, vectors: Array, member_bounds: Array, members: Array, allowed: Array,
    barred_bounds: Array, barred: Array, fresh: Array, fresh_scores: Array, wanted: int, k: int, k_new: int,
) -> tuple[Array, Array, Array]:  # fmt: skip
    bounds, scores = np.zeros(len(queries) + 1, np.int64), np.empty(len(vectors), np.float32)
    columns, met = np.empty(len(queries) * min(k + k_new, len(vectors)), np.int32), np.empty(len(vectors), np.int32)
    values = np.empty(len(columns), np.float32)
    for row, query in enumerate(queries):
        count = 0
        for cluster in order[row]:
            for at in range(member_bounds[cluster], member_bounds[cluster + 1]):
                if allowed[members[at]]:
                    total = np.float32(0)
                    for dimension in range(len(query)):
                        total += query[dimension] * vectors[at, dimension]
                    scores[members[at]], met[count] = total + LIFT, members[at]
                    count += 1
            if count >= wanted:
                break
        scores[fresh] = fresh_scores[row] + LIFT
        scores[barred[barred_bounds[row] : barred_bounds[row + 1]]] = 0
        end = keep_best(scores, met[:count], allowed, columns, values, bounds[row], k)
        bounds[row + 1] = keep_best(scores, fresh, allowed, columns, values, end, k_new)
    return bounds, columns[: bounds[-1]], values[: bounds[-1]]
