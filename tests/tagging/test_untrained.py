import polars as pl
import pytest

from tests.tagging.tagged import tags_of, with_encoder
from tests.worlds import new_workspace
from warmfeed import InputError, Tagger, Workspace, WorkspaceError
from warmfeed.data.settings import Settings

GAME = "今天在上海看王者荣耀比赛"


def plain(*rows):
    return Tagger(quick=True, vocabulary=[dict(zip(("tag", "relation", "target"), row, strict=False)) for row in rows])


def test_a_title_gives_words_and_never_the_sentence():
    found = Tagger(quick=True).tag(title=GAME)
    assert found.columns == ["item_id", "tag", "score", "source", "accepted", "tag_id"]
    assert "上海" in tags_of(found)
    assert max(map(len, tags_of(found))) <= 4
    assert not found["accepted"].any()
    assert found["score"].is_sorted(descending=True)


def test_a_name_in_the_dictionary_comes_whole():
    found = plain(("王者荣耀",)).tag(title=GAME)
    assert found.row(0)[1:4:2] == ("王者荣耀", "dictionary")
    assert not {"王者", "荣耀"} & set(tags_of(found))
    assert "上海" in tags_of(found)


def test_a_dictionary_word_is_not_found_inside_another():
    assert "猫" not in tags_of(plain(("猫",)).tag(title="熊猫吃竹子"))
    assert "art" not in tags_of(plain(("art",)).tag(title="a smart party"))


def test_rules_lead_from_an_alias_to_related_and_broader_tags():
    rules = ("Lu Ban", "alias", "Luban No. 7"), ("Luban No. 7", "related", "Honor of Kings")
    found = plain(*rules, ("honor of kings", "Broader", "gaming")).tag(title="lu ban and #luban7 forever")
    assert found.select("tag", "source").rows()[:2] == [("Luban No. 7", "alias"), ("Honor of Kings", "related")]
    assert ("gaming", "broader") in found.select("tag", "source").rows()
    assert "lu ban" not in tags_of(found)


def test_aliases_and_new_names_share_the_id_of_the_first_name():
    first = plain(("football",)).tag(title="football")["tag_id"].item()
    tagger = plain(("footy", "alias", "football"), ("football", "renamed", "Soccer"))
    for title in ("footy", "football", "soccer", "footy, football, soccer"):
        assert tagger.tag(title=title).select("tag", "tag_id").rows() == [("Soccer", first)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("a", "synonym", "b")], "Use one of alias"),
        ([("a", "alias")], "has no target"),
        ([("a", "removed", "b")], "has a target"),
        ([("a", "alias", "b"), ("a", "alias", "c")], "alias of two tags"),
    ],
)
def test_a_faulty_vocabulary_is_refused_with_its_cause(rows, cause):
    with pytest.raises(InputError, match=cause):
        plain(*rows)


def test_rules_that_go_round_end():
    tagger = plain(("a1", "alias", "b1"), ("b1", "alias", "a1"), ("b1", "broader", "c1"), ("c1", "broader", "b1"))
    assert tags_of(tagger.tag(title="a1")) == ["b1", "c1"]


def test_an_items_own_tags_come_first_and_items_keep_their_order():
    items = [
        {"item_id": "z", "title": "street food in Delhi", "tags": ["Snacks", "delhi"]},
        {"item_id": "empty"},
        {"item_id": "a", "title": "🔥 https://example.com/cricket", "description": "Table tennis for all"},
    ]
    found = Tagger(quick=True).tag(items)
    assert found.head(2).select("tag", "score", "source", "accepted").rows() == [
        ("Snacks", 1, "given", True),
        ("delhi", 1, "given", True),
    ]
    assert tags_of(found, "z")[2:] == ["street food"]
    assert tags_of(found, "a") == ["Table tennis"]
    assert found["item_id"].unique(maintain_order=True).to_list() == ["z", "a"]


def test_n_gives_tags_whatever_their_score():
    tagger, title = Tagger(quick=True), "we went on a street food tour"
    assert tagger.tag(title=title, n=6).height == 6
    assert tagger.tag(title=title, n=6)["score"].min() < 0.15 <= tagger.tag(title=title)["score"].min()


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({}, "Give either"),
        ({"title": "a", "n": 0}, "n must be"),
        ({"title": "a", "source": "oracle"}, "no tag source 'oracle'"),
        ({"title": "a", "source": "generator"}, "has no generator"),
        ({"title": "a", "strategy": "generate-then-fall-back"}, "has no generator"),
        ({"title": "a", "strategy": "best"}, "strategy must be"),
    ],
)
def test_a_bad_request_names_its_cause(asked, cause):
    with pytest.raises(InputError, match=cause):
        Tagger(quick=True).tag(**asked)


def test_no_items_give_no_rows():
    assert Tagger(quick=True).tag(pl.DataFrame(schema={"item_id": pl.String})).is_empty()


def test_the_settings_name_abstract_tags_and_a_vocabulary_file(tmp_path, tmp_path_factory):
    (tmp_path / "tags.csv").write_text("Tag;Relation;Target\nwicket;alias;bat and ball\nbat and ball;abstract;\n")
    workspace = with_encoder(
        tmp_path, tmp_path_factory, '[tags]\nabstract = ["guitar chorus"]\nvocabulary = "tags.csv"'
    )
    found = workspace.tag(title="chorus guitar", n=20).filter(source="abstract")
    assert tags_of(found) == ["guitar chorus", "bat and ball"]
    assert found["score"][0] > 0.3 > found["score"][1]
    assert not workspace.exists


def test_a_missing_vocabulary_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv"):
        new_workspace(tmp_path, '[tags]\nvocabulary = "gone.csv"').tag(title="a")


@pytest.mark.real_encoder
def test_abstract_tags_need_no_samples_in_any_language(tmp_path):
    titles = {
        "food": "红烧肉的家常做法",
        "sports": "भारत ने क्रिकेट मैच जीता",
        "travel": "Liburan tiga hari di pantai Bali",
        "finance": "Shares fall as the central bank raises rates",
    }
    items = [{"item_id": tag, "title": title} for tag, title in titles.items()]
    best = Tagger().tag(items).filter(source="abstract").unique("item_id", keep="first")
    assert dict(best.select("item_id", "tag").rows()) == {tag: tag for tag in titles}
    alone = Tagger(Workspace(tmp_path, settings=Settings(second_text_model="")))
    assert alone.tag(title="హైదరాబాద్ లో భారీ వర్షం", n=20).filter(source="abstract").is_empty()
    own = Tagger(abstract=["astronomy", "desserts"]).tag(title="Chocolate cake with cream").filter(source="abstract")
    assert tags_of(own) == ["desserts"]


def test_a_name_is_not_pieced_together_from_other_words():
    tagger = plain(("notable",), ("carpet",), ("New York",), ("St. Louis",), ("黑神话悟空",))
    found = tagger.tag(title="Not able to sell my car, pet included. What is new? York wins")
    assert found.filter(source="dictionary").is_empty()
    found = tagger.tag(title="#newyork to St. Louis 黑神话：悟空")
    assert set(tags_of(found)) >= {"New York", "St. Louis", "黑神话悟空"}


def test_what_would_silently_give_the_wrong_tags_is_refused(tmp_path):
    with pytest.raises(InputError, match="column 'type'"):
        Tagger(vocabulary=[{"tag": "spam", "type": "removed"}])
    with pytest.raises(InputError, match="no title or description column"):
        Tagger(quick=True).tag([{"item_id": "a", "text": "street food"}])
    with pytest.raises(InputError, match="quick tagger skips"):
        Tagger(quick=True, abstract=["funny"])
    with pytest.raises(WorkspaceError, match="no workspace"):
        Tagger(tmp_path / "mistyped")


def test_an_exclamation_is_no_address():
    assert "kitten" in tags_of(Tagger(quick=True).tag(title="Awww...kitten www.example.com"))
