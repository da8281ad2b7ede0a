"""ML-DNN: a fastText-like network from the mean of a text's term vectors to its tags."""

import numpy as np
import torch
from torch import Tensor, nn

from warmfeed.nn.export import exported
from warmfeed.nn.loop import seeded
from warmfeed.numerics.rows import Array, positions
from warmfeed.tagging.batch import Examples
from warmfeed.tagging.networks.schedule import CATEGORY_DROPOUT, dropped, pretrained, trained, word_names
from warmfeed.tagging.source import Learned, Training
from warmfeed.tagging.sources.network import Network, inputs_of

TERMS, PRETRAINED_TERMS, TAGS = 24_000, 8_000, 8_000
WIDTH, HIDDEN, MEMBERS = 96, 192, 2
EPOCHS = {"standard": 9, "thorough": 12}
RATE, TERM_DROPOUT = 2.5e-3, 0.5


class Member(nn.Module):
    def __init__(self, terms: int, categories: int, dimensions: int, tags: int) -> None:
        super().__init__()
        self.terms, self.categories = nn.Embedding(terms + 1, WIDTH), nn.Embedding(categories + 1, HIDDEN)
        self.hidden, self.sentence = nn.Linear(WIDTH, HIDDEN), nn.Linear(dimensions, HIDDEN)
        self.direct = nn.Linear(HIDDEN, HIDDEN)
        self.dropout, self.tags = nn.Dropout(0.4), nn.Linear(HIDDEN, tags)
        nn.init.normal_(self.terms.weight, std=0.02)
        nn.init.zeros_(self.categories.weight)

    def forward(self, terms: Tensor, vectors: Tensor, categories: Tensor) -> Tensor:
        """Logits from `terms` [batch, terms], where 0 is none."""
        present = (dropped(terms, TERM_DROPOUT, self.training) > 0).float().unsqueeze(1)
        mean = (present @ self.terms(terms)).squeeze(1) * (present.sum(2) + 1).rsqrt()
        category = self.categories(dropped(categories, CATEGORY_DROPOUT, self.training))
        hidden = self.dropout(self.hidden(mean) + self.sentence(6 * dropped(vectors, 0.1, self.training)) + category)
        return self.tags(hidden + self.direct(hidden.relu()))


class MultiLabel(nn.Module):
    """A few members that learn apart, and whose mean does better than one of their joint size."""

    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(Member(*sizes) for _ in range(MEMBERS))

    def chances(self, terms: Tensor, vectors: Tensor, categories: Tensor) -> Tensor:
        return torch.stack([member(terms, vectors, categories).softmax(-1) for member in self.members]).mean(0)

    def forward(self, terms: Tensor, vectors: Tensor, categories: Tensor, labels: Tensor) -> Tensor:
        logs = (member(terms, vectors, categories).float().log_softmax(-1) for member in self.members)
        surprise, given = -sum(log.gather(1, labels.clamp(min=0)) for log in logs), (labels >= 0).float()
        return (surprise * given * (given.sum(1, keepdim=True) + 1).rsqrt()).sum() / len(labels) / MEMBERS


def learn(examples: Examples, training: Training) -> Learned:
    learned = dict(training.start.get(Network.name) or _vocabularies(examples))
    tags = positions(learned["tags"], examples.tags)[examples.labels.columns]
    labels = examples.labels._replace(columns=tags).where(tags >= 0)
    inputs = inputs_of(examples.batch, learned)

    def batch(rows: Array) -> dict[str, Array]:
        some = labels.take(rows)
        return inputs(rows) | {"labels": some.dense(some.columns.astype(np.int64), -1)}

    sample = inputs(np.arange(2))
    with seeded(training.threads):
        sizes = len(learned["terms"]), len(learned["categories"]), sample["vectors"].shape[1], len(learned["tags"])
        module = MultiLabel(*sizes)
        if Network.name not in training.start:
            _start_from_the_encoder(module, examples, learned, training)
        learned |= trained(Network.name, module, examples, batch, training, EPOCHS[training.effort], RATE)
        usual = np.array([labels.sizes.mean()], np.float32)
        return learned | {"usual": usual, "graph": exported(module, "chances", sample, ["chances"])}


def _vocabularies(examples: Examples) -> Learned:
    tags = examples.tags[examples.commonest(TAGS, min(2.5, examples.counts.max()))]
    return {"terms": examples.common_terms(3, TERMS), "categories": examples.categories, "tags": tags}


@torch.no_grad()
def _start_from_the_encoder(module: MultiLabel, examples: Examples, learned: Learned, training: Training) -> None:
    common = examples.common_terms(3, PRETRAINED_TERMS)
    names = np.array(word_names(examples, common, "word"), object)
    words = positions(learned["terms"], common[names != ""]) + 1
    tags = examples.tags.searchsorted(learned["tags"])
    word_vectors = pretrained(names[names != ""].tolist(), WIDTH, training)
    tag_vectors = pretrained(examples.names[tags].tolist(), HIDDEN, training)
    for member in module.members:
        assert isinstance(member, Member)
        member.terms.weight[words] += 0.5 * word_vectors
        member.tags.weight.mul_(0.3).add_(tag_vectors)
        member.tags.bias.copy_(torch.from_numpy(np.log(examples.counts[tags])))
