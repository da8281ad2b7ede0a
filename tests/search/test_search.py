"""Search, on sites whose titles and tags are known."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.worlds import TOPICS, at, built, did, ids, new_workspace, planted_copy, share, videos
from warmfeed import InputError
from warmfeed.search.words import WordIndex

OWN = {
    "mother": ("A daughter cares for her sick mother", ["inspiring", "family"]),
    "runner": ("Blind runner finishes the marathon", ["inspiring", "running"]),
    "kin": ("Sunday lunch with the cousins", ["family"]),
    "york-1": ("New York pizza tour", ["New York"]),
    "york-2": ("Winter in New York", ["New York"]),
    "york-3": ("A new shop in old York", ["England"]),
    "zh": ("今天在上海看王者荣耀比赛", ["电竞"]),
    "hi": ("भारतीय क्रिकेट टीम की जीत", ["खेल"]),
    "spelled": ("Café crème, Zorblat’s iPhone15 and dogs, مَرْحَبًا 김치찌개", ["odd"]),
    "symbols": ("🔥🔥🔥", ["odd"]),
    "both-a": ("weekend highlights", ["music"]),
    "both-b": ("weekend highlights", ["cooking"]),
}
ITEMS = pl.concat(
    [videos(8), pl.DataFrame([(id_, *rest) for id_, rest in OWN.items()], ["item_id", "title", "tags"], orient="row")],
    how="diagonal",
)


def searched(user, query, item, minute):
    return [
        {"user_id": user, "query": query, "event": "search", "timestamp": at(minute)},
        *did(user, item, minute=minute + 1),
    ]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    events = [row for n in range(4) for row in searched(f"asker{n}", "earworm", f"music-{n}", 100 * n)]
    events += [row for n in range(4) for row in did(f"citer{n}", f"cooking-{n}", query="Tasty bites")]
    events += [row for n in range(5) for row in searched("loner", "secret", f"travel-{n}", 100 * n)]
    events += did("cook", "cooking-1", "cooking-2") + did("singer", "music-1", "music-2")
    return built(tmp_path_factory.mktemp("searched"), ITEMS, pl.DataFrame(events, infer_schema_length=None))


def test_a_tag_finds_titles_that_never_say_it_and_then_those_of_related_tags(site):
    found = site.search("Inspiring")
    assert (set(ids(found)[:2]), ids(found)[2:]) == ({"mother", "runner"}, ["kin"])
    assert found["reason"].to_list() == ["tag: inspiring"] * 2 + ["tag: family"]
    assert found.columns == ["item_id", "rank", "score", "reason"]


def test_every_title_finds_its_own_item_first(site):
    for item_id, title in ITEMS.unique("title", keep="none")["item_id", "title"].rows():
        assert ids(site.search(title, n=1)) == [item_id]


@pytest.mark.parametrize(
    ("query", "item_id"), [("荣耀", "zh"), ("王者", "zh"), ("क्रिकेट", "hi"), ("ＭＡＲＡＴＨＯＮ", "runner")]
)
def test_words_match_in_any_script_however_they_were_cut(site, query, item_id):
    assert ids(site.search(query))[0] == item_id


@pytest.mark.parametrize("query", ["cafe", "zorblat", "iphone", "dog", "مرحبا", "김치"])
def test_accents_and_endings_do_not_count(site, query):
    assert ids(site.search(query)) == ["spelled"]


def test_what_matches_nothing_finds_nothing(site):
    assert site.search("zzzqqq").is_empty()


@settings(max_examples=40, deadline=None)
@given(
    st.text(st.sampled_from("\"'*^:-+(){}.,\\\0\ud800 NEARORANDyork视😀"), min_size=1).filter(lambda text: text.strip())
)
def test_a_query_is_only_text(site, query):
    found = site.search(query)
    assert found["score"].is_finite().all()
    assert found["item_id"].is_unique().all()


@pytest.mark.parametrize(("query", "message"), [(" ", "empty"), ("a " * 501, "limit is 1,000"), (None, "must be text")])
def test_a_query_that_is_none_is_refused(site, query, message):
    with pytest.raises(InputError, match=message):
        site.search(query)


def test_a_name_binds_tightly_and_heads_a_long_query_that_loses_its_weak_words(site):
    found = site.explain_search("show me the things to do in New York")
    terms = {term["word"]: term for term in found["terms"]}
    assert (found["head"], terms["new"]["binding"], terms["the"]["binding"]) == ("new york", 1, 0)
    assert terms["the"]["dropped"]
    assert not terms["york"]["dropped"]
    assert {row["item_id"] for row in found["results"][:2]} == {"york-1", "york-2"}
    assert found["results"][0].keys() >= {"words", "meaning", "tags", "personal"}


@pytest.mark.parametrize(("query", "tag"), [("earworm", "music"), ("my earworm", "music"), ("tasty", "cooking")])
def test_clicks_after_a_search_or_citing_it_teach_what_it_means(site, query, tag):
    assert [(row["tag"], row["source"]) for row in site.explain_search(query)["tags"]] == [(tag, "clicks")]
    assert share(site.search(query, n=5, exclude=["both-a", "both-b"]), tag) == 1


def test_one_user_teaches_nothing(site):
    assert site.explain_search("secret")["tags"] == []


def test_a_users_taste_orders_equal_matches_and_what_they_saw_is_still_found(site):
    assert [ids(site.search("weekend highlights", user_id=user))[0] for user in ("singer", "cook")] == [
        "both-a",
        "both-b",
    ]
    assert "music-1" in ids(site.search("music", user_id="singer"))


def test_only_live_items_that_pass_the_filters_are_found_and_changes_count_at_once(tmp_path_factory):
    with planted_copy(tmp_path_factory, '[[rules]]\naction = "block"\nitem_id = "music-3"') as site:
        assert share(site.search("guitar"), "music") == 1
        site.hide("music-1")
        site.import_([{"item_id": "music-2", "expires_at": at(0)}, {"item_id": "music-4", "title": "a xylophone"}])
        site.import_([{"item_id": "new", "title": "xylophone duet", "domain": "news"}])
        found = set(ids(site.search("music", n=500, exclude=["music-5"])))
        assert {f"music-{n}" for n in range(8)} - found == {"music-1", "music-2", "music-3", "music-5"}
        assert set(ids(site.search("xylophone", n=2))) == {"music-4", "new"}
        assert ids(site.search("xylophone", domain="news")) == ["new"]
        assert share(site.search("guitar recipe", category="indoors/cooking", n=30), "cooking") == 1


def test_the_word_index_follows_catalogues_forward_and_back(site):
    first, index = site.live.refreshed().model.pipeline.sources.catalog, WordIndex()
    later = first.updated(pl.DataFrame({"item_id": ["runner", "new"], "words": [["sprint"], ["marathon"]]}))
    for catalog, holder in (first, "runner"), (later, "new"), (first, "runner"):
        assert catalog.ids[index.best(catalog, ["marathon"], np.ones(catalog.size, bool), 9).columns].tolist() == [
            holder
        ]


@pytest.mark.real_encoder
def test_meaning_crosses_languages_and_reaches_abstract_tags(tmp_path):
    site = new_workspace(tmp_path, text_model="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    site.build(ITEMS.filter(~pl.col("item_id").str.contains_any(TOPICS)), effort="quick", only="feed")
    assert ids(site.search("Indian cricket team wins"))[0] == "hi"
    found = site.explain_search("鼓舞人心")
    assert found["similar_tags"][0].items() >= {"tag": "inspiring", "abstract": True}.items()
    assert {row["item_id"] for row in found["results"][:2]} == {"mother", "runner"}
