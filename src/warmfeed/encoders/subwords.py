"""A model's tokenizer, made cheap to load.

Compiling a multilingual SentencePiece vocabulary takes a second and over 300 MB, more than the rest of the model. A
text can only be cut into pieces that occur in it, so such a vocabulary stays on disk as a sorted array, and each
batch of texts gets a small tokenizer of just those pieces. It gives the same ids. Other vocabularies are used whole.
"""

import copy
import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer, Truncation
from tokenizers.models import Unigram

# The first pieces keep their ids in every small tokenizer, because its settings name special tokens by id.
_FIXED = 8
_WORD = re.compile("▁?[^▁]*")
_ARRAYS = ("pieces", "ids", "scores", "always")


def write_tokenizer(original: Path, folder: Path) -> None:
    """Write what `Subwords` reads, from a model's tokenizer.json."""
    settings = json.loads(original.read_bytes())
    if not _can_stay_on_disk(settings):
        shutil.copyfile(original, folder / "tokenizer.json")
        return
    vocabulary = settings["model"]["vocab"]
    pieces = np.array([piece for piece, _ in vocabulary])
    scores = np.array([score for _, score in vocabulary], np.float64)
    order = np.argsort(pieces)
    rank = np.argsort(order)
    # The rarest piece sets the cost of an unknown character.
    always = sorted({*range(_FIXED), *(token["id"] for token in settings["added_tokens"]), int(scores.argmin())})
    for name, array in zip(_ARRAYS, (pieces[order], order, scores[order], rank[always]), strict=True):
        np.save(folder / f"{name}.npy", array)
    # With single characters alone, the tokenizer spells out a text as its model sees it after normalisation.
    letters = sorted({*always, *np.flatnonzero(np.strings.str_len(pieces) == 1).tolist()})
    settings["model"]["vocab"] = [vocabulary[i] for i in letters]
    settings["added_tokens"] = [token | {"id": letters.index(token["id"])} for token in settings["added_tokens"]]
    (folder / "tokenizer.json").write_text(json.dumps(settings))


def _can_stay_on_disk(settings: dict[str, Any]) -> bool:
    model = settings["model"]
    if model.get("type") != "Unigram" or model.get("byte_fallback") or model.get("unk_id") not in range(_FIXED):
        return False
    pieces = [piece for piece, _ in model["vocab"]]
    added = {token["id"]: token["content"] for token in settings.setdefault("added_tokens", [])}
    known = set(pieces)
    ordinary = known - {*added.values(), pieces[model["unk_id"]]}
    markers = Tokenizer.from_str(json.dumps(settings | {"model": model | {"vocab": model["vocab"][:_FIXED]}}))
    return (
        len(known) == len(pieces) > _FIXED
        and all(pieces[i : i + 1] == [content] for i, content in added.items())
        and set("".join(ordinary)) <= known - {"\0"}
        and not any("▁" in piece[1:] for piece in ordinary)
        and all(i < _FIXED for i in markers.compile().encode("", padding=None).ids)
    )


class Subwords:
    """Turns texts into token ids, with the model's special tokens and no padding. Threads may share it."""

    def __init__(self, folder: Path, max_tokens: int) -> None:
        self._settings = Tokenizer.from_file(folder / "tokenizer.json")
        self._settings.padding = None
        self._settings.truncation = Truncation(max_length=max_tokens)
        self._compiled = self._settings.compile()
        self._on_disk = (folder / "pieces.npy").exists()
        if self._on_disk:
            self._unknown = json.loads((folder / "tokenizer.json").read_bytes())["model"]["unk_id"]
            self._pieces, self._ids, self._scores, self._always = (
                np.load(folder / f"{name}.npy", mmap_mode="r") for name in _ARRAYS
            )

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text, cut to the model's length."""
        return self.cut(texts, spelled=False)[0]

    def cut(self, texts: Sequence[str], spelled: bool = True) -> tuple[list[list[int]], list[list[str]]]:
        """Those, and the pieces that they stand for."""
        tokenizer, ids = self._tokenizer_for(texts) if self._on_disk else (self._compiled, None)
        own = [tokenizer.encode(text).ids for text in texts]
        pieces = [tokenizer.tokenize(text) for text in texts] if spelled else []
        return own if ids is None else [ids[some].tolist() for some in own], pieces

    def _tokenizer_for(self, texts: Sequence[str]) -> tuple[CompiledTokenizer, np.ndarray]:
        """A tokenizer with every piece that occurs in `texts`, and the model's id for each of its ids."""
        spelled = ("".join(self._compiled.tokenize(text, add_special_tokens=False, truncation=None)) for text in texts)
        words = {word for text in spelled for word in _WORD.findall(text)}
        # Growing only the strings that begin some piece keeps scripts without spaces from costing much more.
        tails = list({word[start:][: self._pieces.itemsize // 4] for word in words for start in range(len(word))})
        alive = np.sort(np.array(tails, self._pieces.dtype))
        found, length = [np.empty(0, np.int64)], 1
        while alive.size:
            starts = alive.astype(f"U{length}").astype(self._pieces.dtype)
            at = np.searchsorted(self._pieces, starts).clip(max=len(self._pieces) - 1)
            nearest = self._pieces[at]
            found.append(at[nearest == starts])
            alive = alive[np.strings.startswith(nearest, starts) & (np.strings.str_len(alive) > length)]
            length += 1
        rows = np.concatenate([self._always, np.setdiff1d(np.concatenate(found), self._always)])
        tokenizer = copy.copy(self._settings)
        vocabulary = zip(self._pieces[rows].tolist(), self._scores[rows].tolist(), strict=True)
        tokenizer.model = Unigram(list(vocabulary), self._unknown)
        return tokenizer.compile(), self._ids[rows]
