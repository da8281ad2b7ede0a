"""One self-attention encoder with two heads: the extractive ranker, and the decoder that writes tags.

The decoder writes one tag a sequence. Its first step may give a common tag whole; any step may copy a unit of the text
or spell one of its own (See et al., 2017). An item's sequences lie in one row, as a tree that the mask describes, so
they share the first step in training and one cache in a beam search.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from warmfeed.nn.blocks import DecoderLayer, EncoderLayer, feed_forward, mask_of
from warmfeed.tagging.networks.schedule import CATEGORY_DROPOUT, dropped
from warmfeed.tagging.sources.symbols import LONGEST_TAG, LONGEST_TEXT, MARKS

WIDTH, LAYERS, SPAN_WIDTH = 160, 2, 48
UNIT_DROPOUT, VECTOR_DROPOUT = 0.1, 0.1


class Sizes(NamedTuple):
    units: int  # that it reads, counting the two that stand for none and for an unknown one
    written: int  # the first so many of those it can also spell; symbol 0 ends a tag
    tags: int
    categories: int
    dimensions: int


class Entries(nn.Module):
    """The three ways in for an item's vector: the encoder's input, its output and the decoder's first input."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.maps = nn.ModuleList(feed_forward(dimensions, WIDTH, WIDTH) for _ in range(3))

    def forward(self, vectors: Tensor) -> list[Tensor]:
        """Each [batch, 1, WIDTH], and zero for an item without the vector."""
        present = dropped((vectors.abs().sum(1) > 0).float(), VECTOR_DROPOUT, self.training)
        return [(entry(8 * vectors) * present.unsqueeze(1)).unsqueeze(1) for entry in self.maps]


class Transformer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.units, self.marks = nn.Embedding(sizes.units, WIDTH), nn.Embedding(MARKS, WIDTH)
        self.places, self.steps = nn.Embedding(LONGEST_TEXT, WIDTH), nn.Embedding(LONGEST_TAG + 1, WIDTH)
        self.categories = nn.Embedding(sizes.categories + 1, WIDTH)
        for table in (self.units, self.marks, self.places, self.steps, self.categories):
            nn.init.normal_(table.weight, std=0.05)
        self.beside = nn.Linear(3 * WIDTH, WIDTH)  # a unit with its two neighbours
        self.sentence, self.dropout = Entries(sizes.dimensions), nn.Dropout(0.15)
        self.encoder = nn.ModuleList(EncoderLayer(WIDTH) for _ in range(LAYERS))
        self.decoder = nn.ModuleList(DecoderLayer(WIDTH) for _ in range(LAYERS))
        self.encoded, self.decoded = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.edges, self.topic = nn.Linear(WIDTH, 2 * SPAN_WIDTH), nn.Linear(2 * WIDTH, SPAN_WIDTH)
        self.lengths = nn.Parameter(torch.zeros(LONGEST_TAG, SPAN_WIDTH))
        self.copying, self.copied = nn.Linear(WIDTH, WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.spelling, self.whole = nn.Linear(WIDTH, sizes.written), nn.Linear(WIDTH, sizes.tags)

    def encode(
        self, units: Tensor, marks: Tensor, vectors: Tensor, categories: Tensor, pictures: Tensor
    ) -> tuple[Tensor, ...]:
        """From `units` [batch, units] and their `marks` [batch, units, kinds]. Only `fusion` reads the `pictures`.

        Gives the memory [batch, 1 + units, WIDTH], whose first place is the item's, the keys and values that the
        decoder attends to, its first input, and the extractor's logits [batch, first unit, length].
        """
        text, channel, after, first = self.embedded(units, marks, vectors, categories)
        memory = self.attended(self.dropout(text), with_item(units)) + after
        return memory, self._crossed(memory), first + memory[:, :1], self._spans(memory, channel)

    def embedded(self, units: Tensor, marks: Tensor, vectors: Tensor, categories: Tensor) -> tuple[Tensor, ...]:
        """The encoder's input, the category, and what joins the encoder's output and the decoder's first input."""
        known = torch.where(dropped(units, UNIT_DROPOUT, self.training) > 0, units, units.clamp(max=1))
        places = torch.arange(units.shape[1], device=units.device)
        text = (self.units(known) + self.marks(marks).sum(2)) * (units > 0).unsqueeze(2)
        around = torch.cat([pad(text, (0, 0, 1, 0))[:, :-1], text, pad(text, (0, 0, 0, 1))[:, 1:]], 2)
        text = text + self.beside(around).relu() + self.places(places)
        channel = self.categories(dropped(categories, CATEGORY_DROPOUT, self.training)).unsqueeze(1)
        before, after, first = self.sentence(vectors)
        return torch.cat([before + channel, text], 1), channel, after, first + channel

    def attended(self, states: Tensor, present: Tensor) -> Tensor:
        mask = mask_of(present.unsqueeze(1))
        for layer in self.encoder:
            states = layer(states, mask)
        return self.encoded(states)

    def _spans(self, memory: Tensor, channel: Tensor) -> Tensor:
        """A span's vector, from its two ends in their context, against the text's own and the category's."""
        edges = self.edges(memory[:, 1:])
        firsts, lasts = edges[..., :SPAN_WIDTH], pad(edges[..., SPAN_WIDTH:], (0, 0, 0, LONGEST_TAG))
        ends = torch.arange(firsts.shape[1], device=edges.device).unsqueeze(1) + torch.arange(LONGEST_TAG).to(
            edges.device
        )
        spans = (firsts.unsqueeze(2) + lasts[:, ends] + self.lengths.to(edges.dtype)).relu()
        topic = self.topic(torch.cat([memory[:, :1], channel], 2))
        return (spans.flatten(1, 2) @ topic.transpose(1, 2)).reshape(spans.shape[:3]) * SPAN_WIDTH**-0.5 - 5

    def _decode(
        self, states: Tensor, past: Tensor | None, allowed: Tensor, crossed: Tensor, units: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`past` and `crossed` hold keys and values [batch, layers, positions, 2 * WIDTH]."""
        caches, mask, (crossed, memory_mask) = [], mask_of(allowed), self._masked(crossed, units)
        for at, layer in enumerate(self.decoder):
            states, cache = layer(states, None if past is None else past[:, at], mask, crossed[:, at], memory_mask)
            caches.append(cache)
        return self.decoded(states), torch.stack(caches, 1)

    def _masked(self, crossed: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
        return crossed, mask_of(with_item(units).unsqueeze(1))

    def _crossed(self, memory: Tensor) -> Tensor:
        return torch.stack([layer.cross.memory(memory) for layer in self.decoder], 1)  # type: ignore[union-attr,operator]

    def _having_written(self, written: Tensor, steps: Tensor, memory: Tensor, symbols: Tensor) -> Tensor:
        """The decoder's input: a symbol, and the places of the text where it stands with the places after them."""
        stands = (written.unsqueeze(2) == symbols.unsqueeze(1)).float()
        text = torch.cat([memory[:, 1:], pad(memory, (0, 0, 0, 1))[:, 2:]], 2)
        read = stands / stands.sum(2, keepdim=True).clamp(min=1) @ text
        return self.units(torch.where(written < self.sizes.written, written, 1)) + self.copied(read) + self.steps(steps)

    def _copy_logits(self, states: Tensor, memory: Tensor, units: Tensor) -> Tensor:
        return self.copying(states) @ memory[:, 1:].transpose(1, 2) * WIDTH**-0.5 + mask_of(units > 0)

    def _next_symbols(self, chances: Tensor, symbols: Tensor) -> Tensor:
        """From the chances of spelling and then of copying, those of the symbols, whichever way each comes."""
        spelled, copied = chances[..., : self.sizes.written], chances[..., self.sizes.written :]
        return torch.cat([spelled, 0 * copied], 2).scatter_add(2, symbols.unsqueeze(1).expand_as(copied), copied)

    def read(
        self, units: Tensor, marks: Tensor, vectors: Tensor, categories: Tensor, pictures: Tensor, symbols: Tensor
    ) -> tuple[Tensor, ...]:
        """All up to the first step: spans, memory, crossed, cache, and the chances of whole tags and first symbols."""
        memory, crossed, first, spans = self.encode(units, marks, vectors, categories, pictures)
        states, cache = self._decode(first, None, units[:, :1].unsqueeze(1) >= 0, crossed, units)
        logits = [self.whole(states), self.spelling(states), self._copy_logits(states, memory, units)]
        chances = torch.cat(logits, 2).softmax(2)
        whole, rest = chances[:, 0, : self.sizes.tags], chances[..., self.sizes.tags :]
        return spans.sigmoid(), memory, crossed, cache, whole, self._next_symbols(rest, symbols)

    def step(
        self, written: Tensor, steps: Tensor, allowed: Tensor, cache: Tensor,
        memory: Tensor, crossed: Tensor, units: Tensor, symbols: Tensor,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        """After `written` [batch, beams], the longer cache and the chances of the next symbols."""
        states = self._having_written(written, steps, memory, symbols)
        states, cache = self._decode(states, cache, allowed, crossed, units)
        chances = torch.cat([self.spelling(states), self._copy_logits(states, memory, units)], 2).softmax(2)
        return cache, self._next_symbols(chances, symbols)

    def forward(
        self, units: Tensor, marks: Tensor, vectors: Tensor, categories: Tensor, pictures: Tensor, symbols: Tensor,
        whole: Tensor, written: Tensor, steps: Tensor, spans: Tensor,
    ) -> Tensor:  # fmt: skip
        """The loss. `written` holds an item's spelled tags end to end, and `steps` counts from 1 in each."""
        memory, crossed, first, span_logits = self.encode(units, marks, vectors, categories, pictures)
        states = self.dropout(torch.cat([first, self._having_written(written, steps, memory, symbols)], 1))
        sequence = pad((steps == 1).cumsum(1), (1, 0))
        earlier = torch.ones(sequence.shape[1], sequence.shape[1], dtype=torch.bool, device=steps.device).tril()
        allowed = earlier & ((sequence.unsqueeze(1) == sequence.unsqueeze(2)) | (sequence == 0).unsqueeze(1))
        states, _ = self._decode(states, None, allowed, crossed, units)
        copies = self._copy_logits(states, memory, units).float()

        def likelihood(spelling: Tensor, copying: Tensor, wanted: Tensor, text: Tensor) -> Tensor:
            """Of the `wanted` symbols [rows, n] by either way, from log chances [rows, symbols] and [rows, units]."""
            spelled = spelling.gather(1, wanted.clamp(max=self.sizes.written - 1)).exp() * (wanted < self.sizes.written)
            copied = (copying.exp().unsqueeze(1) * (wanted.unsqueeze(2) == text.unsqueeze(1))).sum(2)
            return (spelled + copied + 1e-12).log()

        logits = torch.cat([self.whole(states[:, 0]).float(), self.spelling(states[:, 0]).float(), copies[:, 0]], 1)
        tags, spelling, copying = logits.log_softmax(1).split([self.sizes.tags, self.sizes.written, units.shape[1]], 1)
        gains = (tags.gather(1, whole.clamp(min=0)) * (whole >= 0)).sum(1)
        gains = gains + (likelihood(spelling, copying, written, symbols) * (steps == 1)).sum(1)

        rows, at = (steps > 0).nonzero(as_tuple=True)
        following = pad(written * (steps > 1), (0, 1))[rows, at + 1].unsqueeze(1)
        logits = torch.cat([self.spelling(states[rows, at + 1]).float(), copies[rows, at + 1]], 1)
        spelling, copying = logits.log_softmax(1).split([self.sizes.written, units.shape[1]], 1)
        gains = gains.index_add(0, rows, likelihood(spelling, copying, following, symbols[rows])[:, 0])

        within = (
            torch.arange(LONGEST_TAG).to(units.device) < (units > 0).flip(1).cumsum(1).flip(1).unsqueeze(2)
        ).float()
        extracting = binary_cross_entropy_with_logits(span_logits.float(), spans, within, reduction="sum")
        # An item with fifty tags must not outweigh ten with five.
        share = ((whole >= 0).sum(1) + (steps == 1).sum(1)).clamp(min=6).rsqrt()
        return (0.4 * extracting - (gains * share).sum()) / len(units)


def with_item(units: Tensor) -> Tensor:
    """Which of the memory's places are filled."""
    return torch.cat([units[:, :1] >= 0, units > 0], 1)
