"""Transformer layers, normalised before each block. A mask is added to the attention's scores."""

import torch
from torch import Tensor, nn

HEADS = 4
_CLOSED = -1e4


def mask_of(allowed: Tensor) -> Tensor:
    """From booleans [batch, queries or 1, keys]."""
    return (~allowed).unsqueeze(1).float() * _CLOSED


def feed_forward(width: int, hidden: int, out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, out))


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.memory = nn.Linear(width, 2 * width)  # gives the keys and the values, which a decoder keeps

    def forward(self, states: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        """`states` [batch, queries, width] read `memory` [batch, keys, 2 * width]."""
        size = self.query.out_features // HEADS
        queries, keys, values = (
            part.reshape(part.shape[0], -1, HEADS, size).transpose(1, 2)
            for part in (self.query(states), memory[..., : HEADS * size], memory[..., HEADS * size :])
        )
        weights = (queries @ keys.transpose(2, 3) * size**-0.5 + mask).softmax(-1)
        return self.out((weights @ values).transpose(1, 2).flatten(2))


class EncoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention, self.feed = Attention(width), feed_forward(width, 2 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        normed = self.norms[0](states)
        states = states + self.attention(normed, self.attention.memory(normed), mask)
        return states + self.feed(self.norms[1](states))


class DecoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.own, self.cross, self.feed = Attention(width), Attention(width), feed_forward(width, 2 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))

    def forward(
        self, states: Tensor, past: Tensor | None, mask: Tensor, memory: Tensor, memory_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`past` is the cache of earlier positions' keys and values, and `memory` comes from `cross.memory`.

        Gives the states, and the cache with these positions added.
        """
        normed = self.norms[0](states)
        cache = self.own.memory(normed) if past is None else torch.cat([past, self.own.memory(normed)], 1)
        states = states + self.own(normed, cache, mask)
        states = states + self.cross(self.norms[1](states), memory, memory_mask)
        return states + self.feed(self.norms[2](states)), cache
