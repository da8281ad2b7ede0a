"""The text encoder: a sentence-transformers model on ONNX Runtime in int8, behind a cache."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from warmfeed.encoders.convert import FORMAT, converted
from warmfeed.encoders.recipe import read_json
from warmfeed.encoders.sources import WEIGHTS, Source, explained, open_source
from warmfeed.nn.devices import gpu
from warmfeed.numerics.cluster import cluster_cores, streamed
from warmfeed.numerics.threads import cores
from warmfeed.store.cache import VectorCache

if TYPE_CHECKING:
    from warmfeed.encoders.runtime import TextModel

# A few seconds of work: what a killed build loses, and how often progress is reported.
_TEXTS_PER_STEP = 1024
TEXTS_FOR_A_GPU = TEXTS_FOR_A_CLUSTER = 4_000  # fewer are done here before either has started
_Chunk = tuple[np.ndarray, list[bytes]]  # positions, and their texts


class Tokens(NamedTuple):
    """The pieces into which a model cut one text, its markers among them."""

    pieces: list[str]
    states: np.ndarray  # float32 [pieces, hidden]
    second: bool = False  # whether that was a bridged encoder's second model


class TextEncoder:
    """Turns texts into unit vectors. Making one costs nothing: the model loads when a text first misses the cache.

    Args:
        model: A name on the Hugging Face hub, or a folder.
        cache: A folder in which to keep vectors, or None to keep none.
        threads: How many cores one call may use; by default, all that the process has.
        revision: An earlier encoder's `revision`, to get exactly its weights.
        second: Whether it is a bridged encoder's second, which needs no layer after its pooling.
    """

    def __init__(
        self,
        model: str,
        cache: Path | None = None,
        threads: int | None = None,
        revision: str | None = None,
        second: bool = False,
    ) -> None:
        self.model = model
        self.asked: set[str] | None = None  # if this is given a set, every text that is encoded joins it
        self._cache_folder = cache
        self._threads = threads
        self._pinned, self._is_second = revision, second
        self._lock = threading.RLock()
        self._source: Source | None = None
        self._loaded: TextModel | None = None

    @property
    def revision(self) -> str:
        """What identifies the exact weights: the hub commit, or a hash of the folder's content."""
        with self._lock, self.explained():
            return self._open().revision

    @property
    def space(self) -> str:
        """The same for any two encoders whose vectors can be compared."""
        return self.revision

    @property
    def unread_languages(self) -> list[str]:
        """Those in which its vectors are known to mean nothing."""
        return ["ta", "te"] if "paraphrase-multilingual" in self.model else []

    def reads_with_second(self, text: str) -> bool:
        return False

    def encode(
        self, texts: Sequence[str], progress: Callable[[int, int], None] | None = None, keep: bool = True
    ) -> np.ndarray:
        """Float32 unit rows [texts, dim].

        `progress(done, total)` counts distinct texts, cached ones included. No texts give an array of shape (0, 0),
        since finding the width would mean loading the model. Without `keep`, nothing is added to the cache.
        """
        if self.asked is not None:
            self.asked.update(texts)
        rows: dict[bytes, int] = {}
        order = [rows.setdefault(_content(text), len(rows)) for text in texts]
        contents = list(rows)
        vectors = np.empty((0, 0), np.float32)
        for where, found in self._find(contents, progress, keep) if contents else ():
            if not vectors.size:
                vectors = np.empty((len(contents), found.shape[-1]), np.float32)
            vectors[where] = found
        return vectors if len(contents) == len(order) else vectors[order]

    def read(self, texts: Sequence[str], keep: bool = True) -> tuple[np.ndarray, list[Tokens]]:
        """What `encode` gives, and from the same pass each text's tokens. No cache holds those, so give few texts."""
        if not texts:
            return np.empty((0, 0), np.float32), []
        if self.asked is not None:
            self.asked.update(texts)
        contents = list(map(_content, texts))
        with self.explained():
            vectors, tokens = self._load().read([content.decode() for content in contents], cores(self._threads))
        if self._cache_folder and keep:
            self._cache(self._cache_folder).put(contents, vectors)
        return vectors, [Tokens(*pair) for pair in tokens]

    def words(self) -> list[str]:
        """The plain words of its vocabulary, which lists the commonest first."""
        with self.explained():
            pieces = read_json(self._open(), "tokenizer.json")["model"]["vocab"]
        words = pieces if isinstance(pieces, dict) else (piece[1:] for piece, _ in pieces if piece.startswith("▁"))
        return [word for word in words if len(word) > 2 and word.isascii() and word.isalpha()]

    def load(self) -> None:
        """Load the model now, so that no later text waits for it."""
        with self.explained():
            self._load()

    def expect(self, texts: int) -> None:
        """So many are about to be encoded. If they are enough, the model moves to a GPU, if there is one."""
        if texts < TEXTS_FOR_A_GPU or not (device := gpu()):
            return
        from warmfeed.encoders.accelerated import Bert
        from warmfeed.encoders.bert import is_bert
        from warmfeed.encoders.checkpoint import Checkpoint

        with self._lock, self.explained():
            model, config = self._load(), read_json(self._open(), "config.json")
            if not model.on_gpu and is_bert(config) and (weights := self._open().fetch(WEIGHTS)):
                model.on_gpu = Bert(config, Checkpoint(weights), device)

    def prune(self, keep: Iterable[str]) -> int:
        """Drop every cached vector but this model's vectors of `keep`, and say how many went."""
        if self._cache_folder is None or not self._cache_folder.is_dir():
            return 0
        return self._cache(self._cache_folder).prune(map(_content, keep))

    def _find(
        self, contents: list[bytes], progress: Callable[[int, int], None] | None, keep: bool
    ) -> Iterator[tuple[int | np.ndarray, np.ndarray]]:
        """Positions with their vectors: first those in the cache, then the rest as they are made."""
        cache = self._cache(self._cache_folder) if self._cache_folder else None
        held = np.zeros(len(contents), bool)
        for row, vector in cache.get(contents) if cache else ():
            held[row] = True
            yield row, vector
        # Texts of like length fill batches better, and the slowest coming first keeps a time estimate safe.
        missing = np.array(sorted(np.flatnonzero(~held), key=lambda row: -len(contents[row])))
        done = len(contents) - len(missing)
        if progress:
            progress(done, len(contents))
        steps = np.split(missing, range(_TEXTS_PER_STEP, len(missing), _TEXTS_PER_STEP)) if len(missing) else []
        chunks = [(step, [contents[row] for row in step]) for step in steps]
        if len(missing) >= TEXTS_FOR_A_CLUSTER and cluster_cores():
            results = streamed(partial(_elsewhere, self.model, self.revision, self._is_second), chunks)
        else:
            self.expect(len(missing))
            results = ((chunk, self._encoded(chunk)) for chunk in chunks)
        for (step, batch), vectors in results:
            if cache and keep:
                cache.put(batch, vectors)
            yield step, vectors
            if progress:
                progress(done := done + len(step), len(contents))

    def _encoded(self, chunk: _Chunk) -> np.ndarray:
        with self.explained():
            return self._load().encode([content.decode() for content in chunk[1]], cores(self._threads))

    def _cache(self, folder: Path) -> VectorCache:
        return VectorCache(
            folder / ("second-text.sqlite" if self._is_second else "text.sqlite"), f"{self.revision}-{FORMAT}"
        )

    def _open(self) -> Source:
        self._source = self._source or open_source(self.model, self._pinned)
        return self._source

    def _load(self) -> "TextModel":
        with self._lock:
            if self._loaded is None:
                from warmfeed.encoders.runtime import TextModel

                self._loaded = TextModel(converted(self._open(), self._is_second))
            return self._loaded

    def explained(self) -> AbstractContextManager[None]:
        return explained("text", self.model, "second_text_model" if self._is_second else "text_model")


def _elsewhere(model: str, revision: str, second: bool) -> Callable[[_Chunk], np.ndarray]:
    """On one core of a cluster."""
    encoder = TextEncoder(model, None, 1, revision, second)
    encoder.expect(TEXTS_FOR_A_GPU)
    return encoder._encoded


def _content(text: str) -> bytes:
    # A lone surrogate, which JSON can carry, is no character and would stop the tokenizer.
    return text.encode(errors="replace")
