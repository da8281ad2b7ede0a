"""All sources' candidates for a batch of items, and what the ranker sees of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from warmfeed.numerics.rows import Array, Rows, positions
from warmfeed.signals.tokens import fold
from warmfeed.signals.units import CAPITAL, EDGE, JOINED, SPACE, UPPER, Spans, Texts, pairs
from warmfeed.tagging.batch import Batch, distinct
from warmfeed.tagging.source import Found, Source

# Of where a tag stands in its text; then the text's length; and last, of a tag that is not in it.
_WRITTEN = ("times", "whole", "title", "place", "units", "characters", "before", "after", "marks", "capital", "role")
CONTEXT = (*_WRITTEN, "length", "name", "overlap")


@dataclass(frozen=True)
class Candidates:
    items: Array  # in ascending order
    tags: Array  # uint64
    offered: Mapping[str, Array]  # by source: whether it proposed each
    measured: Mapping[str, Array]  # by source: float32 [its features, candidates]
    context: Array  # float32 [CONTEXT, candidates]

    @classmethod
    def stack(cls, parts: Sequence[Candidates], rows: Sequence[Array]) -> Candidates:
        """One part after another, with each part's items renumbered as its `rows`, which must all ascend."""
        return cls(
            np.concatenate([numbers[part.items] for part, numbers in zip(parts, rows, strict=True)]),
            np.concatenate([part.tags for part in parts]),
            {name: np.concatenate([part.offered[name] for part in parts]) for name in parts[0].offered},
            {name: np.hstack([part.measured[name] for part in parts]) for name in parts[0].measured},
            np.hstack([part.context for part in parts]),
        )

    def only(self, names: Sequence[str]) -> tuple[Candidates, Array]:
        """As if no other source had been asked, and which candidates those are."""
        kept = np.flatnonzero(np.any([self.offered[name] for name in names], axis=0))
        if len(names) == len(self.offered):
            return self, kept
        offered, measured = (
            {name: group[name][..., kept] for name in names} for group in (self.offered, self.measured)
        )
        some = replace(self, items=self.items[kept], tags=self.tags[kept], context=self.context[:, kept])
        return replace(some, offered=offered, measured=measured), kept

    def chances(self) -> Array:
        """Each source's own [sources, candidates], for those that it proposed."""
        return np.array([self.measured[name][0] * offered for name, offered in self.offered.items()])

    def features(self) -> Array:
        """Float32 [features, candidates]: what was measured, and how each chance stands among its item's."""
        starts = np.flatnonzero(np.diff(self.items, prepend=-1))
        sizes = np.diff(starts, append=len(self.items))
        chances = np.array([values[0] for values in self.measured.values()])
        chances = np.vstack([chances, np.sqrt(chances.clip(0)).mean(axis=0)])
        best = np.maximum.reduceat(chances, starts, axis=1).repeat(sizes, axis=1)
        places = np.empty(len(self.items))
        places[np.lexsort((-chances[-1], self.items))] = np.arange(len(places)) - starts.repeat(sizes)
        overall = [chances[-1], best[-1], places, np.sum(list(self.offered.values()), axis=0)]
        return np.vstack([*self.measured.values(), chances / (best + 1e-6), overall, self.context], dtype=np.float32)


class Names:
    """The known tags' spellings."""

    def __init__(self, tags: Array, names: Array) -> None:
        self.tags, self.names = tags, names

    def of(self, tags: Array, spelled: Mapping[int, str]) -> Array:
        """None for a tag that is neither known nor among `spelled`."""
        at = positions(self.tags, tags)
        names = np.array([spelled.get(tag) for tag in tags.tolist()], object)
        names[at >= 0] = self.names[at[at >= 0]]
        return names


def gather(sources: Mapping[str, Source], batch: Batch, known: Names, n: int = 0) -> tuple[Candidates, dict[int, str]]:
    """At least `n` from each source that has as many, and the names of tags that were made up."""
    found: dict[str, Found] = batch.found
    for name, source in sources.items():
        found[name] = source.find(batch)
    picks = {name: one.places < max(sources[name].places, n) for name, one in found.items()}
    items = np.concatenate([one.items[picks[name]] for name, one in found.items()])
    tags = np.concatenate([one.tags[picks[name]] for name, one in found.items()])
    once = distinct(items, tags)
    once = once[tags[once] != 0]
    items, tags = items[once], tags[once]
    keys = pairs(items, tags)
    offered = {
        name: positions(np.sort(pairs(one.items, one.tags)[picks[name]]), keys) >= 0 for name, one in found.items()
    }
    measured = {name: sources[name].measure(batch, one, items, tags).astype(np.float32) for name, one in found.items()}
    spelled = {tag: name for one in found.values() for tag, name in one.spelled.items()}
    return Candidates(items, tags, offered, measured, _context(batch.texts, items, tags, known, spelled)), spelled


def located(texts: Texts, items: Array, tags: Array) -> tuple[Spans, Array, Array]:
    """For each candidate that stands in its text: a run, of whole words if any is, its number, and how often."""
    keys = pairs(items, tags)
    order = keys.argsort()
    runs, at = texts.matches(keys[order], own=True)
    broken = ~(texts.units["opens"][runs.firsts] & texts.units["closes"][runs.lasts])
    preferred = broken.argsort(kind="stable")
    at, first, counts = np.unique(at[preferred], return_index=True, return_counts=True)
    return runs.where(preferred[first]), order[at], counts


def _context(texts: Texts, items: Array, tags: Array, known: Names, spelled: Mapping[int, str]) -> Array:
    runs, written, counts = located(texts, items, tags)
    first, last = texts.units[runs.firsts], texts.units[runs.lasts]
    marks = np.cumsum(~np.isin(texts.units["before"], (JOINED, SPACE)))
    context = np.zeros((len(CONTEXT), len(items)), np.float32)
    context[: len(_WRITTEN), written] = [
        counts,
        first["opens"] + 2 * last["closes"],
        first["title"],
        texts.places[runs.firsts],
        runs.counts,
        last["end"] - first["start"],
        _mark(first["before"]),
        _mark(last["after"]),
        marks[runs.lasts] - marks[runs.firsts],
        np.isin(first["shape"], (CAPITAL, UPPER)),
        np.minimum(first["role"], last["role"]),
    ]
    context[-3] = texts.sizes[items]
    absent = np.flatnonzero(context[0] == 0)
    context[-2:, absent] = _overlap(texts, items[absent], tags[absent], known, spelled)
    return context


def _mark(marks: Array) -> Array:
    """From no boundary to the clearest."""
    quoting = np.isin(marks, list(map(ord, '《》「」『』“”"')))
    kinds = [
        marks == JOINED,
        marks == SPACE,
        marks == ord("#"),
        quoting,
        np.isin(marks, list(map(ord, "【】[]"))),
        marks == EDGE,
    ]
    return np.select(kinds, [0, 1, 6, 5, 4, 3], 2)


def _overlap(texts: Texts, items: Array, tags: Array, known: Names, spelled: Mapping[int, str]) -> Array:
    """The length of each tag's name, and the share of its pairs of characters that the text has."""
    distinct_tags, inverse = np.unique(tags, return_inverse=True)
    names = _pairs_of_characters([name or "" for name in known.of(distinct_tags, spelled)]).take(inverse)
    text = _pairs_of_characters(texts.strings.tolist())
    held = np.unique(pairs(text.owners, text.columns.astype(np.uint64)))
    shared = positions(held, pairs(items[names.owners], names.columns.astype(np.uint64))) >= 0
    return np.array([names.sizes, names.sums(shared) / np.maximum(names.sizes, 1)])


def _pairs_of_characters(strings: list[str]) -> Rows:
    strings = ["".join(fold(string).split()) for string in strings]
    characters = np.frombuffer("".join(strings).encode("utf-32-le", "replace") + bytes(4), np.int32)
    rows = Rows.of(np.array([len(string) for string in strings], np.int64), characters[:-1] * 65_599 + characters[1:])
    return rows.head(rows.sizes - 1)
