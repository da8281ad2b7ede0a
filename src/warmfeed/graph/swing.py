"""Swing: items are alike when pairs of users who share little else both have them.

Yang et al., "Large Scale Product Graph Construction for Recommendation in E-commerce" (2020). For items i and j,
the sum over pairs of users u, v who have both of `w(u) w(v) / (a2 + |I_u ∩ I_v|)`, with `w(u) = (a1 + |I_u|)^-b`.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from warmfeed.numerics.cluster import in_shards
from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array, Rows, keep_best

if TYPE_CHECKING:
    from scipy.sparse import csr_array

A1, A2, B = 5.0, 1.0, 0.35


def swing(matrix: csr_array, k: int = 50, users_per_item: int = 200, items_per_user: int = 100) -> Rows:
    """Each item's best `k` links, from users x items. The caps keep each column's first rows and each row's first."""
    liked = Rows.from_matrix(matrix)
    weights = ((A1 + liked.sizes) ** -B).astype(np.float32)
    liked = liked.head(items_per_user)
    # A user with one item is in no pair, and would only use up a place under the cap.
    liked = liked.where((liked.sizes > 1).repeat(liked.sizes))
    fans = liked.transposed(matrix.shape[1]).head(users_per_item)
    return in_shards(partial(_shard, liked, fans, weights, k, users_per_item), fans.height, len(liked.columns))


def _shard(liked: Rows, fans: Rows, weights: Array, k: int, cap: int, items: slice) -> Rows:
    return Rows(*_swing(*liked[:2], *fans[:2], weights, k, cap, items.start, items.stop))


@kernel
def _swing(
    liked_bounds: Array, liked: Array, fan_bounds: Array, fans: Array, weights: Array, k: int, cap: int,
    start: int, stop: int,
) -> tuple[Array, Array, Array]:  # fmt: skip
    items, height = len(fan_bounds) - 1, stop - start
    bounds = np.zeros(height + 1, np.int64)
    columns, values = np.empty(height * k, np.int32), np.empty(height * k, np.float32)
    scores, wanted = np.zeros(items, np.float32), np.ones(items, np.bool_)
    # For the item in hand: each other item's share of its fans, as a linked list, and what pairs of fans share.
    head, touched = np.full(items, -1, np.int32), np.empty(items, np.int32)
    pair = np.empty((cap, cap), np.float32)
    members = np.empty(cap, np.int32)
    for row, item in enumerate(range(start, stop)):
        users = fans[fan_bounds[item] : fan_bounds[item + 1]]
        total = 0
        for user in users:
            total += liked_bounds[user + 1] - liked_bounds[user]
        following, fan = np.empty(total, np.int32), np.empty(total, np.int32)
        count = node = 0
        for local, user in enumerate(users):
            for earlier in range(local):
                pair[local, earlier] = 0
            for other in liked[liked_bounds[user] : liked_bounds[user + 1]]:
                if head[other] < 0:
                    touched[count] = other
                    count += 1
                following[node], fan[node], head[other] = head[other], local, node
                node += 1
        for scoring in (False, True):
            for other in touched[:count]:
                size, node = 0, head[other]
                while node >= 0:
                    members[size], node = fan[node], following[node]  # descending
                    size += 1
                score = np.float32(0)
                for a in range(size - 1):
                    shared = pair[members[a]]
                    for b in members[a + 1 : size]:
                        if scoring:
                            score += shared[b]
                        else:
                            shared[b] += 1
                scores[other] = score
            if not scoring:
                for a in range(len(users)):
                    for b in range(a):
                        pair[a, b] = weights[users[a]] * weights[users[b]] / (A2 + pair[a, b])
        scores[item] = 0
        bounds[row + 1] = keep_best(scores, touched[:count], wanted, columns, values, bounds[row], k)
        for other in touched[:count]:
            head[other] = -1
    return bounds, columns[: bounds[-1]], values[: bounds[-1]]
