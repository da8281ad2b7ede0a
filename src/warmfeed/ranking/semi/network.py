"""SEMI's network. A history is encoded once, however many targets then attend to it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, dropout, embedding

from warmfeed.nn.blocks import Attention, EncoderLayer, feed_forward, mask_of
from warmfeed.numerics.spaces import principal_axes
from warmfeed.ranking.features import ITEM_FACTS, USER_FACTS
from warmfeed.ranking.semi.inputs import AGES, LENGTH, SIDES, STEP_FACTS
from warmfeed.recall.towers.describer import Describer
from warmfeed.recall.towers.things import Things

WIDTH, HIDDEN = 32, 64
DROPOUT = 0.1
SPREAD, SCALE, ALIKE = 0.2, 2.0, 0.3
DESCRIBING = ("contents", "terms", "shares", "domains")


class Encoded(NamedTuple):
    states: Tensor  # [users, 1 + steps, width]
    filled: Tensor  # which of those are
    vectors: Tensor  # [users, steps, width], as they came
    outcomes: Tensor  # [users, steps, 3]: whether it was liked, how well, and how badly from 0 down


class SequenceEncoder(nn.Module):
    """Each step's multimodal vector, plus an embedding that its time block shares, through self-attention."""

    def __init__(self) -> None:
        super().__init__()
        self.facts, self.layer = nn.Linear(STEP_FACTS, WIDTH), EncoderLayer(WIDTH)
        self.places, self.ages = nn.Embedding(LENGTH + 1, WIDTH), nn.Embedding(AGES, WIDTH)
        for table in (self.places, self.ages):
            nn.init.zeros_(table.weight)
        self.opening = nn.Parameter(torch.zeros(1, 1, WIDTH))  # a step that even an empty history has

    def forward(self, vectors: Tensor, facts: Tensor, blocks: Tensor) -> Encoded:
        states = vectors + self.facts(facts) + self.places(blocks[..., 0]) + self.ages(blocks[..., 1])
        states = torch.cat([self.opening.expand(states.shape[0], 1, WIDTH), dropout(states, DROPOUT, self.training)], 1)
        filled = torch.cat([blocks[:, :1, 0] >= 0, blocks[..., 0] > 0], 1)
        return Encoded(self.layer(states, mask_of(filled.unsqueeze(1))), filled, vectors, facts[..., -3:])


class Encoders(nn.Module):
    """The part that CCL pre-trains."""

    def __init__(self, things: Things) -> None:
        super().__init__()
        self.describer, self.sides = (
            Describer(things, WIDTH, SPREAD),
            nn.ModuleList(SequenceEncoder() for _ in range(SIDES)),
        )
        axes = principal_axes(things.contents, WIDTH)["axes"].T[-WIDTH:]  # so that what is alike starts close
        self.describer.content.weight.data[: len(axes)] = torch.from_numpy(axes) * SCALE

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, list[Encoded]]:
        """In training, vectors are given as places among the things that are described."""
        table = self.describer(*(inputs[name] for name in DESCRIBING))
        return table, [
            encoder(embedding(inputs[f"vectors{side}"], table), inputs[f"facts{side}"], inputs[f"blocks{side}"])
            for side, encoder in enumerate(self.sides)
        ]


class Network(nn.Module):
    def __init__(self, things: Things) -> None:
        super().__init__()
        self.encoders, self.joining, self.norm = Encoders(things), EncoderLayer(WIDTH), nn.LayerNorm(WIDTH)
        self.facts, self.now = nn.Linear(ITEM_FACTS, WIDTH), nn.Linear(USER_FACTS, WIDTH)
        self.attending = nn.ModuleList(Attention(WIDTH) for _ in range(SIDES))
        self.judging = feed_forward((1 + 2 * SIDES) * WIDTH, HIDDEN, 1)
        self.plainly = nn.Linear(WIDTH, 1)
        nn.init.zeros_(self.plainly.weight)
        self.alike = nn.Linear(3 * SIDES, 1, bias=False)
        nn.init.constant_(self.alike.weight, ALIKE)

    def things(self, contents: Tensor, terms: Tensor, shares: Tensor, domains: Tensor) -> Tensor:
        return self.encoders.describer(contents, terms, shares, domains)

    def scores(self, targets: Tensor, facts: Tensor, users: Tensor, *sides: Tensor) -> Tensor:
        """Log odds [users, targets]. `sides` are the vectors, facts and blocks of each side in turn."""
        encoded = [encoder(*sides[3 * side : 3 * side + 3]) for side, encoder in enumerate(self.encoders.sides)]
        return self._judged(targets, facts, users, encoded)

    def forward(
        self, targets: Tensor, facts: Tensor, users: Tensor, liked: Tensor, worth: Tensor, **inputs: Tensor
    ) -> Tensor:
        table, encoded = self.encoders(inputs)
        scores = self._judged(embedding(targets, table), facts, users, encoded)
        return binary_cross_entropy_with_logits(scores, liked, worth, reduction="sum") / worth.sum()

    def _judged(self, targets: Tensor, facts: Tensor, users: Tensor, encoded: list[Encoded]) -> Tensor:
        states, filled, *_ = zip(*encoded, strict=True)
        joined = self.norm(self.joining(torch.cat(states, 1), mask_of(torch.cat(filled, 1).unsqueeze(1))))
        likeness = torch.cat([_likeness(targets, side) for side in encoded], 2)
        # The user's facts hold the time since their last block, which is the target's time embedding.
        targets = targets + self.facts(facts) + self.now(users).unsqueeze(1)
        parts, cut = [targets], states[0].shape[1]
        for attention, side, mask in zip(self.attending, (joined[:, :cut], joined[:, cut:]), filled, strict=True):
            summary = attention(targets, attention.memory(side), mask_of(mask.unsqueeze(1)))  # type: ignore[operator]
            parts += [summary, summary * targets]
        return (
            (self.judging(torch.cat(parts, 2)) + self.plainly(targets) + self.alike(likeness)).squeeze(2)
            + facts[..., 0]
            + users[:, :1]
        )


def _likeness(targets: Tensor, side: Encoded) -> Tensor:
    """Each target's products with the side's likes, as a mean and a soft maximum, and with what was turned down.

    [users, targets, 3]. Attention would need far more requests than a small site has to find these for itself.
    """
    products, (liked, _, against) = targets @ side.vectors.transpose(1, 2), side.outcomes.unsqueeze(1).unbind(3)
    closest = (products * liked * (2 * products + mask_of(liked > 0).squeeze(1)).softmax(2)).sum(2)
    means = [(products * weights).sum(2) / weights.abs().sum(2).clamp(min=1) for weights in (liked, against)]
    return torch.stack([*means, closest], 2)
