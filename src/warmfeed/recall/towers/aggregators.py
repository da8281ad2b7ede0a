"""Four ways to weigh an anchor's edges, after Taobao Guangguang's graph recall.

`heads` are [users, steps, width]. `tails` are [users, steps, places, width]; `relations` and `weights` lack the width.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from warmfeed.graph.typed import RELATIONS


def attention(logits: Tensor, weights: Tensor) -> Tensor:
    """Shares in proportion to the edges' own weights too, which are all zero for a node with no edge."""
    shares = (logits.float() + (weights + 1e-30).log()).softmax(-1)
    return shares * (weights > 0)


class Ripple(nn.Module):
    """As RippleNet (Wang et al., 2018), but a tail's share comes from the head and the relation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.relations, self.scale = nn.Embedding(2 * RELATIONS, width), width**-0.5
        nn.init.normal_(self.relations.weight, std=0.02)

    def shares(self, heads: Tensor, tails: Tensor, relations: Tensor, weights: Tensor) -> Tensor:
        return attention((heads @ self.relations.weight.T).gather(-1, relations), weights)

    def revised(self, shares: Tensor, tails: Tensor, relations: Tensor) -> Tensor:
        """The shares of each step's edges once the next step is known."""
        return shares

    def messages(self, tails: Tensor, relations: Tensor) -> Tensor:
        return tails


class Kgat(Ripple):
    """As KGAT (Wang et al., 2019): (W t) . tanh(W h + r), where each relation has a diagonal W."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.spaces = nn.Parameter(torch.ones(2 * RELATIONS, width))

    def shares(self, heads: Tensor, tails: Tensor, relations: Tensor, weights: Tensor) -> Tensor:
        spaces = nn.functional.embedding(relations, self.spaces)
        wanted = (spaces * heads.unsqueeze(-2) + self.relations(relations)).tanh()
        return attention((spaces * tails * wanted).sum(-1), weights)


class Sgga(Ripple):
    """The next behaviour's edges attend to this one's, and strengthen those that led to it."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.pairs = nn.Embedding(2 * RELATIONS, width)
        self.encoder, self.decoder = (nn.Linear(width, width, bias=False) for _ in range(2))
        nn.init.zeros_(self.pairs.weight)
        for side in (self.encoder, self.decoder):  # so that from the start a tail finds itself
            nn.init.eye_(side.weight)

    def revised(self, shares: Tensor, tails: Tensor, relations: Tensor) -> Tensor:
        pairs = tails + self.pairs(relations)
        asking, following = pad(self.decoder(pairs), (0, 0, 0, 0, 0, 1))[:, 1:], pad(shares, (0, 0, 0, 1))[:, 1:]
        led = attention(asking @ self.encoder(pairs).transpose(-1, -2), shares.unsqueeze(-2))
        return (following.unsqueeze(-2) @ led).squeeze(-2) + shares * (1 - following.sum(-1, keepdim=True))


class Sggga(Sgga):
    """Each relation also gates the features that pass along its edges, as in a gated CNN (Dauphin et al., 2017)."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.gate, self.opened = nn.Linear(width, width, bias=False), nn.Embedding(2 * RELATIONS, width)
        nn.init.zeros_(self.gate.weight)
        nn.init.zeros_(self.opened.weight)

    def messages(self, tails: Tensor, relations: Tensor) -> Tensor:
        return 2 * tails * (self.gate(tails) + self.opened(relations)).sigmoid()


AGGREGATORS = {"ripple": Ripple, "kgat": Kgat, "sgga": Sgga, "sggga": Sggga}
