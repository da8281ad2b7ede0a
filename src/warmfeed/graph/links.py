"""The kinds of link from item to item, and how those of several shards of users become one."""

from collections.abc import Callable
from functools import partial

from warmfeed.graph import cooccurrence
from warmfeed.graph.swing import swing
from warmfeed.numerics.rows import Rows

# How each is made from users x items, and how many an item keeps.
KINDS: dict[str, tuple[Callable[[Rows, int, int], Rows], int]] = {
    "neighbours": (cooccurrence.neighbours, 200),
    "swing": (lambda liked, items, k: swing(liked.to_matrix(items), k), 50),
    "transitions": (partial(cooccurrence.transitions, backward=0.0), 100),
    "together": (partial(cooccurrence.transitions, backward=1.0), 50),
}


def links_of(kind: str, liked: Rows, items: int) -> Rows:
    make, k = KINDS[kind]
    return make(liked, items, k)


def added(kind: str, sums: Rows, links: Rows) -> Rows:
    """With room to spare, since a link may rise with the shards to come."""
    return Rows.from_matrix(sums.to_matrix(sums.height) + links.to_matrix(sums.height)).best(2 * KINDS[kind][1])[0]


def averaged(kind: str, sums: Rows, shards: int) -> Rows:
    return sums.weighted(sums.values / shards).head(KINDS[kind][1])
