"""Abstract tags with no samples: a name is expanded to near words, which are clustered and compared with the text."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.numerics.spaces import unit
from warmfeed.signals.keys import codes
from warmfeed.tagging.batch import Encode

NEAR_WORDS, NEAR = 8, 0.45  # how many words expand a name, and from what cosine
CLUSTERS = 3
SUREST, HALFWAY, STEEPNESS = 0.65, 0.3, 10.0  # the curve from a cosine to a chance


@cache
def built_in() -> dict[str, list[str]]:
    topics = tomllib.loads(files(__package__).joinpath("topics.toml").read_text("utf-8"))
    return {name: words.split(", ") for name, words in topics.items()}


class Topics:
    """This suits coarse tags only, so its chances stay low enough for its finds to be reviewed."""

    def __init__(self, seeds: Mapping[str, Sequence[str]], encode: Encode) -> None:
        """`seeds` has each tag's name, with any words that are known to be near it."""
        listed = [word for name, words in built_in().items() for word in (name, *words)]
        words = list(dict.fromkeys([*listed, *seeds, *(word for near in seeds.values() for word in near)]))
        vectors, number = encode(words), {word: at for at, word in enumerate(words)}
        self.centre = vectors[: len(set(listed))].mean(axis=0)
        vectors = unit(vectors - self.centre)
        lexicon, centroids = vectors[: len(set(listed))], []
        for name, given in seeds.items():
            cosines = lexicon @ vectors[number[name]]
            near = np.argsort(-cosines, kind="stable")[:NEAR_WORDS]
            members = dict.fromkeys([number[name], *map(number.__getitem__, given), *near[cosines[near] >= NEAR]])
            near_vectors = vectors[list(members)]  # a cluster of one word would match by accident, were it not drawn in
            centroids.append(unit(_clusters(near_vectors) + 3 * unit(near_vectors.mean(axis=0, keepdims=True))))
        self.tags, self.centroids = codes(list(seeds)), np.concatenate(centroids)

    def chances(self, vectors: Array) -> Array:
        """[texts, tags], and zero for a text with no vector."""
        cosines = (unit(vectors - self.centre) @ self.centroids.T).reshape(len(vectors), -1, CLUSTERS).max(axis=2)
        return SUREST / (1 + np.exp(STEEPNESS * (HALFWAY - cosines))) * vectors.any(axis=1, keepdims=True)


def _clusters(vectors: Array) -> Array:
    """Spherical k-means, started from the first vector and those farthest from it."""
    centroids = vectors[:1]
    while len(centroids) < CLUSTERS:
        centroids = np.vstack([centroids, vectors[(vectors @ centroids.T).max(axis=1).argmin()]])
    for _ in range(5):
        members = (vectors @ centroids.T).argmax(axis=1) == np.arange(CLUSTERS)[:, None]
        centroids = unit(members @ vectors + 1e-3 * centroids)
    return centroids
