"""What a query is about: its words by weight, the phrases that they form, and the tags that it stands for."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from warmfeed.recall.catalog import TAG, Catalog
from warmfeed.recall.trail import Query
from warmfeed.search.lexicon import Lexicon
from warmfeed.signals.keys import key
from warmfeed.signals.language import UNDETERMINED
from warmfeed.signals.roles import FUNCTION, role
from warmfeed.signals.tokens import HAN_RUN

MOST_WORDS, LONGEST_TAG = 64, 6
# A query that is not short keeps at most so many words, and none under that share of the heaviest.
SHORT, MOST_KEPT, WEAK = 4, 12, 0.35
TIGHT, FUNCTION_WORD = 0.3, 0.1
SAMPLE = 300  # items, whose tags tell how focused a word is
NEAREST, CROWD, NEAR = 5, 12, 0.4  # tags, and the cosine from which one counts
PART, BY_MEANING = 0.5, 0.3  # the say of a tag that is part of the query, or like it


class Term(NamedTuple):
    word: str
    weight: float  # all sum to 1
    dropped: bool
    binding: float | None  # with the next word, from 0 to 1


class Sense(NamedTuple):
    """A tag that the query stands for."""

    tag: str
    weight: float
    source: str  # named, meaning or clicks


@dataclass(frozen=True)
class Understanding:
    query: Query
    terms: list[Term]
    head: str | None
    senses: list[Sense]
    similar: list[tuple[str, float, bool]]  # as `Lexicon.nearest`

    @property
    def phrases(self) -> list[str]:
        """What to look for in texts. The whole query counts beside its words, and so does a tight pair."""
        words = [term.word for term in self.terms]
        phrases = list(dict.fromkeys(term.word for term in self.terms if not term.dropped))
        phrases += [f"{one.word} {other.word}" for one, other in pairwise(self.terms) if (one.binding or 0) >= TIGHT]
        if len(words) <= 2 * SHORT:
            phrases += dict.fromkeys("".join(HAN_RUN.findall(" ".join(phrases))))
        return [*phrases, " ".join(words), *([self.head] if self.head else [])] if words else []

    def shown(self) -> dict[str, Any]:
        return {
            "query": self.query.text,
            "head": self.head,
            "terms": [term._asdict() for term in self.terms],
            "tags": [sense._asdict() for sense in self.senses],
            "similar_tags": [
                {"tag": tag, "similarity": round(cosine, 3), "abstract": abstract}
                for tag, cosine, abstract in self.similar
            ],
        }


def understand(query: Query, catalog: Catalog, lexicon: Lexicon) -> Understanding:
    words = list(query.words[:MOST_WORDS])
    query = query if words else query._replace(vector=None)  # an encoder reads a meaning into any marks
    runs = _named(words, catalog, lexicon)
    in_tag = {at for start, end in runs for at in range(start, end)}
    weights = np.array([_weight(word, at in in_tag, catalog, lexicon) for at, word in enumerate(words)])
    weights = weights / weights.sum()
    bindings = [
        1.0 if any(start <= at < end - 1 for start, end in runs) else _binding(*pair, catalog)
        for at, pair in enumerate(pairwise(words))
    ]
    groups = np.cumsum([0, *(binding < TIGHT for binding in bindings)])[: len(words)]
    strengths = np.array([weights[groups == group].max() for group in groups])  # a phrase stays or goes whole
    dropped = np.zeros(len(words), bool)
    if len(words) > SHORT:
        dropped = strengths < max(WEAK * weights.max(), np.sort(weights)[-MOST_KEPT:][0])
    terms = [
        Term(word, round(float(weight), 3), bool(goes), None if binding is None else round(binding, 3))
        for word, weight, goes, binding in zip(words, weights, dropped, [*bindings, None], strict=False)
    ]
    head = " ".join(np.array(words)[groups == groups[weights.argmax()]]) if words else None

    similar = lexicon.nearest(query.vector, CROWD) if query.vector is not None else []
    senses = [Sense(tag, 1.0, "named") for tag in [_tag(query.text, catalog, lexicon)] if tag]
    senses += [Sense(tag, PART * float(weights[slice(*run)].sum()), "named") for run, tag in runs.items()]
    # A name that the encoder does not know is near all other such names, so only a lead over the crowd counts.
    crowd = max(similar[-1][1] if len(similar) == CROWD else 0, NEAR)
    similar = similar[:NEAREST]
    senses += [Sense(tag, BY_MEANING * (cosine - crowd) / (1 - NEAR), "meaning") for tag, cosine, _ in similar]
    for said, share in ((query.text, 1.0), *zip(words, weights.tolist(), strict=True)):
        senses += [Sense(tag, share * lift, "clicks") for tag, lift in lexicon.clicked(said).items()]
    return Understanding(query, terms, head, _strongest(senses, lexicon), similar)


def _tag(text: str, catalog: Catalog, lexicon: Lexicon) -> str | None:
    """The name of the tag that it spells, if any."""
    name = lexicon.vocabulary.name_of(text)
    if spellings := catalog.tag_terms(name):
        return spellings[0].removeprefix(TAG)
    return name if lexicon.knows(name) else None


def _named(words: list[str], catalog: Catalog, lexicon: Lexicon) -> dict[tuple[int, int], str]:
    """The longest runs of words that are tags, by their start and end."""
    runs, reach = {}, 0
    for start in range(len(words)):
        for end in range(min(start + LONGEST_TAG, len(words)), max(start, reach), -1):
            if tag := _tag(" ".join(words[start:end]), catalog, lexicon):
                runs[start, end], reach = tag, end
                break
    return runs


def _weight(word: str, in_tag: bool, catalog: Catalog, lexicon: Lexicon) -> float:
    """By its rarity, and by how much it tells of tags: the lead of the commonest among the items that say it."""
    words, tags = catalog.terms["words"], catalog.terms["tags"]
    holders = words.having(word)
    held = tags.held.take(holders[:: len(holders) // SAMPLE + 1])
    terms, at = np.unique(held.columns, return_inverse=True)
    leads = np.bincount(at, held.values, len(terms)) / (held.height + 3) - np.exp(-tags.rarity[terms])
    focus = max([leads.max(initial=0), *lexicon.clicked(word).values()])
    rarity = np.log((catalog.size + 2) / (len(holders) + 1)) * (1 if len(holders) or in_tag else 0.5)
    is_function = not in_tag and role(key(word), UNDETERMINED) == FUNCTION
    return float(rarity * (FUNCTION_WORD if is_function else 0.5 + focus + 0.5 * in_tag))


def _binding(first: str, second: str, catalog: Catalog) -> float:
    """The two words' cosine: how many items have them side by side, against how many have each."""
    together, *each = (len(catalog.terms["words"].having(term)) for term in (f"{first} {second}", first, second))
    return float(max(together - 1, 0) / np.sqrt(max(each[0] * each[1], 1)))


def _strongest(senses: list[Sense], lexicon: Lexicon) -> list[Sense]:
    found: dict[str, Sense] = {}
    for tag, weight, source in sorted(senses, key=lambda sense: -sense.weight):
        found.setdefault(key(name := lexicon.vocabulary.name_of(tag)), Sense(name, round(weight, 3), source))
    return [sense for sense in found.values() if sense.weight >= 0.01]
