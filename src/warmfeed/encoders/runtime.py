"""Running a converted text model on ONNX Runtime, or on a GPU."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from warmfeed.encoders.recipe import Recipe
from warmfeed.encoders.sources import UnusableModelError
from warmfeed.encoders.subwords import Subwords
from warmfeed.nn.session import open_session

_TOKENS_PER_BATCH, _TOKENS_ON_A_GPU = 512, 32_768
# No token is this long on average, and the tokenizer would otherwise read a whole book to keep its first page.
_CHARACTERS_PER_TOKEN = 32
_INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}


class TextModel:
    """A loaded model. Threads may share it."""

    def __init__(self, folder: Path) -> None:
        self._recipe = Recipe(**json.loads((folder / "recipe.json").read_bytes()))
        self._subwords = Subwords(folder, self._recipe.max_tokens)

        self.on_gpu: Callable[[np.ndarray], np.ndarray] | None = None  # to use in place of the graph
        self._session = open_session(folder / "model.onnx")
        self._inputs = {node.name: _INTEGERS[node.type] for node in self._session.get_inputs()}
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = next((name for name in outputs if name in ("last_hidden_state", "token_embeddings")), None)
        if self._output is None:
            raise UnusableModelError("its ONNX file has no output named last_hidden_state or token_embeddings")

    def encode(self, texts: Sequence[str], threads: int) -> np.ndarray:
        """Unit vectors [texts, dim] of at least one text."""
        return self.read(texts, threads, tokens=False)[0]

    def read(
        self, texts: Sequence[str], threads: int, tokens: bool = True
    ) -> tuple[np.ndarray, list[tuple[list[str], np.ndarray]]]:
        """Those, and each text's pieces with their states [pieces, hidden]."""
        recipe = self._recipe
        prepared = [recipe.prompt + text.strip()[: recipe.max_tokens * _CHARACTERS_PER_TOKEN] for text in texts]
        ids, pieces = self._subwords.cut([text.lower() for text in prepared] if recipe.lowercase else prepared, tokens)
        batches = list(_batches(ids, _TOKENS_ON_A_GPU if self.on_gpu else _TOKENS_PER_BATCH))

        def run(rows: list[int]) -> tuple[np.ndarray, list[np.ndarray]]:
            states = (self.on_gpu or self._run)(np.array([ids[row] for row in rows]))
            return recipe.pool(states), list(states) if tokens else []

        if min(threads, len(batches)) > 1 and not self.on_gpu:
            with ThreadPoolExecutor(threads) as pool:
                done = list(pool.map(run, batches))
        else:
            done = list(map(run, batches))
        order, states = np.argsort(np.concatenate(batches)), [one for _, some in done for one in some]
        if not np.isfinite(vectors := np.concatenate([pooled for pooled, _ in done])[order]).all():
            raise UnusableModelError("it gave vectors that are not finite")
        return vectors, [(some, states[order[row]]) for row, some in enumerate(pieces)]

    def _run(self, ids: np.ndarray) -> np.ndarray:
        known = {
            "input_ids": ids,  # [batch, tokens]
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        feed = {name: known[name].astype(kind) for name, kind in self._inputs.items() if name in known}
        return self._session.run([self._output], feed)[0]


def _batches(ids: Sequence[Sequence[int]], most_tokens: int) -> Iterator[list[int]]:
    """Rows grouped by their exact length, so that nothing is spent on padding."""
    by_length = defaultdict(list)
    for row, tokens in enumerate(ids):
        by_length[len(tokens)].append(row)
    for length, rows in by_length.items():
        size = max(1, most_tokens // max(length, 1))
        for start in range(0, len(rows), size):
            yield rows[start : start + size]
