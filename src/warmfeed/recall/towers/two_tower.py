"""The two-tower model: an item tower from content, and a user tower over likes in every domain and over searches."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, embedding, normalize

from warmfeed.nn.blocks import feed_forward
from warmfeed.nn.export import exported
from warmfeed.nn.loop import Plan, fit, seeded, set_weights, weights_of
from warmfeed.numerics.rows import Array
from warmfeed.recall.channel import Learned
from warmfeed.recall.channels.two_tower import GAPS, gaps, id_rows
from warmfeed.recall.towers import sampling
from warmfeed.recall.towers.describer import Describer
from warmfeed.recall.towers.inputs import LENGTH
from warmfeed.recall.towers.things import DOMAINS, Things
from warmfeed.recall.trail import Trail

WIDTH, POOLS = 64, 3
ID_DROPOUT, DROPOUT = 0.3, 0.2
SHARPNESS = 8.0  # turns cosines into log odds
RATE = 4e-3


class Network(nn.Module):
    def __init__(self, things: Things, ids: int) -> None:
        super().__init__()
        self.describer, self.ids = Describer(things, WIDTH), nn.Embedding(ids + 1, WIDTH, padding_idx=0)
        nn.init.zeros_(self.ids.weight)
        # What each pool makes of a step's place from the end, of the time since, of its domain and of its weight.
        self.places = nn.Parameter(-torch.arange(LENGTH).unsqueeze(1) * torch.logspace(0, -1.5, POOLS))
        self.gaps, self.domains = nn.Parameter(torch.zeros(GAPS, POOLS)), nn.Parameter(torch.zeros(DOMAINS, POOLS))
        self.strength = nn.Parameter(torch.full((POOLS,), 0.5))
        self.mixing, self.feed = nn.Linear(POOLS * WIDTH, WIDTH), feed_forward(POOLS * WIDTH, 2 * WIDTH, WIDTH)
        with torch.no_grad():
            self.mixing.weight.copy_(torch.eye(WIDTH).repeat(1, POOLS) / POOLS)

    def things(self, ids: Tensor, contents: Tensor, terms: Tensor, shares: Tensor, domains: Tensor) -> Tensor:
        """An id is dropped at random, so that the tower knows what to do with a new item or a query."""
        if self.training:
            ids = ids * (torch.rand(ids.shape, device=ids.device) >= ID_DROPOUT)
        return normalize(self.describer(contents, terms, shares, domains) + self.ids(ids), dim=-1, eps=1e-3)

    def users(self, vectors: Tensor, domains: Tensor, weights: Tensor, places: Tensor, gaps: Tensor) -> Tensor:
        """A vector for each moment. `places` and `gaps` [users, moments, steps] look back; place -1 is no step."""
        own = embedding(domains, self.domains) + weights.clamp(min=0.1).log().unsqueeze(2) * self.strength
        scores = embedding(places.clamp(min=0), self.places) + embedding(gaps, self.gaps) + own.unsqueeze(1)
        pools = (scores - 1e4 * (places < 0).unsqueeze(3)).transpose(2, 3).softmax(-1)  # [users, moments, pools, steps]
        pooled = (pools.flatten(1, 2) @ dropout(vectors, DROPOUT, self.training)).reshape(*places.shape[:2], -1)
        return SHARPNESS * (self.mixing(pooled) + self.feed(pooled))

    def forward(
        self, steps: Tensor, weights: Tensor, places: Tensor, gaps: Tensor,
        targets: Tensor, offsets: Tensor, answers: Tensor, worth: Tensor, **things: Tensor,
    ) -> Tensor:  # fmt: skip
        """The softmax loss among the items of each answer's domain. `steps` and `targets` are places in `things`."""
        table, domains, asked = self.things(**things), things["domains"], answers >= 0
        users = self.users(embedding(steps, table), domains[steps], weights, places, gaps)[asked]
        apart = domains[targets] != torch.arange(DOMAINS, device=steps.device).unsqueeze(1)
        offsets = (offsets - 30.0 * apart)[domains[targets[answers[asked]]]]
        losses = cross_entropy(
            torch.addmm(offsets, users, embedding(targets, table).T), answers[asked], reduction="none"
        )
        return losses @ worth[asked] / worth[asked].sum().clamp(min=1e-6)


@dataclass(frozen=True)
class Lessons:
    things: Things
    liked: Array  # the items that have an embedding of their own
    trail: Trail  # likes and searches

    @property
    def size(self) -> int:
        return sampling.followers(self.trail.steps) if len(self._ever_liked) else 0

    @cached_property
    def _shares(self) -> Array:
        items = self.trail.steps.columns[self.trail.steps.columns >= 0]
        return np.bincount(items, minlength=self.things.catalog.size) / max(len(items), 1)

    @cached_property
    def _ever_liked(self) -> Array:
        return np.flatnonzero(self._shares)

    @cached_property
    def _ids(self) -> Array:
        return id_rows(self.liked, self.things.catalog.size)

    def trained(self, likes: float, threads: int, start: Learned | None = None, users: int | None = None) -> Learned:
        """The weights after so many `likes` of the first `users`. Going on from a `start` takes a lower rate."""
        batches = sampling.batches(self.trail.steps, likes, 1, np.random.default_rng(0), users)
        with seeded(threads):
            network = self._network(start)
            fit(network, Plan("two-tower channel", batches, self._inputs, RATE * (0.5 if start else 1), halved=False))
        return weights_of(network)

    def learned(self, weights: Learned) -> Learned:
        """What the channel is bound from."""
        steps, back = np.ones((2, 3), np.int64), np.ones((2, 1, 3), np.int64)
        users: dict[str, Array] = {
            "vectors": np.ones((2, 3, WIDTH), np.float32),
            "domains": steps,
            "weights": steps.astype(np.float32),
        }
        things = {"ids": np.zeros(1, np.int64)} | self.things.described(np.arange(1))
        with seeded(1), torch.no_grad():
            network = self._network(weights).eval()
            return self.things.learned | {
                "liked": self.liked,
                "things": exported(network, "things", things, ["vectors"]),
                "users": exported(network, "users", users | {"places": back, "gaps": back}, ["users"]),
            }

    def _network(self, start: Learned | None) -> Network:
        network = Network(self.things, len(self.liked))
        if start:
            set_weights(network, start)
        return network

    def _inputs(self, pieces: Array) -> dict[str, Array]:
        liked = self.trail.steps
        step = sampling.Step.of(liked, pieces, self._shares, self._ever_liked, 0)
        things, places = np.unique(np.append(liked.columns[step.entries], step.items), return_inverse=True)
        back, time = np.arange(step.entries.shape[1]), self.trail.time[step.entries]
        return self.things.described(things, self.trail.queries) | {
            "ids": self._ids[things.clip(-1)],
            "steps": places[: step.entries.size].reshape(step.entries.shape),
            "weights": liked.values[step.entries],
            "places": np.tile((back[:, None] - back).clip(-1), (len(pieces), 1, 1)),
            "gaps": gaps(time[:, :, None] - time[:, None]),
            "targets": places[step.entries.size :],
            "offsets": step.offsets,
            "answers": step.answers,
            "worth": liked.values[step.wanted],
        }
