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
from warmfeed.encoders.checkpoint import Checkpoint
from warmfeed.encoders.folders import made_once
from warmfeed.encoders.recipe import read_json
from warmfeed.encoders.sources import WEIGHTS, Source, UnusableModelError, explained, open_source, required, user_cache
from warmfeed.nn.devices import gpu
from warmfeed.nn.session import open_session
from warmfeed.numerics.spaces import unit
from warmfeed.numerics.threads import cores, in_parallel
from warmfeed.store.cache import VectorCache

# Raise this with any change that alters the vectors: it names converted folders and keys cached vectors.
FORMAT = 1
_NAMES_PER_STEP, _LONGEST_TEXT = 128, 500
FILES_FOR_A_GPU = 200  # fewer are done on the CPU before a GPU has started
_PROMPT = "a video about {}"
Run = Callable[[np.ndarray], np.ndarray]  # from a batch of inputs to their vectors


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
        self._side = 0  # of a picture, once a model is loaded
        self._seeing: Run | None = None
        self._reading: Run | None = None
        self._gpu: str | None = None

    @property
    def revision(self) -> str:
        with self._lock, self._explained():
            return self._source.revision

    @cached_property
    def reads_names(self) -> bool:
        return self._recipe()[1]["tokens"] > 0

    def expect(self, files: int) -> None:
        """So many are about to be read. If they are enough, SigLIP moves to a GPU, if there is one."""
        if files >= FILES_FOR_A_GPU and not self._gpu and (device := gpu()) and self.reads_names:
            with self._lock:
                self._gpu, self._seeing, self._reading = device, None, None

    def encode(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        """Float32 rows [pictures, dim] of at least one uint8 picture [height, width, 3], on the caller's thread."""
        cache = self._cache(self._cache_folder / "pictures.sqlite") if self._cache_folder else None
        contents = [repr(picture.shape).encode() + picture.tobytes() for picture in pictures]
        shown = dict(zip(contents, pictures, strict=True))
        return _through(cache, contents, lambda missing: self._pictures([shown[content] for content in missing]))

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """Likewise for short texts, such as titles."""
        cache = self._cache(self._cache_folder / "pictures.sqlite") if self._cache_folder else None
        return _through(cache, _contents(texts), self._texts)

    def names(self, names: Sequence[str]) -> np.ndarray:
        """Likewise for tags and categories, on all threads. Each is encoded once for all of this user's workspaces."""
        cache, loaded = self._cache(user_cache() / "names.sqlite"), self._reading
        contents, progress = _contents([_PROMPT.format(name) for name in names]), Progress("Encoding tag names")

        def encode(some: list[bytes]) -> np.ndarray:
            batches = [some] if self._gpu else [[one] for one in some]
            return np.concatenate(list(in_parallel(self._texts, batches, self._threads)))

        try:
            return _through(cache, contents, encode, progress)
        finally:
            self._reading = loaded  # the text side takes 400 MB, and names seldom need it twice

    def trim(self, pictures: int) -> None:
        """Keep only so many of the newest cached vectors."""
        if self._cache_folder and (path := self._cache_folder / "pictures.sqlite").exists():
            self._cache(path).trim(pictures)

    def _pictures(self, pictures: list[np.ndarray]) -> np.ndarray:
        from PIL import Image

        with self._lock, self._explained():
            if self._seeing is None:
                self._seeing, self._side = self._vision()
            run, size = self._seeing, (self._side, self._side)
        with self._turns, self._explained():
            # The whole picture is squeezed in, since a crop would lose most of an upright video.
            vectors = run(np.array([Image.fromarray(one).resize(size, Image.Resampling.BILINEAR) for one in pictures]))
            if not np.isfinite(vectors).all():
                raise UnusableModelError("it gave vectors that are not finite")
            return vectors

    def _texts(self, contents: list[bytes]) -> np.ndarray:
        with self._lock, self._explained():
            run = self._reading = self._reading or self._language()
        with self._turns, self._explained():
            return run(np.array([content.decode() for content in contents], object))

    def _vision(self) -> tuple[Run, int]:
        if self._gpu:
            from warmfeed.encoders.accelerated import SiglipVision

            colours = read_json(self._source, "preprocessor_config.json")
            model = SiglipVision(*self._original(), self._gpu, colours)
            return model, model.side
        session = open_session(self._recipe()[0] / "vision.onnx")
        return partial(_one_by_one, session, "pixels"), session.get_inputs()[0].shape[0]

    def _language(self) -> Run:
        """It takes texts."""
        from warmfeed.encoders.subwords import Subwords

        folder, recipe = self._recipe()
        subwords, padding = Subwords(folder, recipe["tokens"]), [recipe["padding"]] * recipe["tokens"]
        if self._gpu:
            from warmfeed.encoders.accelerated import SiglipText

            run: Run = SiglipText(*self._original(), self._gpu)
        else:
            run = partial(_one_by_one, open_session(folder / "text.onnx"), "ids")
        return lambda texts: run(np.array([ids + padding[len(ids) :] for ids in subwords.encode(texts.tolist())]))

    def _original(self) -> tuple[dict[str, Any], Checkpoint]:
        return read_json(self._source, "config.json"), Checkpoint(required(self._source, WEIGHTS))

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
    encode: Callable[[list[bytes]], np.ndarray],
    progress: Progress | None = None,
) -> np.ndarray:
    distinct = list(dict.fromkeys(contents))
    found = {distinct[at]: vector for at, vector in cache.get(distinct)} if cache else {}
    missing = [content for content in distinct if content not in found]
    for start in range(0, len(missing), _NAMES_PER_STEP):
        if progress:
            progress(start, len(missing))
        vectors = unit(encode(step := missing[start : start + _NAMES_PER_STEP]))
        found.update(zip(step, vectors, strict=True))
        if cache:
            cache.put(step, vectors)
    return np.array([found[content] for content in contents])


def _one_by_one(session: Any, name: str, inputs: np.ndarray) -> np.ndarray:
    return np.concatenate([session.run(None, {name: one})[0] for one in inputs])


def _convert(source: Source, folder: Path) -> None:
    fetched = partial(required, source)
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
