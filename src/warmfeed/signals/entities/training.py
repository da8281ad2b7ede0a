"""Teaching the BiLSTM-CRF from labelled sentences, from copies of them with other names, and from its own finds."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.data.progress import Progress
from warmfeed.data.sentences import Sentence
from warmfeed.encoders.text import TextEncoder
from warmfeed.nn.export import exported
from warmfeed.nn.loop import Plan, fit, seeded
from warmfeed.numerics.rows import Array, positions
from warmfeed.signals.entities.dictionary import Matches
from warmfeed.signals.entities.inputs import FEATURES, WIDTH, Units
from warmfeed.signals.entities.labeller import Labeller, Read, spans
from warmfeed.signals.entities.network import Network
from warmfeed.signals.entities.signal import AT_ONCE, Entities, prepared
from warmfeed.signals.identification import Language
from warmfeed.signals.passages import Passages
from warmfeed.signals.scripts import main_script, usual_scripts
from warmfeed.signals.shelf import Saved
from warmfeed.signals.understand import Signals

log = logging.getLogger(__name__)

LEAST_NAMES, MOST_TYPES, MOST_CHARACTERS = 20, 50, 8_000_000
HELD_OUT, MOST_HELD = 20, 500  # one in so many sentences, up to so many
FEW, PEERS = 3_000, 50  # copies make up for having under so many sentences
MOST_UNLABELLED, SURE, UNSURE, MOST_UNSURE = 5_000, 0.9, 0.7, 500
UNITS_AT_ONCE, EPOCHS, LEAST_STEPS, MOST_STEPS, RATE = 400, 7, 300, 6_000, 4e-3


class Example(NamedTuple):
    sentence: Sentence
    units: Units
    matches: Matches
    read: Read
    path: Array


@dataclass(frozen=True)
class Teacher:
    signals: Signals
    encoder: TextEncoder
    threads: int
    augment: bool = True

    def learn(self, sentences: list[Sentence], unlabelled: list[str]) -> tuple[dict[str, Any], list[Sentence]]:
        """Keeps the model. Gives a report, and those of the `unlabelled` texts that someone should look at."""
        rng = np.random.default_rng(0)
        sentences = [sentences[at] for at in rng.permutation(len(sentences))]
        sentences = sentences[: np.cumsum([len(one.text) for one in sentences]).searchsorted(MOST_CHARACTERS)]
        kinds = [kind for sentence in sentences for *_, kind in sentence.names]
        if len(kinds) < LEAST_NAMES or len(types := sorted(set(kinds))) > MOST_TYPES:
            raise InputError(
                f"The sentences mark {len(kinds):,} names of {len(set(kinds)):,} types. "
                f"It takes {LEAST_NAMES} names, of at most {MOST_TYPES} types."
            )
        examples, kept = self._examples(sentences, types), min(len(sentences) // HELD_OUT, MOST_HELD)
        held, own = examples[:kept], examples[kept:]
        copies = self._examples(self._copies(own, rng), types) if self.augment else []
        arrays = self._trained([*own, *copies], len(types))
        report = {"sentences": len(sentences), "types": types, "copies": len(copies), "self_labelled": 0}

        said = [one.text for one in sentences]
        scripts = usual_scripts(said)
        unlabelled = [text for text in unlabelled if main_script(text) in scripts][-MOST_UNLABELLED:]
        texts = self._examples([Sentence(text, None, ()) for text in unlabelled], types)
        found = list(zip(texts, Labeller(arrays).paths([text.read for text in texts]), strict=True))
        sure = [text._replace(path=path) for text, (path, chances) in found if chances.min() >= SURE and path.any()]
        if held and len(sure) >= len(own) / 10:  # fewer would change nothing
            again = self._trained([*own, *copies, *sure[: 2 * len(own)]], len(types))
            if _f1(again, held) >= _f1(arrays, held):
                arrays, report["self_labelled"] = again, min(len(sure), 2 * len(own))

        second = any(map(self.encoder.reads_with_second, said))
        manifest = {"space": self.encoder.space, "types": types, "scripts": scripts, "second": second}
        self.signals.shelf.keep(Entities.name, Saved(manifest, arrays))
        doubted = sorted((pair for pair in found if pair[1][1].min() < UNSURE), key=lambda pair: pair[1][1].min())
        unsure = [_marked(text, path, types) for text, path in doubted[:MOST_UNSURE]]
        return report | {"holdout_f1": _f1(arrays, held) if held else None, "unsure": len(unsure)}, unsure

    def _examples(self, sentences: Sequence[Sentence], types: list[str]) -> list[Example]:
        examples, progress = [], Progress("Encoding sentences")
        order = np.argsort([len(one.text) for one in sentences], kind="stable").tolist()
        for first in range(0, len(order), AT_ONCE):
            progress(first, len(order))
            some = [sentences[place] for place in order[first : first + AT_ONCE]]
            passages, rows = Passages.of([one.text for one in some], self.encoder), range(len(some))
            passages.items = passages.items.with_columns(
                language=pl.Series([one.language for one in some], dtype=pl.String)
            )
            languages = self.signals.read(passages, (Language,))["language"]
            units, matches = self.signals[Entities].matched(passages, rows)
            for at, (states, features) in enumerate(prepared(passages, rows, units, matches)):
                sentence, read = some[at]._replace(language=languages[at]), Read(states.astype(np.float16), features)
                examples.append(
                    (
                        order[first + at],
                        Example(sentence, units[at], matches[at], read, _path(sentence, units[at], types)),
                    )
                )
        return [example for _, example in sorted(examples, key=lambda pair: pair[0]) if len(example.path)]

    def _copies(self, examples: list[Example], rng: np.random.Generator) -> list[Sentence]:
        """With linked names swapped for their neighbours in the graph. Swapping among the sentences' own does harm."""
        if (dictionary := self.signals[Entities].dictionary) is None:
            return []
        peers, copies = cache(partial(dictionary.peers, most=PEERS)), {}
        for example in examples if len(examples) < FEW else ():
            (text, language, names), edges = example.sentence, example.units.edges
            linked = {(edges[first, 0], edges[last, 1]): senses[0] for (first, last), senses in example.matches.items()}
            said, marked, cursor = "", [], 0
            for start, end, kind in names:
                others = (
                    peers(sense.id, str(language)) if (sense := linked.get((start, end))) and sense.type == kind else []
                )
                name = others[rng.integers(len(others))] if others else text[start:end]
                said += text[cursor:start]
                marked.append((len(said), len(said) + len(name), kind))
                said, cursor = said + (name.lower() if text.islower() and len(name.lower()) == len(name) else name), end
            if (said := said + text[cursor:]) != text:
                copies[said] = Sentence(said, language, tuple(marked))
        return list(copies.values())

    def _trained(self, examples: list[Example], types: int) -> dict[str, Array]:
        hashes, counts = np.unique(np.vstack([example.read.features for example in examples]), return_counts=True)
        known, sizes = hashes[(counts > 1) & (hashes > 0)], np.array([len(example.path) for example in examples])
        with seeded(self.threads):
            network = Network(len(known), types)
            fit(network, Plan("entity network", _batches(sizes), partial(_inputs, examples, known), RATE, halved=False))
            sample: dict[str, Array] = {
                "states": np.ones((1, 3, WIDTH), np.float32),
                "features": np.zeros((1, 3, FEATURES), np.int64),
            }
            moves = network.moves().detach().numpy()
            return {"known": known, "moves": moves, "scores": exported(network, "scores", sample, ["scores"])}


def _path(sentence: Sentence, units: Units, types: list[str]) -> Array:
    path = np.zeros(len(units.forms), np.int64)
    for start, end, kind in sentence.names:
        inside = np.flatnonzero((units.edges[:, 1] > start) & (units.edges[:, 0] < end) & (path == 0))
        path[inside] = 2 * types.index(kind) + 2
        path[inside[:1]] -= 1
    return path


def _marked(example: Example, path: tuple[Array, Array], types: list[str]) -> Sentence:
    edges = example.units.edges.tolist()
    names = tuple((edges[first][0], edges[last][1], types[kind]) for first, last, kind, _ in spans(*path))
    return example.sentence._replace(names=names)


def _batches(sizes: Array) -> list[Array]:
    """Of like length, since padding reaches the LSTM."""
    batches: list[Array] = []
    rng, epochs = np.random.default_rng(0), 0
    while (epochs < EPOCHS or len(batches) < LEAST_STEPS) and len(batches) < MOST_STEPS:
        order = np.argsort(sizes + 1.5 * rng.random(len(sizes)))
        groups = np.split(order, np.flatnonzero(np.diff(sizes[order].cumsum() // UNITS_AT_ONCE)) + 1)
        batches, epochs = [*batches, *(groups[at] for at in rng.permutation(len(groups)))], epochs + 1
    return batches[:MOST_STEPS]


def _inputs(examples: list[Example], known: Array, rows: Array) -> dict[str, Array]:
    some = [examples[row] for row in rows]
    shape = len(some), max(len(example.path) for example in some)
    states, features = np.zeros((*shape, WIDTH), np.float32), np.zeros((*shape, FEATURES), np.int64)
    path = np.full(shape, -1)
    for at, example in enumerate(some):
        size = len(example.path)
        states[at, :size], features[at, :size] = example.read
        path[at, :size] = example.path
    return {"states": states, "features": 1 + positions(known, features), "path": path}


def _f1(arrays: dict[str, Array], examples: list[Example]) -> float:
    found = Labeller(arrays).paths([example.read for example in examples])
    given = ((example.path, np.ones(len(example.path))) for example in examples)
    ours, theirs = (
        {(at, *span[:3]) for at, one in enumerate(paths) for span in spans(*one)} for paths in (found, given)
    )
    return 2 * len(ours & theirs) / max(len(ours) + len(theirs), 1)
