"""The categories, as paths. Only whole paths are predicted, so a child cannot contradict its parent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.signals.tokens import fold

MOST = 1_000
DEEPEST = 8


def paths(cell: str | None) -> list[str]:
    """An item may have several categories, joined by `|`."""
    cut = ([name for name in map(str.strip, path.split("/")) if name][:DEEPEST] for path in (cell or "").split("|"))
    return ["/".join(names) for names in cut if names]


@dataclass(frozen=True)
class Tree:
    leaves: Sequence[str]

    @classmethod
    def of(cls, labels: Iterable[str | None], named: Iterable[str | None] = ()) -> Tree:
        """The commonest, each in its commonest spelling. One that is only `named` is no leaf if it has a child."""
        counts: Counter[str] = Counter()
        for cell, count in Counter(labels).items():
            counts.update(dict.fromkeys(paths(cell), count))
        others = [path for cell in dict.fromkeys(named) for path in paths(cell)]
        parents = {fold(above) for path in (*counts, *others) for above in _ancestry(path)[:-1]}
        spelled: dict[str, str] = {}
        for path in (*(path for path, _ in counts.most_common()), *(p for p in others if fold(p) not in parents)):
            spelled.setdefault(fold(path), path)
        return cls(sorted(list(spelled.values())[:MOST]))

    @cached_property
    def nodes(self) -> list[str]:
        """Leaves and their ancestors, the shallowest first."""
        spelled = {fold(node): node for leaf in reversed(self.leaves) for node in _ancestry(leaf)}
        return sorted(spelled.values(), key=lambda node: (node.count("/"), node))

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {fold(node): at for at, node in enumerate(self.nodes)}

    @cached_property
    def under(self) -> Array:
        """Float32 [leaves, nodes]: whether a leaf is a node, or below it."""
        under = np.zeros((len(self.leaves), len(self.nodes)), np.float32)
        for at, leaf in enumerate(self.leaves):
            under[at, [self.numbers[fold(node)] for node in _ancestry(leaf)]] = 1
        return under

    @property
    def tops(self) -> Array:
        """The same for the nodes that have no parent."""
        return self.under[:, : sum("/" not in node for node in self.nodes)]

    def shares(self, cells: Sequence[str | None], exactly: bool = True) -> Array:
        """Float32 [cells, leaves]. A row sums to 1, or to 0 if it names no node. A parent stands for all below it."""
        own, distinct = {fold(leaf): at for at, leaf in enumerate(self.leaves)}, list(dict.fromkeys(cells))
        shares = np.zeros((len(distinct), len(self.leaves)), np.float32)
        for row, cell in enumerate(distinct):
            for path in map(fold, paths(cell)):
                if exactly and path in own:
                    shares[row, own[path]] = 1
                elif path in self.numbers:
                    shares[row] += self.under[:, self.numbers[path]]
        places = {cell: row for row, cell in enumerate(distinct)}
        return (shares / shares.sum(axis=1, keepdims=True).clip(1))[[places[cell] for cell in cells]]

    def surest(self, chances: Array, least: float) -> tuple[list[str | None], Array]:
        """The deepest node above the likeliest leaf that has at least that chance, and its chance."""
        sums = (chances @ self.under).clip(max=0.999)
        allowed = (self.under[chances.argmax(axis=1)] > 0) & (sums >= least)
        best = len(self.nodes) - 1 - allowed[:, ::-1].argmax(axis=1)
        found = zip(best.tolist(), allowed.any(axis=1).tolist(), strict=True)
        sure = np.where(allowed.any(axis=1), sums[np.arange(len(best)), best], np.nan)
        return [self.nodes[node] if any_ else None for node, any_ in found], sure


def _ancestry(path: str) -> list[str]:
    names = path.split("/")
    return ["/".join(names[: depth + 1]) for depth in range(len(names))]
