"""The Transformer's two sources: the tags that it writes, and the spans that it extracts.

Its model and its training are in `networks.transformer` and `networks.writing`.
"""

from functools import cached_property
from typing import ClassVar

import numpy as np

from warmfeed.nn.session import Graph
from warmfeed.numerics.packing import unpacked_text
from warmfeed.numerics.rows import Array
from warmfeed.signals.keys import codes
from warmfeed.signals.units import Spans, is_unspaced, pairs
from warmfeed.tagging.batch import Batch, Examples
from warmfeed.tagging.source import Found, Learned, Source, Training, best_scores
from warmfeed.tagging.sources.network import context_of
from warmfeed.tagging.sources.symbols import LONGEST_TAG, SPECIAL, Read

READ_OUTPUTS = ("spans", "memory", "crossed", "cache", "whole", "following")
STEP_OUTPUTS = ("longer_cache", "following")
BEAMS = 4
LEAST_CHANCE = 0.004  # of a span, and of the start of a tag that is still worth writing out


def reading_context(batch: Batch, rows: Array, learned: Learned) -> dict[str, Array]:
    """With the cover and at least one frame, which are single zeros for a tagger that reads no pictures."""
    given = np.zeros((len(rows), 1, 1)) if batch.pictures is None else batch.pictures[rows]
    pictures = np.pad(given.astype(np.float32), ((0, 0), (0, int(given.shape[1] < 2)), (0, 0)))
    return context_of(batch, rows, learned) | {"pictures": pictures}


class _Reading(Source):
    neural: ClassVar[bool] = True

    @cached_property
    def _read(self) -> Graph:
        return Graph(self.learned["read"])

    def read(self, batch: Batch) -> dict[str, Array]:
        """The inputs and outputs of the encoder and of the decoder's first step."""
        if "read" not in batch.shared:
            rows = np.arange(batch.size)
            inputs = Read.of(batch.texts, self.learned).inputs(rows) | reading_context(batch, rows, self.learned)
            batch.shared["read"] = inputs | self._read(**inputs)
        return batch.shared["read"]


class Generator(_Reading):
    """Learned: the graphs `read` and `step`, their vocabularies, and the `usual` count of tags on an item."""

    name: ClassVar[str] = "generator"
    places: ClassVar[int] = 30

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        from warmfeed.tagging.networks.writing import learn

        return learn(examples, training)

    def __init__(self, learned: Learned) -> None:
        super().__init__(learned)
        self.step, self.names = Graph(learned["step"]), unpacked_text(learned["names"]).to_list()

    def find(self, batch: Batch) -> Found:
        read = self.read(batch)
        whole, written = best_scores(read["whole"].copy()), self._search(read)
        names = [self._name(batch, item, symbols) for item, symbols, _ in written]
        items = np.concatenate([whole.owners, np.array([item for item, _, _ in written], np.int64)])
        tags = np.concatenate([self.learned["tags"][whole.columns], spelled := codes(names)])
        # One tag may come whole and also unit by unit.
        _, first, inverse = np.unique(pairs(items, tags), return_index=True, return_inverse=True)
        chances = np.bincount(inverse, np.concatenate([whole.values, [chance for _, _, chance in written]]))
        found = Found.of(items[first], tags[first], -np.expm1(-self.learned["usual"] * chances))
        return found._replace(spelled=dict(zip(spelled.tolist(), names, strict=True)))

    def _search(self, read: dict[str, Array]) -> list[tuple[int, list[int], float]]:
        """A beam search of all items at once, giving each tag's item, symbols and probability.

        Every beam's keys and values stay in its item's cache, and a mask says which of them are its own ancestors'.
        """
        state = {name: read[name] for name in ("cache", "memory", "crossed", "units", "symbols")}
        items = np.arange(len(read["units"]))
        following, paths = read["following"].copy(), np.zeros((len(items), 1, 0), np.int64)
        ancestors = np.ones((len(items), 1, 1), bool)  # [items, beams, places in the cache]
        tags: list[tuple[int, list[int], float]] = []
        for step in range(1, LONGEST_TAG + 1):
            following[..., :SPECIAL] = 0
            best = best_scores(following.reshape(len(items), -1), BEAMS)
            best = best.where(best.values >= LEAST_CHANCE)
            if not len(going := np.flatnonzero(best.sizes)):
                break
            best, items = best.take(going), items[going]
            chances, (parents, written) = (
                best.dense(best.values),
                np.divmod(best.dense(best.columns), following.shape[2]),
            )
            written, beams = written.astype(np.int64), written.shape[1]
            paths = np.dstack([paths[going[:, None], parents], written])
            itself = np.broadcast_to(np.eye(beams, dtype=bool), (len(items), beams, beams))
            ancestors = np.dstack([ancestors[going[:, None], parents], itself])
            state = {name: array[going] for name, array in state.items()}
            result = self.step(written=written, steps=np.full_like(written, step), allowed=ancestors, **state)
            state["cache"], following = result["longer_cache"], result["following"] * chances[..., None]
            ended = following[..., 0] >= LEAST_CHANCE / 4
            tags += zip(
                items[ended.nonzero()[0]].tolist(), paths[ended].tolist(), following[..., 0][ended], strict=True
            )
        return tags

    def _name(self, batch: Batch, item: int, symbols: list[int]) -> str:
        texts, name = batch.texts, ""
        for symbol in symbols:
            if symbol < len(self.names):
                word = self.names[symbol]
            else:
                unit = texts.units[texts.bounds[item] + symbol - len(self.names)]
                word = texts.strings[item][unit["start"] : unit["end"]]
            name += word if not name or is_unspaced(word) or is_unspaced(name[-1]) else f" {word}"
        return name


class Extractor(_Reading):
    """Every short span, by its likeness to the self-attention encoding of its text and to the item's category."""

    name: ClassVar[str] = "extractor"
    model: ClassVar[str] = Generator.name
    places: ClassVar[int] = 10

    def find(self, batch: Batch) -> Found:
        read, texts = self.read(batch), batch.texts
        items, places, lengths = (read["spans"] >= LEAST_CHANCE).nonzero()
        within = places + lengths < np.count_nonzero(read["units"], axis=1)[items]
        runs = Spans(items, texts.bounds[items] + places, lengths + 1).where(within)
        chances = read["spans"][items, places, lengths][within]
        one_field = texts.units["title"][runs.firsts] == texts.units["title"][runs.lasts]
        runs = runs.where(one_field)
        return Found.of(runs.texts, texts.codes(runs), chances[one_field])
