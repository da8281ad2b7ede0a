import numpy as np
import polars as pl
import pytest

from tests.worlds import built, did, new_workspace, videos
from warmfeed import InputError, Tagger

TYPED = {
    "hi": "kya hai nahi bahut accha yeh mera ghar khana aaj kaise mein",
    "ta": "enna illai romba nalla idhu ennoda veedu saapadu indru eppadi naan irukku",
}


def examples(count=60):
    rng = np.random.default_rng(0)
    said = ((code, rng.choice(words.split(), 5)) for _ in range(count) for code, words in TYPED.items())
    return [{"title": " ".join(words), "language": code} for code, words in said]


def told(tagger, *titles):
    rows = [{"item_id": at, "title": title} for at, title in enumerate(titles)]
    return tagger.analyze(rows)["language", "language_confidence"].rows()


def test_confidence_is_none_for_digits_and_emoji_and_grows_with_the_evidence():
    none, emoji, short, long = told(
        Tagger(quick=True), "2024", "🔥🔥", "nasi goreng ok", "Cara membuat nasi goreng yang enak"
    )
    assert none == emoji == ("und", 0)
    assert long[0] == "id"
    assert short[1] < long[1] <= 1


def test_a_trained_model_tells_romanised_languages_and_leaves_the_others_alone(tmp_path):
    workspace = new_workspace(tmp_path)
    assert workspace.learn("language", examples())["holdout_accuracy"] == 1
    titles = (
        "aaj mera khana accha nahi",
        "indru saapadu romba nalla",
        "How to cook the best rice at home",
        "上海美食",
        "42",
    )
    assert [code for code, _ in told(workspace, *titles)] == ["hi", "ta", "en", "zh", "und"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (examples(5), "5 in hi, 5 in ta"),
        (examples()[::2], "two languages"),
        ([*examples(), {"title": "abc", "language": "???"}], "names no language"),
        ([{"title": "abc"}], "has none"),
    ],
)
def test_too_few_examples_are_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        new_workspace(tmp_path).learn("language", rows)


def test_a_users_languages_come_from_their_likes_and_lead_their_feed(tmp_path):
    languages = pl.Series(["en", "hi", "id"] * 12)
    items = videos(36, ["music"]).with_columns(language=languages)
    everyone = [row for user in range(20) for row in did(f"u{user}", *(f"music-{(user + n) % 36}" for n in range(9)))]
    workspace = built(tmp_path, items, everyone + did("ann", "music-1", "music-4", "music-7", "music-10", minute=20))
    assert workspace.profile("ann", languages=True)["language"].to_list() == ["hi"]
    assert set(workspace.recommend("ann", n=5).join(items, on="item_id")["language"]) == {"hi"}
