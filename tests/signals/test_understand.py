import numpy as np
import polars as pl
import pytest

from tests.tiny_encoder import DIM, make_tiny_encoder
from warmfeed.encoders.text import TextEncoder
from warmfeed.signals.understand import understand

SCHEMA = {"title": pl.String, "description": pl.String, "language": pl.String, "tags": pl.List(pl.String)}


def items(*rows):
    return pl.DataFrame(list(rows), schema=SCHEMA)


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    monkeypatch.setenv("WARMFEED_CACHE", str(tmp_path / "user-cache"))
    return TextEncoder(str(make_tiny_encoder(tmp_path / "model")), tmp_path / "cache")


def test_a_declared_language_wins_and_the_rest_are_identified():
    declared = ["Hindi", None, "unknown"]
    given = items(
        *({"title": "上海美食", "language": name} for name in declared), {"title": "2024"}, {"language": "EN"}
    )
    assert understand(given, None)["language"].to_list() == ["hi", "zh", "zh", "und", "en"]


def test_words_come_from_the_title_and_the_start_of_the_description():
    given = items(
        {"title": "Easy Pasta!", "description": "tomatoes " * 500 + "basil"},
        {"description": "Only this"},
        {"title": "Twice", "description": "Twice"},
        {"title": "🔥"},
        {"tags": ["cooking"]},
    )
    words = understand(given, None)["words"].to_list()
    assert words == [["easy", "pasta", *["tomatoes"] * 33], ["only", "this"], ["twice"], [], []]


def test_an_item_without_text_gets_zeros_beside_the_others(encoder):
    given = items({"title": " ", "description": ""}, {"title": "pasta", "tags": ["food"]}, {})
    result = understand(given, encoder)
    assert result["spam"].is_null().to_list() == [True, False, True]
    assert result["embedding"].dtype == pl.Array(pl.Float32, DIM)
    assert np.array_equal(result["embedding"].to_numpy(), [np.zeros(DIM), encoder.encode(["pasta"])[0], np.zeros(DIM)])


@pytest.mark.parametrize("count", [0, 3])
def test_items_without_text_never_touch_the_model(tmp_path, count):
    result = understand(items(*[{"tags": ["a"]}] * count), TextEncoder(str(tmp_path / "missing"), tmp_path))
    assert "embedding" not in result.columns
    assert result.select("language", "words").rows() == [("und", [])] * count
