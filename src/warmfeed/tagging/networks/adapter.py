"""The cover adapter: a small network over the frozen image encoder, trained to predict frequent abstract tags.

Its inner layer is the cover vector of the Transformer.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from warmfeed.nn.export import exported
from warmfeed.nn.loop import seeded, set_weights
from warmfeed.numerics.rows import Array, positions
from warmfeed.numerics.spaces import centre_of
from warmfeed.tagging.batch import Examples
from warmfeed.tagging.networks.schedule import dropped, trained
from warmfeed.tagging.source import WEIGHTS, Learned, Training
from warmfeed.tagging.sources.pictures import Cover

TAGS, HIDDEN = 2_000, 256
EPOCHS = {"standard": 14, "thorough": 20}
RATE, FEATURE_DROPOUT, CAPTION_DROPOUT = 1e-3, 0.7, 0.2
COVER_ALONE = 0.3  # the share of steps in which an item's cover stands for all of its pictures


class Adapter(nn.Module):
    centres: Tensor

    def __init__(self, dimensions: int, tags: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(2, dimensions))
        self.hidden, self.caption = nn.Linear(dimensions, HIDDEN), nn.Linear(dimensions, HIDDEN, bias=False)
        self.dropout, self.tags = nn.Dropout(FEATURE_DROPOUT), nn.Linear(HIDDEN, tags)

    @classmethod
    def of(cls, learned: Learned) -> "Adapter":
        weights = {key.removeprefix(WEIGHTS): array for key, array in learned.items()}
        adapter = cls(weights["centres"].shape[1], len(learned["tags"]))
        set_weights(adapter, weights)
        return adapter

    def scaled(self, vectors: Tensor, view: int = 0) -> Tensor:
        present = vectors.abs().sum(-1, keepdim=True) > 0
        return normalize(vectors - self.centres[view], dim=-1) * present * (self.hidden.in_features / 2) ** 0.5

    def inner(self, covers: Tensor) -> Tensor:
        return self.hidden(self.dropout(self.scaled(covers))).relu()

    def chances(self, pictures: Tensor, captions: Tensor) -> Tensor:
        return self._logits(pictures, captions).sigmoid()

    def forward(self, pictures: Tensor, covers: Tensor, captions: Tensor, labels: Tensor) -> Tensor:
        ones = torch.ones_like(pictures[:, :1])
        pictures = torch.where(dropped(ones, COVER_ALONE, True) > 0, pictures, covers)
        logits = self._logits(pictures, captions * dropped(ones, CAPTION_DROPOUT, True))
        return binary_cross_entropy_with_logits(logits.float(), labels, reduction="sum") / len(labels)

    def _logits(self, pictures: Tensor, captions: Tensor) -> Tensor:
        hidden = self.hidden(self.dropout(self.scaled(pictures))) + self.caption(self.dropout(self.scaled(captions, 1)))
        return self.tags(nn.functional.dropout(hidden.relu(), 0.5, self.training))


def learn(examples: Examples, training: Training) -> Learned:
    examples, start = examples.take(np.flatnonzero(examples.batch.seen)), training.start.get(Cover.name)
    assert examples.batch.pictures is not None
    abstract = examples.weighted.where(examples.abstract)
    counts = np.bincount(abstract.columns, abstract.values, len(examples.tags)) + 1e-3 * examples.counts
    frequent = np.sort(np.argsort(-counts, kind="stable")[:TAGS])
    tags = start["tags"] if start else examples.tags[frequent]
    at = positions(tags, examples.tags)[examples.labels.columns]
    labels = examples.labels._replace(columns=at).where(at >= 0).to_matrix(len(tags))
    (pictures, captions), covers = examples.batch.views, examples.batch.pictures[:, 0]

    def batch(rows: Array) -> dict[str, Array]:
        inputs = {"pictures": pictures[rows], "covers": covers[rows], "captions": captions[rows]}
        return {name: array.astype(np.float32) for name, array in (inputs | {"labels": labels[rows].toarray()}).items()}

    with seeded(training.threads):
        module = Adapter(pictures.shape[1], len(tags))
        with torch.no_grad():
            module.centres.copy_(torch.from_numpy(np.array([centre_of(pictures), centre_of(captions)])))
            module.tags.bias.copy_(torch.from_numpy(np.log((labels.sum(axis=0) + 0.1) / examples.size)))
        weights = trained(Cover.name, module, examples, batch, training, EPOCHS[training.effort], RATE)
        sample = {"pictures": pictures[:2], "captions": captions[:2]}
        return {"tags": tags, "graph": exported(module, "chances", sample, ["chances"]), **weights}
