from itertools import product

import numpy as np
import pytest
import torch

from tests.signals.taught import dump, sentences
from tests.tiny_encoder import make_tiny_encoder
from tests.worlds import new_workspace, tiny_model
from warmfeed import InputError, Tagger
from warmfeed.data.sentences import read_sentences
from warmfeed.encoders.text import TextEncoder
from warmfeed.signals.entities import training
from warmfeed.signals.entities.inputs import FEATURES, WIDTH
from warmfeed.signals.entities.labeller import _decoded
from warmfeed.signals.entities.network import Network
from warmfeed.signals.entities.training import Teacher
from warmfeed.signals.shelf import Shelf
from warmfeed.signals.understand import Signals


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("entities")
    with new_workspace(folder / "site", text_model=tiny_model(tmp_path_factory)) as workspace:
        titles = [" ".join(row["tokens"]) for row in sentences(40, seed=1)] + [
            "Kavel",
            "Zonix Midor Rubam on to",
            "to doctor Teni is",
            "on coach Ab Cd Ef shut Gh",
        ]
        workspace.import_([{"item_id": at, "title": title} for at, title in enumerate(titles)])
        workspace.learn("dictionary", dump(folder / "dump.json"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(training, "LEAST_STEPS", 100)
            report = workspace.learn("entities", sentences(120))
        yield workspace, report


def found(tagger, title, **options):
    return [(one["text"], one["type"], one["id"]) for one in tagger.analyze(title=title, **options)["entities"][0]]


def test_untrained_it_guesses_from_capitals_and_title_marks():
    tagger = Tagger(quick=True)
    assert found(tagger, "Heavy floods in New Velmora again") == [("New Velmora", None, None)]
    assert found(tagger, "新番《星之海》开播") == [("星之海", "WORK", None)]
    assert found(tagger, "Ten Ways To Cook Rice") == []


def test_the_network_types_names_that_it_never_met_by_their_context(taught):
    workspace, report = taught
    assert report["types"] == ["LOC", "PER"]
    assert report["holdout_f1"] > 0.9
    assert report["self_labelled"] > 0
    assert found(workspace, "coach Hulm Wexa flew to Prin today") == [("Hulm Wexa", "PER", None), ("Prin", "LOC", None)]
    assert found(workspace, "nothing happened this week") == []


def test_the_type_that_was_found_chooses_among_a_names_senses(taught):
    workspace, _ = taught
    assert found(workspace, "the road to Velmora is shut") == [("Velmora", "LOC", "Q201")]
    assert found(workspace, "the road to Relik is shut") == [("Relik", "LOC", None)]


def test_a_script_that_the_network_never_met_is_left_to_the_dictionary(taught):
    assert found(taught[0], "今天 谭沃 得分") == [("谭沃", "PER", "Q101")]


def test_doubtful_texts_are_written_as_learn_reads_them(taught):
    _, report = taught
    assert len(read_sentences(report["unsure_file"])) == report["unsure"] > 0


def test_a_build_stores_what_analyze_finds_also_from_its_cache(taught):
    workspace, _ = taught
    expected = workspace.analyze(workspace.export("items")).sort("item_id")["entities"].to_list()
    for _ in range(2):
        workspace.build(effort="quick", only="signals")
        stored = workspace.export("signals").sort("item_id")["entities"].to_list()
        assert [[one["text"] for one in some] for some in stored] == [[o["text"] for o in some] for some in expected]


@pytest.mark.parametrize("title", ["!", "a" * 5_000, "Kavel " * 1_000, "​", "一" * 900, "ﬁ İ ẞ\n\nx"])
def test_odd_texts_give_spans_inside_them(taught, title):
    for one in taught[0].analyze(title=title)["entities"][0]:
        assert title.strip()[one["start"] : one["end"]] == one["text"]


def test_under_another_text_model_the_dictionary_stands_in(taught, tmp_path, caplog):
    setting = f'learned_folder = "{taught[0].path / "learned"}"'
    with new_workspace(tmp_path / "site", setting, make_tiny_encoder(tmp_path / "other", seed=1)) as other:
        assert found(other, "the road to Relik is shut") == [("Relik", "PER", "Q101")]
    assert "another text model" in caplog.text


def test_a_linked_name_is_swapped_only_for_its_neighbours_in_the_graph(taught, tmp_path_factory):
    teacher = Teacher(Signals(Shelf(taught[0].path)), TextEncoder(str(tiny_model(tmp_path_factory))), 1)
    row = {"tokens": ["we", "met", "Tamvo", "Relik", "here"], "labels": ["O", "O", "B-PER", "I-PER", "O"]}
    given = read_sentences([one | {"language": "en"} for one in (row, *sentences(5))])
    copies = teacher._copies(teacher._examples(given, ["LOC", "PER"]), np.random.default_rng(0))
    assert {(one.text, one.names) for one in copies} == {("we met Osk Dunmar here", ((7, 17, "PER"),))}


def test_the_crf_agrees_with_counting_every_path():
    torch.manual_seed(0)
    network = Network(3, 1).eval()
    torch.nn.init.normal_(network.own_moves, std=0.3)
    states, features = 3 * torch.randn(1, 4, WIDTH), torch.zeros(1, 4, FEATURES, dtype=torch.long)
    with torch.no_grad():
        scores, moves = network.scores(states, features)[0].double().numpy(), network.moves().double().numpy()
        paths = np.array([*product(range(3), repeat=4)])
        odds = np.exp([scores[range(4), path].sum() + moves[[-1, *path[:-1]], path].sum() for path in paths])
        odds /= odds.sum()
        best, chances = _decoded(scores, moves)
        assert best.tolist() == paths[odds.argmax()].tolist()
        np.testing.assert_allclose(chances, odds @ (paths == best))
        assert 4 * network(states, features, torch.tensor(best[None])) == pytest.approx(-np.log(odds.max()), rel=1e-4)
    assert odds[paths[:, 0] == 2].sum() < 1e-15  # no name goes on without beginning


def test_too_few_names_or_no_encoder_are_refused(taught, tmp_path):
    with pytest.raises(InputError, match="It takes 20 names"):
        taught[0].learn("entities", sentences(5))
    with pytest.raises(InputError, match="text_model"):
        new_workspace(tmp_path).learn("entities", sentences(50))
