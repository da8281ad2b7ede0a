"""The channel that places every item, liked yet or not, in a space of who likes what."""

from typing import ClassVar

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.numerics.spaces import ridge_duals, spectral_factors, unit
from warmfeed.recall.catalog import SPACES, Catalog
from warmfeed.recall.channel import Corpus, Learned
from warmfeed.recall.channels.vectors import Space

DIMENSIONS = 64
TRUSTED_FROM = 10  # fans
GUESS = 1.0  # how much its content says of an item, beside that many fans
RIDGE = 2.0
VECTORS = 0.5  # the say of content vectors, beside that of each kind of term


class Factors(Space):
    """A smooth summary of who likes what, which links items that share no fan.

    An item with few fans is placed by kernel ridge regression from its content. Learned: `vectors`, already scaled by
    how far they are trusted, and the regression's `duals`.
    """

    name: ClassVar[str] = "factors"
    weight: ClassVar[float] = 0.3
    places: ClassVar[tuple[int, int]] = (15, 35)
    optional: ClassVar[bool] = True
    wording: ClassVar[str] = "because you {} {}"

    @classmethod
    def _learn(cls, corpus: Corpus) -> Learned:
        vectors = spectral_factors(corpus.together, DIMENSIONS)
        trust = (np.minimum(corpus.activity.fans, TRUSTED_FROM) / TRUSTED_FROM * vectors.any(axis=1)).astype(np.float32)
        content = _Content(corpus.catalog)
        duals = ridge_duals(content.spread, vectors, trust, RIDGE) if content.blocks else vectors[:, :0]
        return {"vectors": vectors * trust[:, None], "duals": duals}

    @classmethod
    def _placed(cls, learned: Learned, catalog: Catalog) -> Array:
        if "placed" in learned:
            return learned["placed"]
        vectors, duals = (
            np.pad(learned[k], ((0, catalog.size - len(learned[k])), (0, 0))) for k in ("vectors", "duals")
        )
        if duals.any():
            vectors = vectors + GUESS * unit(_Content(catalog).spread(duals))
        return unit(vectors)

    def prepare(self) -> Learned:
        return {"placed": self.vectors}


class _Content:
    def __init__(self, catalog: Catalog) -> None:
        self.blocks = [
            terms.shared.to_matrix(len(terms.common)) for terms in catalog.terms.values() if len(terms.common)
        ]
        for name in SPACES:
            if (vectors := catalog.space(name)) is not None:
                given = vectors.any(axis=1, keepdims=True)
                block = vectors - vectors.sum(axis=0) / np.float32(max(given.sum(), 1))  # the one copy that is made
                block *= VECTORS * given / np.sqrt(np.einsum("ij,ij->i", block, block))[:, None].clip(1e-9)
                self.blocks.append(block)

    def spread(self, values: Array) -> Array:
        """`values` [items, dimensions] times the items' matrix of likeness, which is never formed."""
        return sum((block @ (block.T @ values) for block in self.blocks), np.zeros_like(values))
