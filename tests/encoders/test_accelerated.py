"""The path for a GPU, which runs on one if there is any and otherwise on the CPU."""

import numpy as np
import pytest

from tests.pictures import tiny_siglip
from warmfeed.encoders import accelerated, image, text
from warmfeed.encoders.image import ImageEncoder
from warmfeed.encoders.text import TextEncoder
from warmfeed.nn.devices import gpu

TEXTS = ["wicket bowler innings", "家常菜的做法", "a", "guitar chorus melody"]


@pytest.fixture
def batches(monkeypatch):
    """The size of each that PyTorch has run."""
    sizes, call = [], accelerated._Model.__call__
    monkeypatch.setattr(accelerated._Model, "__call__", lambda *given: sizes.append(len(given[1])) or call(*given))
    for module in (text, image):
        monkeypatch.setattr(module, "gpu", lambda: gpu() or "cpu")
    return sizes


def cosines(one, other):
    return (one * other).sum(axis=-1) / np.linalg.norm(one, axis=-1) / np.linalg.norm(other, axis=-1)


def test_many_texts_go_to_the_gpu_and_get_the_same_vectors_and_tokens(folder, batches, monkeypatch):
    encoder = TextEncoder(str(folder))
    vectors, tokens = encoder.read(TEXTS)
    assert (encoder.encode(TEXTS).shape, batches) == (vectors.shape, [])
    monkeypatch.setattr(text, "TEXTS_FOR_A_GPU", len(TEXTS))
    assert cosines(encoder.encode(TEXTS), vectors).min() > 0.999
    assert sum(batches) == len(TEXTS)
    assert cosines(encoder.read(TEXTS)[1][0].states, tokens[0].states).min() > 0.99


def test_many_pictures_and_titles_likewise(tmp_path_factory, batches):
    encoder = ImageEncoder(str(tiny_siglip(tmp_path_factory)))
    pictures = list(np.random.default_rng(0).integers(0, 256, (3, 40, 60, 3), np.uint8))
    encoder.expect(1)
    before = encoder.encode(pictures), encoder.texts(TEXTS)
    encoder.expect(image.FILES_FOR_A_GPU)
    assert cosines(encoder.encode(pictures), before[0]).min() > 0.995
    assert cosines(encoder.texts(TEXTS), before[1]).min() > 0.995
    assert batches == [len(pictures), len(TEXTS)]
