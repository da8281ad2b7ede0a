"""Item-to-item links from who liked what, and in which order. `liked` is users x items, newest first."""

from functools import partial

import numpy as np

from warmfeed.numerics.cluster import in_shards
from warmfeed.numerics.rows import Array, Gate, Rows, top_products

ITEMS_PER_USER = 200
STEPS = 4
STEP_DECAY = 0.6


def neighbours(liked: Rows, items: int, k: int) -> Rows:
    """Co-occurrence, damped for busy users, for popular items, and for items with very few fans."""
    liked = liked.head(ITEMS_PER_USER)
    scale = (np.bincount(liked.columns, minlength=items) + 5.0) ** -0.35
    liked = liked.weighted(scale[liked.columns] * liked.sizes.repeat(liked.sizes) ** -0.075)
    return _best(liked.transposed(items), liked, k)


def transitions(liked: Rows, items: int, k: int, backward: float) -> Rows:
    """What came up to `STEPS` after each item, and at weight `backward` what came before."""
    from scipy.sparse import csr_array

    places = liked.places
    counts = csr_array((items, items), dtype=np.float32)
    for step in range(1, STEPS + 1):
        earlier = np.flatnonzero(places >= step)
        weights = np.full(len(earlier), STEP_DECAY ** (step - 1), np.float32)
        counts += csr_array((weights, (liked.columns[earlier], liked.columns[earlier - step])), counts.shape)
    links = Rows.from_matrix((counts + backward * counts.T).tocsr())
    fans: Array = np.bincount(liked.columns, minlength=items) + 3.0
    links = links.weighted(links.values * fans[links.owners] ** -0.6 * fans[links.columns] ** -0.3)
    return _best(Rows.singles(np.arange(items)), links, k)


def two_hops(links: Rows, k: int) -> Rows:
    """Links of links, which reach items that no one user has put together."""
    return _best(links, links, k)


def _best(left: Rows, right: Rows, k: int) -> Rows:
    """Of `left @ right`, which is items x items, with no item linked to itself."""
    return in_shards(partial(_shard, left, right, k), left.height, len(left.columns))


def _shard(left: Rows, right: Rows, k: int, items: slice) -> Rows:
    own = np.arange(left.height)[items]
    some = left if len(own) == left.height else left.take(own)
    return top_products(some, right, Gate.open(left.height, Rows.singles(own)), k)
