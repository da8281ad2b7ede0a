"""Teaching the classifier by every stage that the material allows."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from warmfeed.data.progress import Progress
from warmfeed.encoders.bridge import BridgedEncoder
from warmfeed.encoders.text import TextEncoder
from warmfeed.metrics.calibration import softmax, stacked
from warmfeed.numerics.packing import flattened
from warmfeed.numerics.rows import Array, Rows
from warmfeed.signals import grams
from warmfeed.signals.categories import landmarks, typicality
from warmfeed.signals.categories.alignment import turns
from warmfeed.signals.categories.classifier import Classifier, Texts, aligned, makers_of, prototypes
from warmfeed.signals.categories.material import Material
from warmfeed.signals.clusters import TOPICS, Clusters, clean
from warmfeed.signals.identification import Language
from warmfeed.signals.language import UNDETERMINED
from warmfeed.signals.passages import Passages
from warmfeed.signals.shelf import Saved
from warmfeed.signals.understand import Signals

log = logging.getLogger(__name__)

STAGES = ("names", "bindings", "translation", "centring", "alignment", "labels", "clusters", "self-training")
BOUND = 50.0  # items that a binding counts for
AUTHOR_DAMPING, BORROWED_TRUST = 0.3, 0.5
ENOUGH = 20  # labels for each leaf, from which the classifier's own guesses add nothing
ROUNDS, LANGUAGE_PRIOR = 3, 20.0
MOST_TRANSLATED, LEAST_CHECKED, MANY = 2_000, 40, 5_000
Translate = Callable[[Sequence[str], str, str], list[str]]  # from one language to another


class Samples(NamedTuple):
    texts: Texts
    targets: Array  # [texts, leaves]
    trust: Array

    def take(self, rows: Array) -> Samples:
        return Samples(self.texts.take(rows), self.targets[rows], self.trust[rows])

    def joined(self, other: Samples) -> Samples:
        texts = self.texts.joined(other.texts)
        return Samples(texts, np.vstack([self.targets, other.targets]), np.append(self.trust, other.trust))


class Views(NamedTuple):
    """Terms of the log odds, in the order of their says. One that cannot be had is zero."""

    prior: Array  # [leaves]
    words: dict[str, Array]  # a vocabulary, with `weights` for the leaves and for their `tops`
    meaning: Array  # [dimensions + 1, leaves]
    names: Array  # [dimensions, leaves]
    landmarks: dict[str, Array]
    pairs: dict[str, Array]  # as `words`, of whole words and their pairs


@dataclass(frozen=True)
class Teacher:
    material: Material
    signals: Signals
    encoder: TextEncoder | None
    translate: Translate | None = None
    stages: Sequence[str] = STAGES
    hint: Callable[[Passages], Array] | None = None  # gives `Texts.hints`
    _frame: dict[str, Array] = field(default_factory=dict, init=False)  # what `aligned` reads

    def learn(self) -> tuple[Saved, dict[str, Any]]:
        material, tree = self.material, self.material.tree
        labels = self._labels if "labels" in self.stages else self._labels.take(np.arange(0))
        samples = labels.joined(self._bound) if "bindings" in self.stages else labels
        pivot = max(counts := Counter(samples.texts.languages.tolist()), key=counts.__getitem__, default="en")
        used = {"names": True, "bindings": material.bindings.height, "labels": len(labels.trust)}
        if self.encoder:
            used |= self._align(samples, pivot)
        if self.encoder and "clusters" in self.stages and len((clustered := self._clustered(self.encoder)).trust):
            samples, used["clusters"] = samples.joined(clustered), True
        if self.translate and "translation" in self.stages and pivot != UNDETERMINED:
            samples = samples.joined(borrowed := self._translated(samples, pivot))
            used["translation"] = len(borrowed.trust)
        says, accuracy = self._says(samples, len(labels.trust))
        views = self._views(samples)
        if (
            self.encoder
            and "self-training" in self.stages
            and (room := ENOUGH * len(tree.leaves) - samples.trust.sum()) > 0
        ):
            used["self-training"] = len(self._pool.texts) >= ENOUGH * len(tree.leaves)
            views, says = self._self_trained(samples, views, says, room) if used["self-training"] else (views, says)
        manifest: dict[str, Any] = {"leaves": tree.leaves}
        arrays = self._arrays(views, says) | self._makers(labels)
        if self.encoder:
            manifest |= {"space": self.encoder.space, "second": isinstance(self.encoder, BridgedEncoder)}
            arrays |= flattened({"usual": typicality.learn(self._aligned(labels.texts), labels.targets)})
        student = self._student(Classifier(Saved(manifest, arrays)), samples) if self.encoder else {}
        report: dict[str, Any] = {
            "categories": len(tree.leaves),
            "labels": len(labels.trust),
            "unlabelled": len(self._pool.texts),
        }
        report |= {"stages": [name for name in self.stages if used.get(name)], "holdout_accuracy": accuracy}
        return Saved(manifest | {"report": report}, arrays | flattened({"student": student})), report

    def _texts(self, rows: pl.DataFrame) -> Texts:
        passages = Passages(rows, self.encoder, Progress("Encoding texts"))
        languages = self.signals.read(passages, (Language,))["language"].to_numpy().astype(str)
        vectors = np.zeros((rows.height, len(self._names)), np.float32) if self.encoder else None
        vectors = vectors if passages.vectors is None else passages.vectors
        return Texts(passages.texts, languages, vectors, makers_of(rows), self.hint(passages) if self.hint else None)

    @cached_property
    def _usual_hint(self) -> Array:
        return np.zeros(1) if (hints := self._labels.texts.hints) is None else hints.mean(axis=0)

    @cached_property
    def _names(self) -> Array:
        tree = self.material.tree
        return prototypes(tree, self.material.seeds, self.encoder) if self.encoder else np.zeros((0, len(tree.leaves)))

    @cached_property
    def _labels(self) -> Samples:
        rows = self.material.labels
        texts, targets = self._texts(rows), self.material.tree.shares(rows["category"].to_list())
        _, authors, counts = np.unique(texts.makers[:, 0], return_inverse=True, return_counts=True)
        trust = np.where(
            texts.makers[:, 0] > 0, counts[authors] ** -AUTHOR_DAMPING, 1.0
        )  # one author repeats themselves
        return Samples(texts, targets, trust / trust.mean() if len(trust) else trust).take(
            np.flatnonzero(targets.any(axis=1))
        )

    @cached_property
    def _pool(self) -> Texts:
        return self._texts(self.material.unlabelled)

    @cached_property
    def _bindings(self) -> tuple[Array, Array]:
        rows = self.material.bindings if "bindings" in self.stages else self.material.bindings.clear()
        return makers_of(rows), self.material.tree.shares(rows["category"].to_list(), exactly=False)

    @cached_property
    def _bound(self) -> Samples:
        """The unlabelled texts of authors and sources that are bound to a category."""
        bound = {maker: shares for makers, shares in zip(*self._bindings, strict=True) for maker in makers if maker}
        found = {
            row: bound[m] for row, makers in enumerate(self._pool.makers if bound else ()) for m in makers if m in bound
        }
        targets = np.array([*found.values()], np.float32).reshape(len(found), len(self.material.tree.leaves))
        return Samples(self._pool.take(np.array([*found], np.int64)), targets, np.full(len(found), BORROWED_TRUST))

    def _clustered(self, encoder: TextEncoder) -> Samples:
        """The unlabelled texts of topics whose labelled ones agree."""
        labels, pool, tree = self._labels, self._pool, self.material.tree
        assert labels.texts.vectors is not None
        assert pool.vectors is not None
        topics = Clusters.of(TOPICS, self.signals.shelf, encoder.space)
        members = pl.Series(np.append(*map(topics.members, (labels.texts.vectors, pool.vectors)))).replace(-1, None)
        known = clean(members, [*(tree.leaves[at] for at in labels.targets.argmax(axis=1)), *[None] * len(pool.texts)])
        found = {row: known[topic] for row, topic in enumerate(members.slice(len(labels.trust))) if topic in known}
        texts = pool.take(np.array([*found], np.int64))
        return Samples(texts, tree.shares([*found.values()]), np.full(len(found), BORROWED_TRUST))

    def _aligned(self, texts: Texts) -> Array:
        none = np.zeros((len(texts.texts), 0), np.float32)
        return none if texts.vectors is None else aligned(texts.vectors, texts.languages, self._frame)

    def _align(self, samples: Samples, pivot: str) -> dict[str, bool]:
        """A language's offset is what its texts' categories do not explain, so that it keeps its own topics."""
        parallel = self._texts(self.material.parallel)
        none = np.zeros((0, samples.targets.shape[1]), np.float32), np.zeros(0)
        everything = samples.joined(Samples(self._pool, *none)).joined(Samples(parallel, *none)).texts
        assert everything.vectors is not None
        self._frame["centre"] = everything.vectors.sum(axis=0) / np.float32(len(everything.texts) + LANGUAGE_PRIOR)
        spoken = np.unique(everything.languages) if "centring" in self.stages else ()
        if len(spoken) > 1:
            centred, explained = everything.vectors - self._frame["centre"], np.zeros_like(everything.vectors)
            means = _discriminant(centred[: len(samples.trust)], samples.targets, samples.trust)[0]
            for _ in range(2):
                for language in spoken:
                    left = (centred - explained)[everything.languages == language]
                    self._frame[f"offsets/{language}"] = left.sum(axis=0) / np.float32(len(left) + LANGUAGE_PRIOR)
                vectors = self._aligned(everything)
                means, meaning = _discriminant(vectors[: len(samples.trust)], samples.targets, samples.trust)
                chances = softmax(vectors @ meaning[:-1] + meaning[-1] if len(samples.trust) else vectors @ self._names)
                chances[: len(samples.trust)] = samples.targets
                explained = chances @ (
                    means if len(samples.trust) else _discriminant(vectors, chances, chances.sum(axis=1))[0]
                )
        groups = self.material.parallel["parallel_id"].to_numpy()
        found = turns(self._aligned(parallel), parallel.languages, groups, pivot) if "alignment" in self.stages else {}
        self._frame.update(flattened({"turns": found}))
        return {"centring": len(spoken) > 1, "alignment": bool(found)}

    def _translated(self, samples: Samples, pivot: str) -> Samples:
        """Texts in languages with few labels, labelled by what their translations are taken for."""
        assert self.translate is not None
        counts, pool, leaves = Counter(samples.texts.languages.tolist()), self._pool, samples.targets.shape[1]
        poor = [
            code
            for code in np.unique(pool.languages)
            if code not in (pivot, UNDETERMINED) and counts[code] < ENOUGH * leaves
        ]
        rows = [np.flatnonzero(pool.languages == code)[-max(MOST_TRANSLATED // len(poor), 1) :] for code in poor]
        said = [
            text
            for code, some in zip(poor, rows, strict=True)
            for text in self.translate(pool.take(some).texts, code, pivot)
        ]
        frame = self.material.given.clear(len(said)).with_columns(
            title=pl.Series(said, dtype=pl.String), language=pl.lit(pivot)
        )
        scores = np.tensordot(self._usual(samples), self._scores(self._views(samples), self._texts(frame)), 1)
        own = pool.take(np.concatenate([np.arange(0), *rows]))
        return Samples(own, softmax(scores).astype(np.float32), np.full(len(said), BORROWED_TRUST))

    def _views(self, samples: Samples) -> Views:
        tree, seeds = self.material.tree, self.material.seeds if "names" in self.stages else {}
        counts = samples.trust @ samples.targets + 1
        said = [(node, word) for node, words in seeds.items() for word in words]
        said += [(leaf, leaf.replace("/", " ")) for leaf in tree.leaves]
        bag = grams.grams_of([*samples.texts.texts, *(word for _, word in said)])
        targets = np.vstack([samples.targets, tree.shares([node for node, _ in said], exactly=False)])
        trust, words = np.append(samples.trust, np.ones(len(said))), grams.vocabulary(bag, len(tree.leaves))
        rows = grams.weighed(bag, words)
        for name, merging in (("weights", np.eye(len(counts), dtype=np.float32)), ("tops", tree.tops)):
            if name == "weights" or 1 < merging.shape[1] < len(counts):
                offsets = np.tile(np.log(counts @ merging), (len(trust), 1))
                words[name] = grams.fit(rows, len(words["grams"]), targets @ merging, trust, offsets) @ merging.T
        taught, names = (self._aligned(samples.texts), *samples[1:]), self._names * ("names" in self.stages)
        prior, pairs = np.log(counts / counts.sum()), {}
        if len(samples.trust) >= LEAST_CHECKED:
            pairs = grams.learn(grams.words_of(samples.texts.texts, styled=True), *samples[1:], prior, sharpen=True)
        return Views(prior, words, _discriminant(*taught)[1], names, landmarks.fit(*taught), pairs)

    def _scores(self, views: Views, texts: Texts) -> Array:
        """[views, texts, leaves]"""
        rows, vectors = grams.weighed(grams.grams_of(texts.texts), views.words), self._aligned(texts)
        prior = np.tile(views.prior, (rows.height, 1))
        words = (
            grams.scores(rows, views.words[name]) if name in views.words else 0 * prior for name in ("weights", "tops")
        )
        meaning = vectors @ views.meaning[:-1] + views.meaning[-1]
        near = landmarks.scores(vectors, views.landmarks) if views.landmarks else 0 * prior
        pairs = grams.read(grams.words_of(texts.texts, styled=True), views.pairs) if views.pairs else 0 * prior
        hints = 0 * prior if texts.hints is None else texts.hints - self._usual_hint
        return np.array([prior, *words, meaning, vectors @ views.names, near, hints, pairs], np.float32)

    def _usual(self, samples: Samples) -> Array:
        few = 1 / (1 + samples.trust.sum() / (5 * samples.targets.shape[1]))
        return np.array([0.8, 0.8, 0.4, 0.3, 0.15 + 0.85 * few, 0.2, 0.7, 0.2])

    def _says(self, samples: Samples, labelled: int) -> tuple[Array, float | None]:
        """From folds of authors, and the accuracy on those. The first so many `samples` are labelled."""
        authors, rows = samples.texts.makers[:labelled, 0], np.arange(labelled)
        groups = np.unique(np.where(authors > 0, authors, rows.astype(np.uint64)), return_inverse=True)[1]
        groups = groups if groups.max(initial=0) >= LEAST_CHECKED else rows
        folds = np.random.default_rng(0).permutation(max(labelled, 1))[groups] % (7 if labelled > MANY else 4)
        if labelled < LEAST_CHECKED:
            return self._usual(samples), None
        held = [rows[folds == fold] for fold in range(1 if labelled > MANY else 4)]
        trials = (self._views(samples.take(np.setdiff1d(np.arange(len(samples.trust)), some))) for some in held)
        scores = np.hstack(
            [self._scores(views, samples.texts.take(some)) for views, some in zip(trials, held, strict=True)]
        )
        says = stacked(scores, targets := samples.targets[np.concatenate(held)], self._usual(samples))
        right = targets[np.arange(len(targets)), np.tensordot(says, scores, 1).argmax(axis=1)] > 0
        return says, float(right.mean())

    def _self_trained(self, samples: Samples, views: Views, says: Array, room: float) -> tuple[Views, Array]:
        """The unlabelled texts fill the `room` that the labels leave."""
        vectors = np.vstack([self._aligned(samples.texts), pool := self._aligned(self._pool)])
        trust, scores = np.append(samples.trust, np.full(len(pool), room / len(pool))), self._scores(views, self._pool)
        for round_ in range(ROUNDS):
            targets = np.vstack([samples.targets, softmax(np.tensordot(says, scores, 1))])
            meaning = _discriminant(vectors, targets, trust)[1]
            says = says if round_ else np.array([*says[:3], max(says[3], 0.5), says[4] / 2, *says[5:]])
            scores[3] = pool @ meaning[:-1] + meaning[-1]
        return views._replace(meaning=meaning), says

    def _arrays(self, views: Views, says: Array) -> dict[str, Array]:
        weights = says[1] * views.words["weights"] + says[2] * views.words.get("tops", 0)
        words = {name: views.words[name] for name in ("grams", "rarity")} | {"weights": weights.astype(np.float16)}
        meaning = (says[3] * views.meaning[:-1] + says[4] * views.names).astype(np.float32)
        terms = {
            "meaning": meaning,
            "bias": says[0] * views.prior + says[3] * views.meaning[-1],
            "shares": np.exp(views.prior),
        }
        further = {"words": words, "hints": {"say": says[6:7], "centre": self._usual_hint}}
        for name, learned, say in (("landmarks", views.landmarks, says[5]), ("pairs", views.pairs, says[7])):
            further[name] = learned and learned | {"weights": (say * learned["weights"]).astype(np.float16)}
        return self._frame | terms | flattened(further)

    def _makers(self, labels: Samples) -> dict[str, Array]:
        from scipy.sparse import csr_array

        makers, targets = (
            np.vstack([labels.texts.makers, self._bindings[0]]),
            np.vstack([labels.targets, BOUND * self._bindings[1]]),
        )
        rows, places = np.nonzero(makers)[0], np.unique(makers[makers > 0], return_inverse=True)
        counts = csr_array((np.ones(len(rows)), (places[1], rows)), (len(places[0]), len(makers))) @ csr_array(targets)
        known = {"codes": places[0], **Rows.from_matrix(counts)._asdict()}
        return flattened({"makers": known}) | {"bound": np.unique(self._bindings[0])}

    def _student(self, teacher: Classifier, samples: Samples) -> dict[str, Array]:
        """It learns the teacher's chances, of the unlabelled texts too, and halfway the labels."""
        none = np.zeros((len(self._pool.texts), samples.targets.shape[1]), np.float32)
        texts, targets, trust = samples.joined(Samples(self._pool, none, np.ones(len(none))))
        if not len(trust):
            return {}
        targets = targets + teacher.chances(texts._replace(makers=0 * texts.makers, hints=None))[0]
        targets /= targets.sum(axis=1, keepdims=True).clip(1e-6)
        bias = np.log((trust @ targets + 0.1) / trust.sum())
        words = grams.learn(grams.grams_of(texts.texts), targets, trust, bias)
        return words | {"weights": words["weights"].astype(np.float16), "bias": bias}


def _discriminant(vectors: Array, targets: Array, trust: Array) -> tuple[Array, Array]:
    """Each leaf's mean, and the weights with a last row of biases. The fewer the texts, the rounder their spread."""
    weighted, size = targets * trust[:, None].astype(np.float32), vectors.shape[1]
    means = weighted.T @ vectors / (weighted.sum(axis=0)[:, None] + 1)
    left = (vectors - targets @ means) * np.sqrt(trust, dtype=np.float32)[:, None]
    spread = (left.T @ left + 4 * np.eye(size)) / (trust.sum() + size)
    weights = np.linalg.solve(spread + (0.3 / max(size, 1) + 4 / (trust.sum() + size)) * np.eye(size), means.T)
    return means, np.vstack([weights, -0.5 * (means.T * weights).sum(axis=0)], dtype=np.float32)
