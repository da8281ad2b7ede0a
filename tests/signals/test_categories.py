import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.worlds import TOPICS, WORDS, did, new_workspace, tiny_model, topic, videos
from warmfeed import InputError, ModelError
from warmfeed.build import signals as building
from warmfeed.signals import understand
from warmfeed.signals.categories.alignment import turns
from warmfeed.signals.categories.tree import Tree

LABELLED = videos(12)["title", "category"]
PATH = {category.partition("/")[2]: category for category in LABELLED["category"]}
UNSEEN = videos(20).tail(48)["item_id", "title"]
GREEK = str.maketrans("abcdefghijklmnopqrstuvwxyz", "αβψδεφγηιξκλμνοπϙρστθωςχυζ")


@pytest.fixture
def workspace(tmp_path, tmp_path_factory):
    with new_workspace(tmp_path / "site", text_model=tiny_model(tmp_path_factory)) as workspace:
        yield workspace


def accuracy(workspace, items=UNSEEN, **options):
    found = workspace.analyze(items, **options)
    return np.mean([category == PATH[topic(id_)] for id_, category in found["item_id", "category"].rows()])


def greek(rows):
    return rows.with_columns(
        pl.col("title").map_elements(lambda t: t.translate(GREEK), pl.String), language=pl.lit("el")
    )


@given(
    st.lists(st.lists(st.sampled_from("abC"), min_size=1, max_size=3).map("/".join), min_size=1, max_size=8),
    st.floats(0.01, 1),
    st.integers(0, 99),
)
def test_what_is_told_is_a_start_of_the_likeliest_path_and_shorter_the_surer_it_must_be(labels, least, seed):
    tree = Tree.of(labels)
    chances = np.random.default_rng(seed).dirichlet(np.ones(len(tree.leaves)), 1)
    (whole,), _ = tree.surest(chances, 1e-9)
    (part,), (sure,) = tree.surest(chances, least)
    assert whole == tree.leaves[chances.argmax()]
    assert part is None or (f"{whole}/".startswith(f"{part}/") and sure >= least)


def test_spellings_of_one_path_are_one_category():
    assert Tree.of(["Sport/Cricket", "sport / cricket", "Sport/Cricket", "News|Sport/Cricket"], ["Sport"]).leaves == [
        "News",
        "Sport/Cricket",
    ]


def test_labels_teach_the_classifier_and_its_student(workspace):
    assert accuracy(workspace) == 0
    report = workspace.learn("categories", LABELLED)
    assert (report["categories"], report["labels"], report["stages"][-1]) == (6, 72, "labels")
    assert min(report["holdout_accuracy"], accuracy(workspace), accuracy(workspace, quick=True)) > 0.95
    for names in (["Outdoors", "indoors"], ["indoors/music", "indoors/gaming"]):
        assert workspace.analyze(title="wicket bowler guitar", categories=names)["category"][0] == names[0]
    own = workspace.analyze([{"item_id": 1, "title": "wicket", "category": "mine"}, {"item_id": 2}])
    assert own["category", "category_confidence"].rows() == [("mine", 1), (None, None)]


def test_a_new_authors_clear_titles_settle_their_vague_one_and_repeats_add_nothing(workspace, monkeypatch):
    def told(*titles, author="new"):
        rows = [{"item_id": at, "title": title, "author": author} for at, title in enumerate(titles)]
        return workspace.analyze(rows)["category", "category_confidence"].row(0)

    workspace.learn("categories", LABELLED)
    for name in ("music", "science"):
        assert told("hello", *WORDS[name].split())[0] == PATH[name]
    assert told("hello", *WORDS["music"].split(), author=None) == told("hello") == told(*["hello"] * 30)

    monkeypatch.setattr(understand, "BLOCK", 6)
    titles = {name: ["hello", *WORDS[name].split()[:5]] for name in TOPICS}
    rows = [{"item_id": f"{n}-{at}", "title": titles[n][at], "author": n} for at in range(6) for n in TOPICS]
    workspace = new_workspace(workspace.path, "[signals]\ncategory_confidence = 0.001", workspace.settings.text_model)
    workspace.build(rows, effort="quick", only="signals")
    stored = workspace.export("signals")["item_id", "category"]
    assert stored.equals(workspace.analyze(rows)["item_id", "category"])
    assert stored["category"].head(6).n_unique() > 1  # though all of those say "hello"


def test_seed_words_alone_teach_it_and_unlabelled_texts_spread_them(workspace):
    seeds = [{"category": PATH[name], "words": ", ".join(WORDS[name].split()[:2])} for name in TOPICS]
    workspace.learn("categories", seeds)
    alone = accuracy(workspace)
    assert "self-training" in workspace.learn("categories", videos(60).tail(240).select("title"))["stages"]
    assert 0.6 < alone < accuracy(workspace) > 0.95


def test_a_bound_authors_items_fall_in_the_category_and_teach_the_rest(workspace):
    workspace.import_(videos(12).select("item_id", "title", author=pl.col("tags").list.first()))
    report = workspace.learn("categories", [{"category": f"c{at}", "author": name} for at, name in enumerate(TOPICS)])
    assert "bindings" in report["stages"]
    rows = [{"item_id": 1, "title": "hello", "author": "music"}, {"item_id": 2, "title": "fossil enzyme orbit"}]
    assert workspace.analyze(rows)["category"].to_list() == ["c3", "c4"]


def test_translations_carry_labels_to_a_language_that_has_none(workspace):
    workspace.learn("categories", LABELLED.with_columns(language=pl.lit("en")))
    before, pairs = accuracy(workspace, greek(UNSEEN)), videos(30).select("title", "language", parallel_id="item_id")
    assert "alignment" in workspace.learn("categories", pl.concat([pairs, greek(pairs)]))["stages"]
    assert before < 0.4 < 0.85 < accuracy(workspace, greek(UNSEEN))


def test_a_language_is_not_turned_by_pairs_that_only_add_noise():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(40, 64))
    both = np.vstack([vectors, vectors + 0.5 * rng.normal(size=vectors.shape)])
    assert turns(both, np.repeat(["en", "hi"], 40), np.tile(np.arange(40), 2), "en") == {}


def test_texts_are_labelled_through_their_translations(tmp_path, tmp_path_factory, monkeypatch):
    back = {ord(chr(letter)): chr(own) for own, letter in GREEK.items()}
    monkeypatch.setattr(building, "Translator", lambda *_: lambda texts, *_: [text.translate(back) for text in texts])
    workspace = new_workspace(tmp_path, '[signals]\ntranslation_model = "any/name"', tiny_model(tmp_path_factory))
    unlabelled = greek(videos(10).select("title"))
    report = workspace.learn("categories", LABELLED.with_columns(language=pl.lit("en")), unlabelled)
    assert "translation" in report["stages"]
    assert accuracy(workspace, greek(UNSEEN)) > 0.9


def test_a_build_fills_in_categories_for_filters_and_leaves_the_store_alone(workspace):
    bare = pl.concat([UNSEEN, pl.DataFrame({"item_id": "vague-0", "title": "qqq"})])
    items = pl.concat([videos(12)["item_id", "title", "category"], bare], how="diagonal")
    assert workspace.build(items, did("ann", "music-0"), effort="quick")["categories"]["labels"] == 72
    workspace.import_([{"item_id": "music-live", "title": "guitar chorus melody"}])
    listed = workspace.trending(category="indoors/music", n=100)["item_id"]
    assert {*map(topic, listed)} == {"music"}
    assert len(listed) > 15
    assert "music-live" in listed
    assert workspace.export("signals").filter(item_id="vague-0")["category"][0] is None
    assert workspace.export("items")["category"].count() == 72


def test_a_build_trains_again_only_when_the_items_have_changed_or_the_model_is_damaged(workspace):
    def rebuilt(items=None):
        workspace.build(items, effort="quick", only="signals")
        return file.read_bytes()

    file = workspace.path / "learned" / "categories.safetensors"
    assert rebuilt(videos(12)) == rebuilt(videos(13)) != rebuilt(videos(16))
    file.write_bytes(b"spoilt")
    with pytest.raises(ModelError, match=r"categories\.safetensors cannot be used"):
        workspace.analyze(title="guitar")
    rebuilt()
    assert accuracy(workspace) > 0.95


def test_items_on_topics_that_no_label_covers_get_no_category(workspace):
    labelled, others = pl.concat([videos(40, ["music"]), videos(2, ["travel"])]), videos(20, ["science", "gaming"])
    items = pl.concat([labelled, others.drop("category")], how="diagonal").with_columns(source=pl.lit("one"))
    workspace.build(items, effort="quick", only="signals")
    assert workspace.export("signals")["category"].count() == 42


def test_a_build_follows_relabelled_cleared_and_hidden_items(workspace):
    def stored(items):
        workspace.build(items, effort="quick", only="signals")
        return workspace.export("signals").filter(item_id="new")["category"][0]

    items = videos(15, ["music", "travel"])["item_id", "title", "category"]
    workspace.import_([{"item_id": "new", "title": WORDS["music"]}])
    assert stored(items) == PATH["music"]
    assert stored(items.with_columns(pl.col("category").reverse())) == PATH["travel"]
    assert stored(items.with_columns(hidden=True)) is None
    assert stored(items.with_columns(hidden=False, category=pl.lit(None, pl.String))) is None
    assert workspace.export("signals")["category"].count() == 0


def test_a_blank_cell_or_an_unknown_header_erases_nothing_that_was_learned(workspace):
    workspace.learn(
        "categories", [{"category": "cars", "words": "engine"}, {"category": "pets"}], UNSEEN.select("title")
    )
    with pytest.raises(InputError, match="'sentence'"):
        workspace.learn("categories", LABELLED.rename({"title": "sentence"}))
    for _ in range(2):
        report = workspace.learn("categories", [*LABELLED.to_dicts(), {"category": PATH["music"]}, {"title": "x"}])
        assert (report["categories"], report["labels"], report["unlabelled"]) == (8, 72, 49)
    assert workspace.learn("categories", LABELLED.head(12))["labels"] == 12


def test_building_only_signals_keeps_the_feed_and_applies_what_was_learned(workspace):
    workspace.build(UNSEEN, did("ann", "music-12", "music-13") + did("bob", "music-12"), effort="quick")
    workspace.learn("categories", LABELLED)
    assert workspace.build(only="signals")["events"] == 3
    assert workspace.export("signals")["category"].count() > 30
    assert workspace.recommend("bob", n=1, plain=True)["item_id"].to_list() == ["music-13"]


def test_it_learns_with_no_encoder(tmp_path):
    workspace = new_workspace(tmp_path)
    workspace.learn("categories", LABELLED)
    assert accuracy(workspace) > 0.95


@pytest.mark.parametrize("rows", [[{"title": "a", "category": "one"}], [{"title": "a"}], LABELLED.clear()])
def test_under_two_categories_are_refused_and_nothing_is_kept(workspace, rows):
    with pytest.raises(InputError, match=r"two categories|no rows"):
        workspace.learn("categories", rows)
    assert not list(workspace.path.glob("learned/*"))
