"""Reasons that point at something in the user's history."""

import numpy as np

from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.catalog import Catalog, quoted
from warmfeed.recall.likeness import ANCHOR, CLOSEST
from warmfeed.recall.trail import Query

VERBS = {"video": "watched", "news": "read"}


def closest_anchors(anchors: Rows, items: Rows, pooled: Array, bar: float = 0.0) -> Array:
    """For each item the anchor that is most like it, or -1 if none is more so than `bar`."""
    found = np.full(len(items.columns), -1, np.int32)
    alike = pooled[CLOSEST] > bar
    found[alike] = anchors.columns[(anchors.bounds[items.owners] + pooled[ANCHOR].astype(np.int64))[alike]]
    return found


def citing(catalog: Catalog, anchors: Array, wording: str) -> list[str | None]:
    """`wording` has places for a verb and a title, as in "because you {} {}"."""
    verbs = [VERBS.get(domain, "chose") for domain in catalog.domains.names]
    cited = zip(anchors.tolist(), catalog.domains.codes[anchors].tolist(), strict=True)
    return [wording.format(verbs[domain], catalog.name(anchor)) if anchor >= 0 else None for anchor, domain in cited]


def searched_for(query: Query) -> str:
    return f"because you searched for {quoted(query.text)}"


def by_way_of(catalog: Catalog, cited: str, node: str) -> str:
    """A path through the graph."""
    return f"{cited} → {catalog.node_name(node)} → this"
