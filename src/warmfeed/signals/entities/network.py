"""The BiLSTM-CRF over an encoder's states, with embeddings of spelling and of the dictionary's matches."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu

from warmfeed.signals.entities.inputs import WIDTH
from warmfeed.signals.entities.labeller import barriers

SPELLING, INPUT, HIDDEN = 48, 192, 96
STATE_DROPOUT, FEATURE_DROPOUT, DROPOUT = 0.15, 0.2, 0.3


class Network(nn.Module):
    barriers: Tensor

    def __init__(self, features: int, types: int) -> None:
        super().__init__()
        self.features = nn.Embedding(features + 1, SPELLING, padding_idx=0)
        nn.init.zeros_(self.features.weight)
        self.joining = nn.Linear(WIDTH + SPELLING, INPUT)
        self.lstm = nn.LSTM(INPUT, HIDDEN, batch_first=True, bidirectional=True)
        self.labelling = nn.Linear(2 * HIDDEN + INPUT, 2 * types + 1)
        self.register_buffer("barriers", torch.from_numpy(barriers(types)))
        self.own_moves = nn.Parameter(torch.zeros_like(self.barriers))

    def moves(self) -> Tensor:
        return 3 * self.own_moves + self.barriers

    def scores(self, states: Tensor, features: Tensor) -> Tensor:
        """[texts, units, states]"""
        if self.training:
            features = features * (torch.rand(features.shape, device=features.device) >= FEATURE_DROPOUT)
        parts = [dropout(states, STATE_DROPOUT, self.training), 3 * self.features(features).sum(2)]
        inputs = dropout(gelu(self.joining(torch.cat(parts, 2))), DROPOUT, self.training)
        return self.labelling(torch.cat([dropout(self.lstm(inputs)[0], DROPOUT, self.training), inputs], 2))

    def forward(self, states: Tensor, features: Tensor, path: Tensor) -> Tensor:
        """The negative log likelihood of `path` [texts, units], which is -1 past a text's end."""
        scores, moves, filled = self.scores(states, features), self.moves(), path >= 0
        path = path.clamp(min=0)
        before = torch.cat([torch.full_like(path[:, :1], len(moves) - 1), path[:, :-1]], 1)
        own = ((scores.gather(2, path.unsqueeze(2)).squeeze(2) + moves[before, path]) * filled).sum()
        first, *rest = scores.unbind(1)
        sums = first + moves[-1]
        for step, there in zip(rest, filled[:, 1:].unsqueeze(2).unbind(1), strict=True):
            sums = torch.where(there, (sums.unsqueeze(2) + moves[:-1]).logsumexp(1) + step, sums)
        return (sums.logsumexp(1).sum() - own) / filled.sum()
