import bz2
import tracemalloc

import polars as pl
import pytest

from tests.signals.taught import CITY, KNOWN, dump, entity
from tests.worlds import did, new_workspace, videos
from warmfeed import InputError, ModelError


@pytest.fixture
def workspace(tmp_path):
    with new_workspace(tmp_path / "site") as workspace:
        workspace.learn("dictionary", dump(tmp_path / "dump.json.gz"))
        yield workspace


def linked(workspace, title):
    found = workspace.analyze(title=title)["entities"][0]
    return [(one["text"], one["type"], one["id"]) for one in found if one["id"]]


def test_one_entity_has_one_id_in_every_language_and_under_its_alias(workspace):
    titles = {"A hundred for Tamvo Relik!": "Tamvo Relik", "Why Relik left": "Relik", "tamvo relik bats": "tamvo relik"}
    titles |= {"Relik’s day": "Relik", "WHY RELIK HAD TO GO": "RELIK"}
    for title, name in (titles | {"आज तमवो रेलिक का शतक": "तमवो रेलिक", "今天 谭沃 得分": "谭沃"}).items():
        assert linked(workspace, title) == [(name, "PER", "Q101")]
    assert linked(workspace, "Bravo Tamveau") == []  # French was not asked for


def test_places_count_characters_and_the_name_is_in_the_texts_language(workspace):
    (found,) = workspace.analyze(title="🔥 आज वेलमोरा में बारिश")["entities"][0]
    assert (found["start"], found["end"], found["name"]) == (5, 12, "वेलमोरा")


def test_a_name_goes_to_its_best_known_sense_whose_type_comes_through_subclasses(workspace):
    assert linked(workspace, "Floods in Velmora") == [("Velmora", "LOC", "Q201")]


@pytest.mark.parametrize(
    "title", ["Cricket today", "here we go again", "An Unwritten Paper", "Tamvo, Osk | Dunmar", "Velmorans", "", "2024"]
)
def test_concepts_common_words_and_parts_of_names_are_no_entities(workspace, title):
    assert linked(workspace, title) == []


def test_every_packing_of_a_dump_gives_the_same_dictionary(workspace, tmp_path):
    plain = dump(tmp_path / "dump.json")
    (tmp_path / "dump.json.bz2").write_bytes(bz2.compress(plain.read_bytes().replace(b"\n", b"\r\n")))
    reports = [workspace.learn("dictionary", tmp_path / f"dump.json{suffix}") for suffix in ("", ".gz", ".bz2")]
    assert reports[0] == reports[1] == reports[2]
    assert reports[0]["types"] == {"LOC": 2, "PER": 3}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[: text.index(b"Velmora")], "line 6"),
        (lambda _: b"title,category\n", "line 1"),
        (lambda _: b"[\n]\n", "no entity"),
    ],
)
def test_a_bad_dump_is_refused_and_the_old_dictionary_stays(workspace, tmp_path, spoil, cause):
    path = dump(tmp_path / "dump.json")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=cause):
        workspace.learn("dictionary", path)
    assert linked(workspace, "Floods in Velmora")
    assert [file.name for file in (workspace.path / "learned").iterdir()] == ["dictionary.sqlite"]


def test_a_damaged_dictionary_is_named(workspace):
    (workspace.path / "learned" / "dictionary.sqlite").write_bytes(b"x" * 5000)
    with pytest.raises(ModelError, match=r"dictionary\.sqlite cannot be used"):
        workspace.analyze(title="Floods in Velmora")


def test_a_link_to_nothing_among_the_learned_files_is_passed_over(workspace):
    (workspace.path / "learned" / "hi.udpipe").symlink_to("gone")
    assert linked(workspace, "Floods in Velmora")


def test_memory_does_not_grow_with_the_dump(workspace, tmp_path):
    def peak(count):
        path = dump(tmp_path / "big.json", [entity(1000 + n, {"en": f"Town {n}"}, {31: [CITY]}) for n in range(count)])
        tracemalloc.start()
        assert workspace.learn("dictionary", path)["entities"] == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(5_000) < 1.5 * peak(1_500)


def test_entities_link_items_across_languages_and_become_tags(workspace):
    own = pl.DataFrame({"item_id": ["english", "hindi"], "title": ["Tamvo Relik at home", "आज तमवो रेलिक का शतक"]})
    items = pl.concat([videos(4).select("item_id", "title"), own])
    workspace.build(items, did("ann", "english") + did("bob", "music-0"), effort="quick")
    (first,) = workspace.recommend("ann", n=1, channel="graph", plain=True).rows(named=True)
    assert first["item_id"] == "hindi"
    assert "Q101" in first["reason"] or "cricket" in first["reason"]
    assert workspace.export("signals").filter(item_id="hindi")["entities"][0][0]["id"] == "Q101"
    assert ("Tamvo Relik", "entities") in workspace.tag(title="Why Relik left")["tag", "source"].rows()

    workspace.import_([{"item_id": "live", "title": "今天 谭沃 得分"}])
    assert set(workspace.recommend("ann", n=2, channel="graph", plain=True)["item_id"]) == {"hindi", "live"}


def test_a_trained_tagger_carries_what_it_learns_of_an_entity_to_other_languages(workspace):
    own = pl.DataFrame({"item_id": f"r{n}", "title": f"Tamvo Relik part{n}", "tags": ["legend"]} for n in range(12))
    workspace.build(pl.concat([videos(10).select(own.columns), own]), effort="quick", only="tags")
    assert "legend" in workspace.tag(title="आज तमवो रेलिक का शतक", source="associations")["tag"]


def test_a_dictionary_that_is_learned_again_counts_at_once(workspace, tmp_path):
    assert linked(workspace, "Meet Ilu Prass") == []
    workspace.learn("dictionary", dump(tmp_path / "new.json", [*KNOWN, entity(400, {"en": "Ilu Prass"})]))
    assert linked(workspace, "Meet Ilu Prass") == [("Ilu Prass", "MISC", "Q400")]
