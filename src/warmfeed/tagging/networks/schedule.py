"""What the tagger's networks share in training."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from warmfeed.nn.loop import Plan, fit, set_weights, weights_of
from warmfeed.numerics.rows import Array, positions
from warmfeed.numerics.spaces import principal_axes
from warmfeed.signals.units import Spans
from warmfeed.tagging.batch import Examples
from warmfeed.tagging.source import WEIGHTS, Learned, Training

BATCH, LEAST_STEPS = 128, 200
FURTHER = 0.3  # the share of its epochs, and of its rate, with which a network goes on to the held-out items
CATEGORY_DROPOUT = 0.5


def trained(
    name: str,
    module: nn.Module,
    examples: Examples,
    inputs: Callable[[Array], Mapping[str, Array]],
    training: Training,
    epochs: float,
    rate: float,
) -> Learned:
    """Fit `module`, going on from `training.start` if that has it, and give its weights."""
    steps = LEAST_STEPS
    if start := training.start.get(name):
        set_weights(module, {key.removeprefix(WEIGHTS): array for key, array in start.items()})
        epochs, rate, steps = epochs * FURTHER, rate * FURTHER, int(steps * FURTHER)
    fit(module, Plan(name, _batches(examples, epochs, steps), inputs, rate, training.checkpoints))
    return {WEIGHTS + key: array for key, array in weights_of(module).items()}


def _batches(examples: Examples, epochs: float, least: int) -> list[Array]:
    """Of texts of like length. An epoch leaves out some of a prolific author's items."""
    rng, sizes, chances = np.random.default_rng(0), examples.batch.texts.sizes, examples.weights**0.45
    size = int(np.clip(examples.size // 32, 16, BATCH))
    batches: list[Array] = []
    while len(batches) < (steps := max(int(epochs * chances.sum() / size), least)):
        rows = np.flatnonzero(rng.random(examples.size) < chances)
        rows = rows[np.argsort(sizes[rows] * rng.uniform(0.85, 1.15, len(rows)))]
        epoch = np.array_split(rows, len(rows) // size + 1)
        batches += [epoch[at] for at in rng.permutation(len(epoch)) if len(epoch[at])]
    return batches[:steps]


def pretrained(names: list[str], width: int, training: Training) -> Tensor:
    """The text encoder's vectors of `names` as rows [names, width] of about unit length; zeros with no encoder."""
    rows = torch.zeros(len(names), width)
    if training.encode and names:
        vectors = training.encode(names)
        space = principal_axes(vectors, width)
        projected = ((vectors - space["centre"]) @ space["axes"])[:, -width:]
        rows[:, : projected.shape[1]] = torch.from_numpy(projected / (np.linalg.norm(projected, axis=1).mean() + 1e-6))
    return rows


def word_names(examples: Examples, codes: Array, field: str) -> list[str]:
    """How the texts spell each unit or word (`field` is "code" or "word") of the sorted `codes`; "" where none does."""
    texts = examples.batch.texts
    firsts = np.flatnonzero(texts.units["opens"]) if field == "word" else np.arange(len(texts.units))
    lasts = np.flatnonzero(texts.units["closes"]) if field == "word" else firsts
    seen, at = np.unique(texts.units[field][firsts], return_index=True)
    found = positions(seen, codes)
    firsts, lasts = firsts[at[found[found >= 0]]], lasts[at[found[found >= 0]]]
    names = np.full(len(codes), "", object)
    names[found >= 0] = texts.spell(Spans(texts.owners[firsts], firsts, lasts - firsts + 1))
    return names.tolist()


def dropped(values: Tensor, share: float, training: bool) -> Tensor:
    """With each entry zero by chance while training, so that the network learns to do without it."""
    return values * (torch.rand(values.shape, device=values.device) >= share) if training else values
