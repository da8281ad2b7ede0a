import shutil
from itertools import product

import pytest

from tests.worlds import new_workspace
from warmfeed import InputError, ModelError, Tagger

NOUNS, VERBS = ("cat", "dog", "bird", "cook"), ("chase", "like", "cook")


def treebank():
    def lines(one, verb, other):
        words = [("the", "the", "DET"), (f"{one}s", one, "NOUN"), (f"{verb}d", verb, "VERB"), (other, other, "NOUN")]
        rows = enumerate([*words, (".", ".", "PUNCT")], 1)
        return "".join(f"{at}\t{form}\t{lemma}\t{pos}\t_\t_\t_\t_\t_\t_\n" for at, (form, lemma, pos) in rows)

    return "\n".join(lines(*words) for words in product(NOUNS, VERBS, NOUNS))


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    with new_workspace(tmp_path_factory.mktemp("syntax")) as workspace:
        (path := workspace.path / "en.conllu").write_bytes(treebank().replace("\n", "\r\n").encode())
        assert workspace.learn("syntax", path, language="English")["holdout_pos"] == 1
        yield workspace


def test_words_get_lemmas_and_parts_of_speech_only_in_a_language_with_a_model(taught):
    rows = [{"item_id": 1, "title": "the dogs chased cat.", "language": "en"}, {"item_id": 2, "title": "上海美食"}]
    english, chinese = taught.analyze(rows)["tokens", "lemmas", "pos"].rows()
    assert english == (
        ["the", "dogs", "chased", "cat"],
        ["the", "dog", "chase", "cat"],
        ["DET", "NOUN", "VERB", "NOUN"],
    )
    assert chinese == (["上海", "美食"], None, None)


def test_a_named_model_is_used_and_a_missing_one_is_named(taught, tmp_path):
    workspace = new_workspace(tmp_path, '[signals]\nsyntax_models = {"en-GB" = "mine.udpipe"}')
    row = [{"item_id": 1, "title": "the cats", "language": "en"}]
    with pytest.raises(ModelError, match=r"mine\.udpipe is missing"):
        workspace.analyze(row)
    shutil.copy(taught.path / "learned" / "en.udpipe", tmp_path / "mine.udpipe")
    assert workspace.analyze(row)["lemmas"].to_list() == [["the", "cat"]]


def test_conllu_keeps_the_text_and_can_be_learned_from(taught, tmp_path):
    rows = [{"item_id": f"a\n{n}", "title": "the dogs liked cat. the cats", "language": "en"} for n in range(12)]
    text = taught.analyze(rows, conllu=True)["conllu"]
    assert text[0].splitlines()[:2] == ["# sent_id = a_0-1", "# text = the dogs liked cat."]
    assert "4\tcat\tcat\tNOUN\t_\t_\t_\t_\t_\tSpaceAfter=No\n5\t.\t.\tPUNCT" in text[0]
    (tmp_path / "own.conllu").write_text("".join(text))
    assert new_workspace(tmp_path).learn("syntax", tmp_path / "own.conllu", language="en")["sentences"] == 24


def test_conllu_without_a_model_has_the_tokens():
    (text,) = Tagger(quick=True).analyze(title="上海美食！好吃", conllu=True)["conllu"]
    assert [line.split("\t")[1] for line in text.splitlines() if "\t" in line] == ["上海", "美食", "！", "好吃"]


@pytest.mark.parametrize(
    ("text", "language", "cause"),
    [
        (treebank(), (), "Name the treebank's one language"),
        (treebank(), "nonsense!", "names no language"),
        ("title,category\n", "en", "is not CoNLL-U"),
        (treebank().partition("\n\n")[0], "en", "it takes 20"),
    ],
    ids=["no language", "odd language", "a table", "short"],
)
def test_a_bad_treebank_is_refused(tmp_path, text, language, cause):
    (tmp_path / "bad.conllu").write_text(text)
    with pytest.raises(InputError, match=cause):
        new_workspace(tmp_path).learn("syntax", tmp_path / "bad.conllu", language=language)
