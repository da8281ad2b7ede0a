"""The Transformer with a cover and frames: early fusion, deep fusion, and a decoder that merges their memories.

Every memory has the same places: the item's, the text's units, the cover's and the frames'. Each is open at its own.
"""

import torch
from torch import Tensor, nn

from warmfeed.data.settings import Fusion
from warmfeed.nn.blocks import Attention, DecoderLayer, feed_forward, mask_of
from warmfeed.tagging.networks.adapter import Adapter
from warmfeed.tagging.networks.schedule import dropped
from warmfeed.tagging.networks.transformer import WIDTH, Entries, Sizes, Transformer, with_item

COVER_DROPOUT = FRAMES_DROPOUT = 0.15
FRAME_DROPOUT = 0.2  # of each one


class Merging(nn.Module):
    """Attends to each of several memories, and mixes what they give by a gate that knows which of them are empty."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.each, self.gate = nn.ModuleList(Attention(WIDTH) for _ in range(count)), nn.Linear(2 * WIDTH, 1)

    def memory(self, memories: Tensor) -> Tensor:
        return torch.stack([one.memory(memories[:, at]) for at, one in enumerate(self.each)], 1)  # type: ignore[operator]

    def forward(self, states: Tensor, memories: Tensor, mask: Tensor) -> Tensor:
        """`memories` [batch, memories, places, 2 * WIDTH] with their `mask` [batch, memories, 1, places]."""
        read = torch.stack([one(states, memories[:, at], mask[:, at : at + 1]) for at, one in enumerate(self.each)], 1)
        gates = self.gate(torch.cat([read, states.unsqueeze(1).expand_as(read)], 3)) + mask.amax(3, keepdim=True)
        return (gates.softmax(1) * read).sum(1)


class Crossing(nn.Module):
    """One direction of deep fusion."""

    def __init__(self) -> None:
        super().__init__()
        self.attention, self.feed = Attention(WIDTH), feed_forward(WIDTH, 2 * WIDTH, WIDTH)
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))

    def forward(self, states: Tensor, others: Tensor, present: Tensor) -> Tensor:
        read = self.attention(states, self.attention.memory(others), mask_of(present.unsqueeze(1)))
        states = self.norms[0](states + read * present.float().amax(1)[:, None, None])
        return self.norms[1](states + self.feed(states))


class FusedTransformer(Transformer):
    def __init__(self, sizes: Sizes, adapter: Adapter, fusion: Fusion) -> None:
        super().__init__(sizes)
        self.early, self.deep = fusion in ("both", "early"), fusion in ("both", "deep")
        self.adapter, self.cover = adapter.requires_grad_(False), Entries(adapter.hidden.out_features)
        self.frames = nn.Sequential(nn.Dropout(0.3), nn.Linear(adapter.hidden.in_features, WIDTH), nn.LayerNorm(WIDTH))
        self.to_text, self.to_frames = Crossing(), Crossing()
        for layer in self.decoder:
            assert isinstance(layer, DecoderLayer)
            layer.cross = Merging(1 + self.deep + (fusion != "none"))  # type: ignore[assignment]

    def encode(
        self, units: Tensor, marks: Tensor, vectors: Tensor, categories: Tensor, pictures: Tensor
    ) -> tuple[Tensor, ...]:
        """`pictures` [batch, 1 + frames, dimensions] are the cover and at least one frame, with zeros for none."""
        seen, kept = pictures.abs().sum(2) > 0, torch.ones_like(pictures[:, :1, 0])
        has_cover = seen[:, :1] & (dropped(kept, COVER_DROPOUT, self.training) > 0)
        has_frames = (
            dropped(seen[:, 1:] * dropped(kept, FRAMES_DROPOUT, self.training), FRAME_DROPOUT, self.training) > 0
        )
        cover = self.cover(nn.functional.normalize(self.adapter.inner(pictures[:, 0]), dim=1) * has_cover)
        frames = self.frames(self.adapter.scaled(pictures[:, 1:]))

        text, channel, after, first = self.embedded(units, marks, vectors, categories)
        has_text, closed, length = with_item(units), torch.zeros_like(has_frames), text.shape[1]
        states = self.dropout(torch.cat([text, cover[0], 0.3 * frames], 1))
        places = [torch.cat([has_text, has_cover, has_frames if self.early else closed], 1)]
        memories = [self.attended(states, places[0]) + after + cover[1]]
        memory = memories[0][:, :length]
        if self.deep:
            memory, read = self.to_text(memory, frames, has_frames), self.to_frames(frames, memory, has_text)
            memories.append(torch.cat([memory, cover[0], read], 1))
            places.append(torch.cat([has_text, closed[:, :1], has_frames], 1))
        if self.early or self.deep:
            memories.append(torch.cat([memory, cover[0], frames], 1))
            places.append(torch.cat([torch.zeros_like(has_text), closed[:, :1], has_frames], 1))
        # The mask travels as a last feature of the keys and values, so that the beam search need not know of it.
        crossed = self._crossed(torch.stack(memories, 1))
        mask = mask_of(torch.stack(places, 1)).unsqueeze(4).expand_as(crossed[..., :1])
        crossed = torch.cat([crossed, mask.to(crossed.dtype)], 4)
        return memory, crossed, first + cover[2] + memory[:, :1], self._spans(memory, channel)

    def _masked(self, crossed: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
        return crossed[..., :-1], crossed[:, 0, :, :, -1].unsqueeze(2)
