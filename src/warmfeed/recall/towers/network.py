"""The tower: causal self-attention over a history (Kang and McAuley, 2018), joined by its anchors' pooled edges."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, embedding

from warmfeed.nn.blocks import HEADS, EncoderLayer, mask_of
from warmfeed.recall.towers.aggregators import AGGREGATORS
from warmfeed.recall.towers.inputs import LENGTH, Design

WIDTH = 64
ID_DROPOUT, DROPOUT = 0.15, 0.3


class Tower(nn.Module):
    def __init__(self, design: Design, ids: int, dimensions: int) -> None:
        super().__init__()
        self.design = design
        self.ids, self.content = nn.Embedding(ids, WIDTH, padding_idx=0), nn.Linear(dimensions, WIDTH, bias=False)
        nn.init.zeros_(self.ids.weight)  # so that an item that training never meets is its content alone
        self.entering, self.layer, self.leaving = nn.LayerNorm(WIDTH), EncoderLayer(WIDTH), nn.LayerNorm(WIDTH)
        slopes = 2.0 ** -torch.arange(HEADS).unsqueeze(1) / 2
        self.distances = nn.Parameter(-slopes * torch.arange(LENGTH))  # what each head makes of a step back
        self.pooling = nn.Parameter(-0.25 * torch.arange(LENGTH))
        self.aggregator = AGGREGATORS[design.aggregator or "ripple"](WIDTH)
        self.joining, self.describing = nn.Linear(WIDTH, WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)
        self.further, self.pooled = nn.Linear(WIDTH, WIDTH, bias=False), nn.LayerNorm(WIDTH)
        for layer in (self.joining, self.describing):
            nn.init.eye_(layer.weight)
        nn.init.constant_(self.pooled.weight, 0.3)
        nn.init.constant_(self.leaving.weight, 0.5)

    def nodes(self, ids: Tensor, contents: Tensor) -> Tensor:
        """An id is dropped at random, so that the tower knows what to do with a new item."""
        if self.training:
            ids = ids * (torch.rand(ids.shape, device=ids.device) >= ID_DROPOUT)
        return self.ids(ids) + self.content(contents)

    def targets(self, heads: Tensor, tails: Tensor, relations: Tensor, weights: Tensor) -> Tensor:
        """What a user's vector is multiplied with: an item, and the entities that it has."""
        shares = weights / (weights.sum(1, keepdim=True) + 0.3)
        return heads + self.describing((shares.unsqueeze(1) @ tails).squeeze(1))

    def hopped(self, heads: Tensor, tails: Tensor, relations: Tensor, weights: Tensor) -> Tensor:
        """For a second hop tails become heads. That depends on no history, so it is done once for each node."""
        shares = self.aggregator.shares(heads, tails, relations, weights)
        return heads + self.further((shares.unsqueeze(1) @ tails).squeeze(1))

    def users(self, heads: Tensor, tails: Tensor, relations: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The user's vector after each step, from that step and those before it alone, and the edges' shares."""
        steps = torch.arange(heads.shape[1], device=heads.device)
        back = steps.unsqueeze(1) - steps
        future, back = mask_of((back >= 0).unsqueeze(0))[0], back.clamp(min=0)
        states = dropout(self.entering(heads), DROPOUT, self.training)
        users = self.leaving(self.layer(states, (self.distances[:, back] + future).unsqueeze(0)))
        if not self.design.aggregator:
            return users, weights
        messages = self.aggregator.messages(tails, relations)
        plain = self.aggregator.shares(heads, tails, relations, weights)
        revised = self.aggregator.revised(plain, tails, relations)
        last, earlier = (torch.stack([plain, revised], 2) @ messages).unbind(2)
        # The newest anchor has no next behaviour but the target, so it keeps its plain shares.
        pooling = (self.pooling[back] + future).softmax(-1)
        newest = pooling * (back == 0)
        pooled = newest @ last + (pooling - newest) @ earlier
        return users + self.joining(dropout(self.pooled(pooled), DROPOUT, self.training)), revised

    def forward(self, ids: Tensor, contents: Tensor, offsets: Tensor, answers: Tensor, **graphs: Tensor) -> Tensor:
        """The softmax loss. `answers` [users, steps] are places among the targets, or -1.

        `graphs` has the arguments of `users`, `targets` and `hopped`, by "method/name", with nodes as places in `ids`.
        With two hops, the tails of `users` are places among the heads of `hopped`.
        """
        table = self.nodes(ids, contents)

        def arguments(method: str, reached: Tensor) -> tuple[Tensor, ...]:
            heads, tails, *rest = (graphs[f"{method}/{name}"] for name in ("heads", "tails", "relations", "weights"))
            return embedding(heads, table), embedding(tails, reached), *rest

        reached = self.hopped(*arguments("hopped", table)) if self.design.hops > 1 else table
        users, targets = self.users(*arguments("users", reached))[0], self.targets(*arguments("targets", table))
        asked = answers >= 0
        return cross_entropy((users[asked] @ targets.T).float() + offsets, answers[asked])
