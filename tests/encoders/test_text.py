import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.tiny_encoder import DIM
from warmfeed.data.errors import ModelError
from warmfeed.encoders import text
from warmfeed.encoders.runtime import TextModel
from warmfeed.encoders.sources import user_cache
from warmfeed.encoders.text import TextEncoder

TITLES = ["easy pasta recipe", "football match highlights", "上海美食", "भारतीय क्रिकेट टीम", "தமிழ் சினிமா"]


@pytest.fixture
def encoded(monkeypatch):
    """Every text that reaches the model."""
    seen, encode = [], TextModel.encode
    monkeypatch.setattr(
        TextModel, "encode", lambda self, texts, threads: seen.extend(texts) or encode(self, texts, threads)
    )
    return seen


def test_any_text_gives_a_float32_unit_row(folder):
    vectors = TextEncoder(str(folder)).encode([*TITLES, "", " ", "🙂", "a\0b", "\ud83d", "long " * 100_000])
    assert (vectors.shape, vectors.dtype) == ((11, DIM), np.float32)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)


def test_texts_that_share_words_are_closest(folder):
    encoder = TextEncoder(str(folder))
    others = ["pasta recipe for dinner", "football highlights", "上海美食攻略", "क्रिकेट टीम", "புதிய சினிமா"]
    assert (encoder.encode(others) @ encoder.encode(TITLES).T).argmax(axis=1).tolist() == [0, 1, 2, 3, 4]


def test_a_vector_does_not_depend_on_its_batch(folder):
    titles = [f"episode {i}" for i in range(300)]
    encoder = TextEncoder(str(folder), threads=2)
    alone = np.concatenate([encoder.encode([title]) for title in titles[::30]])
    np.testing.assert_allclose(encoder.encode(titles)[::30], alone, atol=1e-6)


def test_a_text_is_encoded_once_however_often_it_comes(folder, tmp_path, encoded):
    first = TextEncoder(str(folder), tmp_path / "cache").encode(TITLES[:3] * 2)
    second = TextEncoder(str(folder), tmp_path / "cache").encode(TITLES)
    assert sorted(encoded) == sorted(TITLES)
    assert np.array_equal(first, np.tile(second[:3], (2, 1)))
    assert np.array_equal(second, TextEncoder(str(folder)).encode(TITLES))


def test_cached_texts_need_neither_the_model_nor_its_libraries(folder, tmp_path):
    encoder = TextEncoder(str(folder), tmp_path / "cache")
    encoder.encode(["pasta"])
    shutil.rmtree(user_cache())
    script = f"""
import pathlib, sys
from warmfeed.encoders.text import TextEncoder
TextEncoder({str(folder)!r}, pathlib.Path({str(tmp_path / "cache")!r})).encode(["pasta"])
assert not sys.modules.keys() & {{"onnx", "onnxruntime", "tokenizers", "huggingface_hub", "torch"}}
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_texts_touch_no_model(tmp_path):
    assert len(TextEncoder(str(tmp_path / "missing"), tmp_path).encode([])) == 0


def test_an_interrupted_run_resumes(folder, tmp_path, encoded, monkeypatch):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    monkeypatch.setattr(text, "_TEXTS_PER_STEP", 2)
    with pytest.raises(KeyboardInterrupt):
        TextEncoder(str(folder), tmp_path / "cache").encode(TITLES, interrupt)
    reports = []
    TextEncoder(str(folder), tmp_path / "cache").encode(TITLES, lambda *report: reports.append(report))
    assert reports == [(2, 5), (4, 5), (5, 5)]
    assert len(encoded) == 5


def test_pruning_keeps_the_named_texts(folder, tmp_path, encoded):
    encoder = TextEncoder(str(folder), tmp_path / "cache")
    encoder.encode(TITLES)
    assert encoder.prune(TITLES[1:]) == 1
    encoder.encode(TITLES)
    assert encoded[5:] == TITLES[:1]


def test_threads_can_share_a_new_encoder_or_race_to_convert(folder, tmp_path):
    encoders = [TextEncoder(str(folder), tmp_path / "cache") for _ in range(2)] * 3
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda encoder: encoder.encode(TITLES), encoders))
    assert all(np.array_equal(result, results[0]) for result in results)


def test_a_pinned_revision_outlives_changes_to_the_folder(folder, tmp_path, edit):
    old = TextEncoder(str(folder), tmp_path / "cache")
    vectors = old.encode(TITLES)
    edit("1_Pooling/config.json", pooling_mode="max")
    new = TextEncoder(str(folder), tmp_path / "cache")
    assert new.revision != old.revision
    assert not np.allclose(new.encode(TITLES), vectors)
    assert np.array_equal(TextEncoder(str(folder), revision=old.revision).encode(TITLES), vectors)

    shutil.rmtree(user_cache())
    with pytest.raises(ModelError, match="files have changed"):
        TextEncoder(str(folder), revision=old.revision).encode(TITLES)


@pytest.mark.real_encoder
def test_the_default_model_puts_one_meaning_close_across_languages():
    encoder = TextEncoder("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    english = ["How to cook rice", "The football team won the final", "Heavy rain floods the city"]
    others = ["如何煮米饭", "फुटबॉल टीम ने फाइनल जीता", "Hujan deras membanjiri kota"]
    cosines = encoder.encode(english) @ encoder.encode(others).T
    assert cosines.diagonal().min() > 0.7
    assert cosines[~np.eye(3, dtype=bool)].max() < 0.3
    np.testing.assert_allclose(
        encoder.encode(english[:1]), encoder.encode([*english, "How to cook beans"])[:1], atol=1e-6
    )
