"""Encode pictures on one thread. `pictures_peer.py warmfeed|transformers LIST.json VECTORS.npy RESULT.json`"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

MODEL, BATCH = "google/siglip2-base-patch16-224", 8
Encode = Callable[[list[np.ndarray]], np.ndarray]


def warmfeed() -> Encode:
    from warmfeed.encoders.image import ImageEncoder

    return ImageEncoder(MODEL, threads=1).encode


def transformers() -> Encode:
    import torch
    from transformers import AutoImageProcessor, AutoModel

    torch.set_num_threads(1)
    prepare, model = AutoImageProcessor.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL).vision_model.eval()

    @torch.inference_mode()
    def encode(pictures: list[np.ndarray]) -> np.ndarray:
        vectors = model(prepare(images=pictures, return_tensors="pt")["pixel_values"]).pooler_output
        return torch.nn.functional.normalize(vectors).numpy()

    return encode


if __name__ == "__main__":
    side, listed, vectors, output = sys.argv[1:]
    encode, paths = {"warmfeed": warmfeed, "transformers": transformers}[side](), json.loads(Path(listed).read_text())
    found, seconds = [], []
    for start in range(0, len(paths), BATCH):
        pictures = [np.asarray(Image.open(path).convert("RGB")) for path in paths[start : start + BATCH]]
        started = time.perf_counter()
        found.append(encode(pictures))
        seconds.append((time.perf_counter() - started) / len(pictures))
    np.save(vectors, np.concatenate(found))
    Path(output).write_text(json.dumps({"pictures_per_s": 1 / np.median(seconds)}))
