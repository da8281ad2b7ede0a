"""From a thing's description to its multimodal vector."""

from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from warmfeed.recall.towers.things import DOMAINS, Things


class Describer(nn.Module):
    def __init__(self, things: Things, width: int, spread: float = 0.0) -> None:
        """With no `spread`, a term that training never meets adds nothing."""
        super().__init__()
        self.content = nn.Linear(things.contents.shape[1], width, bias=False)
        self.terms, self.domains = nn.Embedding(things.terms + 1, width), nn.Embedding(DOMAINS, width)
        nn.init.normal_(self.terms.weight, std=spread)
        nn.init.zeros_(self.domains.weight)

    def forward(self, contents: Tensor, terms: Tensor, shares: Tensor, domains: Tensor) -> Tensor:
        if self.training:  # three times as quick, but it exports as a loop
            said = embedding_bag(terms, self.terms.weight, mode="sum", per_sample_weights=shares)
        else:
            said = (shares.unsqueeze(1) @ self.terms(terms)).squeeze(1)
        return self.content(contents) + said + self.domains(domains)
