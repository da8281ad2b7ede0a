"""The image encoder: SigLIP in int8, or a timm backbone, on ONNX Runtime and behind a cache."""

import json
import shutil
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from warmfeed.data.progress import Progress
from warmfeed.encoders.folders import made_once
from warmfeed.encoders.recipe import read_json
from warmfeed.encoders.sources import WEIGHTS, Source, UnusableModelError, explained, open_source, user_cache
from warmfeed.nn.session import open_session
from warmfeed.numerics.spaces import unit
from warmfeed.numerics.threads import cores, in_parallel
from warmfeed.store.cache import VectorCache

# Raise this with any change that alters the vectors: it names converted folders and keys cached vectors.
FORMAT = 1
_NAMES_PER_STEP, _LONGEST_TEXT = 128, 500
_PROMPT = "a video about {}"


class ImageEncoder:
    """Turns pictures, and if the model can also names, into unit vectors of one space. Threads may share it.

    The arguments are those of `TextEncoder`. Making one costs nothing: the model loads when the cache first misses.
    """

    def __init__(
        self, model: str, cache: Path | None = None, threads: int | None = None, revision: str | None = None
    ) -> None:
        self.model = model
        self._cache_folder, self._threads = cache, cores(threads)
        self._source = open_source(model, revision)
        self._lock, self._turns = threading.RLock(), threading.Semaphore(self._threads)
        self._session: Any = None
        self._words: tuple[Any, Any, dict[str, int]] | None = None  # the tokenizer, the graph and the recipe

    @property
    def revision(self) -> str:
        with self._lock, self._explained():
            return self._source.revision

    @cached_property
    def reads_names(self) -> bool:
        return self._recipe()[1]["tokens"] > 0

    def encode(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        """Float32 rows [pictures, dim] of at least one uint8 picture [height, width, 3], on the caller's thread."""
        cache = self._cache(self._cache_folder / "pictures.sqlite") if self._cache_folder else None
        contents = [repr(picture.shape).encode() + picture.tobytes() for picture in pictures]
        shown = dict(zip(contents, pictures, strict=True))
        return _through(cache, contents, lambda missing: [self._picture(shown[content]) for content in missing])

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """Likewise for short texts, such as titles."""
        cache = self._cache(self._cache_folder / "pictures.sqlite") if self._cache_folder else None
        return _through(cache, _contents(texts), lambda missing: list(map(self._text, missing)))

    def names(self, names: Sequence[str]) -> np.ndarray:
        """Likewise for tags and categories, on all threads. Each is encoded once for all of this user's workspaces."""
        cache, loaded = self._cache(user_cache() / "names.sqlite"), self._words
        contents, progress = _contents([_PROMPT.format(name) for name in names]), Progress("Encoding tag names")
        try:
            return _through(cache, contents, lambda some: list(in_parallel(self._text, some, self._threads)), progress)
        finally:
            self._words = loaded  # the text side takes 400 MB, and names seldom need it twice

    def trim(self, pictures: int) -> None:
        """Keep only so many of the newest cached vectors."""
        if self._cache_folder and (path := self._cache_folder / "pictures.sqlite").exists():
            self._cache(path).trim(pictures)

    def _picture(self, picture: np.ndarray) -> np.ndarray:
        from PIL import Image

        with self._lock:
            if self._session is None:
                folder = self._recipe()[0]
                with self._explained():
                    self._session = open_session(folder / "vision.onnx")
        with self._turns, self._explained():
            side = self._session.get_inputs()[0].shape[0]
            # The whole picture is squeezed in, since a crop would lose most of an upright video.
            pixels = np.asarray(Image.fromarray(picture).resize((side, side), Image.Resampling.BILINEAR))
            vector = self._session.run(None, {"pixels": pixels})[0][0]
            if not np.isfinite(vector).all():
                raise UnusableModelError("it gave vectors that are not finite")
            return vector

    def _text(self, content: bytes) -> np.ndarray:
        from warmfeed.encoders.subwords import Subwords

        with self._lock:
            if (words := self._words) is None:
                folder, recipe = self._recipe()
                with self._explained():
                    words = self._words = Subwords(folder, recipe["tokens"]), open_session(folder / "text.onnx"), recipe
        with self._turns, self._explained():
            subwords, session, recipe = words
            (ids,) = subwords.encode([content.decode()])
            return session.run(None, {"ids": np.array(ids + [recipe["padding"]] * (recipe["tokens"] - len(ids)))})[0][0]

    def _recipe(self) -> tuple[Path, dict[str, int]]:
        name = f"image/{self.revision}-{FORMAT}"
        with self._lock, self._explained():
            folder = made_once(name, partial(_convert, self._source))
            return folder, json.loads((folder / "recipe.json").read_bytes())

    def _cache(self, path: Path) -> VectorCache:
        return VectorCache(path, f"{self.revision}-{FORMAT}")

    def _explained(self) -> AbstractContextManager[None]:
        return explained("image", self.model, "image_model")


def _contents(texts: Sequence[str]) -> list[bytes]:
    """SigLIP learned from lower case alone."""
    return [text[:_LONGEST_TEXT].lower().encode(errors="replace") for text in texts]


def _through(
    cache: VectorCache | None,
    contents: list[bytes],
    encode: Callable[[list[bytes]], list[np.ndarray]],
    progress: Progress | None = None,
) -> np.ndarray:
    distinct = list(dict.fromkeys(contents))
    found = {distinct[at]: vector for at, vector in cache.get(distinct)} if cache else {}
    missing = [content for content in distinct if content not in found]
    for start in range(0, len(missing), _NAMES_PER_STEP):
        if progress:
            progress(start, len(missing))
        vectors = unit(np.array(encode(step := missing[start : start + _NAMES_PER_STEP])))
        found.update(zip(step, vectors, strict=True))
        if cache:
            cache.put(step, vectors)
    return np.array([found[content] for content in contents])


def _convert(source: Source, folder: Path) -> None:
    def fetched(name: str) -> Path:
        if (path := source.fetch(name)) is None:
            raise UnusableModelError(f"it has no {name}")
        return path

    config, recipe = read_json(source, "config.json"), {"tokens": 0}
    if config.get("model_type") == "siglip":
        from warmfeed.encoders.siglip import write_text, write_vision

        shutil.copyfile(fetched("tokenizer.json"), folder / "tokenizer.json")
        added = read_json(source, "tokenizer.json").get("added_tokens", [])
        padding = read_json(source, "tokenizer_config.json").get("pad_token")
        recipe["padding"] = next((token["id"] for token in added if token["content"] == padding), 0)
        write_vision(config, read_json(source, "preprocessor_config.json"), fetched(WEIGHTS), folder / "vision.onnx")
        recipe["tokens"] = write_text(config, fetched(WEIGHTS), folder / "text.onnx")
    elif "pretrained_cfg" in config:
        from warmfeed.encoders.backbone import write_backbone

        write_backbone(config, fetched(WEIGHTS), folder / "vision.onnx")
    else:
        raise UnusableModelError("it is neither a SigLIP model of fixed resolution nor a timm model")
    (folder / "recipe.json").write_text(json.dumps(recipe))
