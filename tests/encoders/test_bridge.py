import json
import shutil

import numpy as np
import polars as pl
import pytest

from tests.tiny_encoder import make_tiny_encoder
from tests.worlds import built, did, videos
from warmfeed.encoders import bridge
from warmfeed.encoders.bridge import BridgedEncoder, needs_second
from warmfeed.encoders.text import TextEncoder

TAMIL = [{"item_id": f"ta{n}", "title": title} for n, title in enumerate(["மழை வெள்ளம்", "மழை வெள்ளம் இன்று", "பாடல்"])]


@pytest.fixture
def second(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(bridge, "SENTENCES", 600)
    monkeypatch.setattr(bridge, "WORDS", 60)
    return make_tiny_encoder(tmp_path / "second", seed=1)


@pytest.mark.parametrize(
    ("text", "needed"),
    [("மழை", True), ("IPL 2024 ఫైనల్ మ్యాచ్", True), ("बारिश", False), ("上海", False), ("A long title with ஒ", False)],
)
def test_only_scripts_that_the_first_cannot_read_go_to_the_second(text, needed):
    assert needs_second(text) == needed


def test_the_map_takes_the_seconds_vectors_to_the_firsts_and_other_texts_are_untouched(folder, second, monkeypatch):
    first = TextEncoder(str(folder))
    both = BridgedEncoder(first, TextEncoder(str(second), second=True), "second")
    mixed = ["rain today", "மழை", "flood"]
    assert np.array_equal(both.encode(mixed)[[0, 2]], first.encode(mixed[::2]))
    vectors, tokens = both.read(mixed)
    np.testing.assert_allclose(vectors, both.encode(mixed), atol=1e-6)
    assert [some.second for some in tokens] == [False, True, False]

    texts = [" ".join(first.words()[at : at + 3]) for at in range(0, 30, 3)]
    monkeypatch.setattr(bridge, "needs_second", lambda _: True)
    assert (both.encode(texts) * first.encode(texts)).sum(axis=1).min() > 0.9


def test_a_catalogue_without_those_scripts_never_opens_the_second(folder, tmp_path, caplog):
    workspace = built(tmp_path / "site", videos(3), settings='second_text_model = "./missing"', text_model=folder)
    assert workspace.analyze(title="guitar")["language"][0] == "en"
    assert "missing" not in caplog.text


def test_without_the_second_a_build_warns_and_goes_on(folder, tmp_path, caplog):
    workspace = built(tmp_path / "site", TAMIL, settings='second_text_model = "./missing"', text_model=folder)
    assert "matched by their words alone" in caplog.text
    assert workspace.similar("ta0", n=1)["item_id"].to_list() == ["ta1"]


def test_a_snapshot_keeps_its_second_model_for_new_items(folder, second, tmp_path):
    setting = f"second_text_model = {json.dumps(str(second))}"
    workspace = built(tmp_path / "site", TAMIL, did("ann", "ta0"), settings=setting, text_model=folder)
    shutil.rmtree(second)
    make_tiny_encoder(second, seed=2)
    workspace.import_([{"item_id": "new", "title": TAMIL[2]["title"]}])
    frame = workspace._lister().catalog.frame
    old, new = (frame.filter(item_id=id_)["embedding"].to_numpy()[0] for id_ in ("ta2", "new"))
    np.testing.assert_allclose(old, new, atol=1e-3)
    assert old @ TextEncoder(str(folder)).encode([TAMIL[2]["title"]])[0] < 0.5


def test_a_classifier_is_not_given_the_firsts_vectors_of_what_it_learned_from_the_second(folder, second, tmp_path):
    setting = f"second_text_model = {json.dumps(str(second))}"
    workspace = built(tmp_path / "site", videos(3).drop("category"), settings=setting, text_model=folder)
    workspace.learn(
        "categories",
        [{"title": f"{one['title']} {n}", "category": one["item_id"]} for one in TAMIL[1:] for n in range(3)],
    )
    workspace.import_(TAMIL)
    assert workspace.analyze(TAMIL[1:])["category"].to_list() == ["ta1", "ta2"]
    assert workspace.export("signals").join(pl.DataFrame(TAMIL), on="item_id")["category"].count() == 0
