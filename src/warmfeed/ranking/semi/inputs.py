"""What SEMI reads of a user and of their candidates, alike in training and in use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warmfeed.numerics.rows import Array, Rows
from warmfeed.ranking.features import ITEM_FACTS, Features
from warmfeed.recall.batch import Batch
from warmfeed.recall.towers.things import MAIN, Things
from warmfeed.recall.trail import Query, Trail

LENGTH = 16  # steps of each side: the main domain, and everything else
SIDES = 2
AGES = 16  # bands of a block's age in blocks, each twice as long as the one before
STEP_FACTS = ITEM_FACTS + 3


class Side(NamedTuple):
    """One side of some users' histories, newest first."""

    things: Rows  # as in a `Trail`
    facts: Array  # float32 [steps, STEP_FACTS]: the item's statistics, and what the user made of it
    blocks: Array  # int64 [steps, 2]: the place of its time block from 1, and that block's band of age

    def take(self, users: Array) -> Side:
        entries = self.things.entries(users)
        return Side(self.things.take(users), self.facts[entries], self.blocks[entries])

    def where(self, keep: Array) -> Side:
        return Side(self.things.where(keep), self.facts[keep], self.blocks[keep])


class Pasts(NamedTuple):
    sides: tuple[Side, ...]
    users: Array  # float32 [users, USER_FACTS]
    queries: Sequence[Query]

    @classmethod
    def stack(cls, parts: Sequence[Pasts]) -> Pasts:
        offsets, sides = np.cumsum([0, *(len(part.queries) for part in parts[:-1])]), []
        for pieces in zip(*(part.sides for part in parts), strict=True):
            things, facts, blocks = zip(*pieces, strict=True)
            joined, shifts = Rows.stack(things), offsets.repeat([len(rows.columns) for rows in things])
            joined = joined._replace(columns=(joined.columns - shifts * (joined.columns < 0)).astype(np.int32))
            sides.append(Side(joined, np.vstack(facts), np.vstack(blocks)))
        return cls(tuple(sides), np.vstack([part.users for part in parts]), [q for part in parts for q in part.queries])

    def take(self, users: Array) -> Pasts:
        return Pasts(tuple(side.take(users) for side in self.sides), self.users[users], self.queries)


class Cases(NamedTuple):
    pasts: Pasts
    targets: Rows  # users x items; in training, the value is the weight of what the user did
    facts: Array  # float32 [targets, ITEM_FACTS]

    @classmethod
    def stack(cls, parts: Sequence[Cases]) -> Cases:
        pasts, targets, facts = zip(*parts, strict=True)
        return cls(Pasts.stack(pasts), Rows.stack(targets), np.vstack(facts))

    def take(self, users: Array) -> Cases:
        return Cases(self.pasts.take(users), self.targets.take(users), self.facts[self.targets.entries(users)])

    def where(self, keep: Array) -> Cases:
        return Cases(self.pasts, self.targets.where(keep), self.facts[keep])

    def groups(self, most: int, order: Array) -> list[Array]:
        """The users of `order` in runs that hold about `most` targets and steps, when laid out side by side."""
        sizes, groups, first, widest = self.targets.sizes[order] + LENGTH, [], 0, 0
        for at, size in enumerate(sizes.tolist()):
            if at > first and (at + 1 - first) * max(widest, size) > most:
                groups.append(order[first:at])
                first, widest = at, 0
            widest = max(widest, size)
        return [*groups, order[first:]] if len(order) else []


@dataclass(frozen=True)
class Reader:
    things: Things
    block: float  # seconds; with 0, all steps are in one block

    def cases(self, features: Features, batch: Batch, targets: Rows) -> Cases:
        sides = self.sides(batch.trail, features.item_facts)
        pasts = Pasts(sides, features.user_facts(batch), batch.trail.queries)
        return Cases(pasts, targets, features.item_facts[targets.columns])

    def sides(self, trail: Trail, item_facts: Array) -> tuple[Side, ...]:
        """Each domain's likes, and what was passed over there, take their side's places in turn."""
        domains, liked = self.things.domains(trail.steps.columns), trail.steps.values > 0
        sides = []
        for mine in (domains == MAIN, domains != MAIN):
            if not mine.any():
                nothing = np.empty((0, STEP_FACTS), np.float32), np.empty((0, 2), np.int64)
                sides.append(Side(Rows.empty(trail.steps.height), *nothing))
                continue
            steps, time, _ = trail.where(mine).in_turns((2 * domains + liked)[mine], LENGTH)
            newest = trail.time[trail.steps.bounds[steps.owners]]
            statistics = item_facts[steps.columns.clip(0)] * (steps.columns >= 0)[:, None]
            outcomes = np.column_stack([steps.values > 0, steps.values.clip(0, 4) / 2, steps.values.clip(-4, 0) / 2])
            sides.append(
                Side(steps, np.hstack([statistics, outcomes], dtype=np.float32), self._blocks(steps, time, newest))
            )
        return tuple(sides)

    def _blocks(self, steps: Rows, time: Array, newest: Array) -> Array:
        """Only blocks that hold a step are counted, so in a log that is dated by day they are days."""
        back = np.nan_to_num(newest // self.block - time // self.block).clip(0) if self.block else np.zeros(len(time))
        changes = np.cumsum(np.diff(back, prepend=0) != 0)
        places = 1 + changes - changes[steps.bounds[steps.owners]]
        return np.column_stack([places, np.log2(1 + back).clip(max=AGES - 1)]).astype(np.int64)


def laid_out(sides: Sequence[Side], vectors: Sequence[Array]) -> dict[str, Array]:
    """By the names that the network takes them under. `vectors` has an entry for each step of each side."""
    return {
        f"{name}{number}": side.things.dense(array)
        for number, (side, held) in enumerate(zip(sides, vectors, strict=True))
        for name, array in (("vectors", held), ("facts", side.facts), ("blocks", side.blocks))
    }


def numbered(things: Things, queries: Sequence[Query], *named: Rows) -> tuple[dict[str, Array], list[Array]]:
    """For training: the things that occur, each described once, and the entries of `named` as places among them."""
    distinct, places = np.unique(np.concatenate([[0], *(rows.columns for rows in named)]), return_inverse=True)
    cuts = np.cumsum([len(rows.columns) for rows in named[:-1]])
    return things.described(distinct, queries), np.split(places[1:], cuts)
