"""CCL: the two sides of one session should agree, learned against queues of other users' sessions as in MoCo."""

from __future__ import annotations

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from warmfeed.nn.loop import Plan, fit
from warmfeed.numerics.rows import Array, Rows
from warmfeed.ranking.features import ITEM_FACTS
from warmfeed.ranking.semi.inputs import SIDES, Pasts, Reader, laid_out, numbered
from warmfeed.ranking.semi.network import WIDTH, Encoders
from warmfeed.recall.towers.things import MAIN, Things
from warmfeed.recall.trail import Trail

MOMENTUM, TEMPERATURE, QUEUE = 0.99, 0.2, 1024
SESSIONS_AT_ONCE, EPOCHS, LEAST_STEPS, MOST_STEPS, RATE = 128, 6, 100, 600, 5e-3
PAUSES = (1, 24, 24 * 7, 24 * 30, np.inf)  # in time blocks: the shortest that gives enough pairs ends a session
ENOUGH, LEAST = 5_000, 200
RIVALS = 100  # among which a held-out session's other side is looked for


class Sessions(NamedTuple):
    """Those that have likes on both sides."""

    pasts: Pasts
    users: Array

    @classmethod
    def of(cls, reader: Reader, liked: Trail, block: float) -> Sessions:
        steps, found = liked.steps, []
        main, pauses = reader.things.domains(steps.columns) == MAIN, -np.diff(liked.time, prepend=0)
        for pause in PAUSES:
            starts = np.flatnonzero((steps.places == 0) | (pauses > pause * block))
            sessions = steps._replace(bounds=np.append(starts, len(main)))
            found.append((sessions, np.flatnonzero((sessions.sums(main) > 0) & (sessions.sums(~main) > 0))))
        most = min(max(len(paired) for _, paired in found) // 2, ENOUGH)
        sessions, paired = next((sessions, paired) for sessions, paired in found if len(paired) >= most)
        paired = paired[: MOST_STEPS * SESSIONS_AT_ONCE]  # of the most recently active users
        trail = Trail(sessions.take(paired), liked.time[sessions.entries(paired)], liked.queries)
        sides = reader.sides(trail, np.zeros((reader.things.catalog.size, ITEM_FACTS), np.float32))
        return cls(Pasts(sides, np.zeros((len(paired), 0)), liked.queries), steps.owners[sessions.bounds[paired]])

    def take(self, sessions: Array) -> Sessions:
        return Sessions(self.pasts.take(sessions), self.users[sessions])

    def inputs(self, things: Things) -> dict[str, Array]:
        named: list[Rows] = [side.things for side in self.pasts.sides]
        described, places = numbered(things, self.pasts.queries, *named)
        return described | laid_out(self.pasts.sides, places) | {"users": self.users}


class Contrast(nn.Module):
    queues: Tensor  # [sides, QUEUE, width], the oldest keys last
    queued_users: Tensor  # -1 for an empty place

    def __init__(self, encoders: Encoders) -> None:
        super().__init__()
        self.queries, self.keys = encoders, deepcopy(encoders).requires_grad_(False)
        self.register_buffer("queues", torch.zeros(SIDES, QUEUE, WIDTH))
        self.register_buffer("queued_users", torch.full((QUEUE,), -1))

    def forward(self, users: Tensor, **inputs: Tensor) -> Tensor:
        scores = self.scores(users, inputs)
        return cross_entropy(scores.flatten(0, 1), torch.arange(len(users), device=users.device).repeat(SIDES))

    def scores(self, users: Tensor, inputs: dict[str, Tensor]) -> Tensor:
        """Of each side's queries with the other's keys [sides, sessions, sessions + QUEUE], which join the queues."""
        with torch.no_grad():
            for key, query in zip(self.keys.parameters(), self.queries.parameters(), strict=True):
                key.lerp_(query, 1 - MOMENTUM)
            keys = torch.cat([pooled(self.keys, inputs), self.queues], 1)
        owners = torch.cat([users, self.queued_users])
        self.queues, self.queued_users = keys[:, :QUEUE], owners[:QUEUE]
        # A user's other sessions are no negatives.
        closed = (owners == users.unsqueeze(1)) | (owners < 0)
        closed.diagonal().fill_(False)
        scores = pooled(self.queries, inputs) @ keys.flip(0).transpose(1, 2) / TEMPERATURE
        return scores.masked_fill(closed, -torch.inf)


def pooled(encoders: Encoders, inputs: dict[str, Tensor]) -> Tensor:
    """Each side's states, max-pooled, centred and of unit length [sides, sessions, width]."""
    sides = [states.masked_fill(~filled.unsqueeze(2), -torch.inf)[:, 1:] for states, filled, *_ in encoders(inputs)[1]]
    both = torch.stack([states.amax(1) for states in sides])
    return normalize(both - both.mean(1, keepdim=True), dim=2)  # maxima have so much in common that it hides the rest


def pretrain(encoders: Encoders, things: Things, sessions: Sessions) -> None:
    rng, count = np.random.default_rng(0), len(sessions.users)
    epochs = max(EPOCHS, LEAST_STEPS * SESSIONS_AT_ONCE // count)
    order = np.concatenate([rng.permutation(count) for _ in range(epochs)])[: MOST_STEPS * SESSIONS_AT_ONCE]
    batches = np.array_split(order, len(order) // SESSIONS_AT_ONCE + 1)
    plan = Plan("sequence encoders", batches, lambda some: sessions.take(some).inputs(things), RATE, halved=False)
    fit(Contrast(encoders), plan)


def matched(encoders: Encoders, things: Things, sessions: Sessions) -> dict[str, float]:
    """How often one side of a session finds the other first, among those of up to `RIVALS` users."""
    _, firsts = np.unique(sessions.users, return_index=True)
    firsts, hits = np.random.default_rng(0).permutation(firsts)[: 20 * RIVALS], 0
    groups = np.array_split(firsts, -(-len(firsts) // RIVALS))
    for group in groups:
        with torch.no_grad():
            inputs = {name: torch.from_numpy(array) for name, array in sessions.take(group).inputs(things).items()}
            main, other = pooled(encoders.eval(), inputs).numpy()
        hits += sum(int(((main @ other.T).argmax(axis) == np.arange(len(group))).sum()) for axis in (0, 1))
    return {"matched": hits / (2 * len(firsts)), "by_chance": len(groups) / len(firsts)}
