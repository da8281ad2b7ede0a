import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from warmfeed import InputError
from warmfeed.data.sentences import Sentence, columns_text, read_sentences

CLEAN = "Osk\tB-PER\nDunmar\tI-PER\nleft\tO\n\nin\tO\nVelmora\tB-LOC\n"
READ = [Sentence("Osk Dunmar left", None, ((0, 10, "PER"),)), Sentence("in Velmora", None, ((3, 10, "LOC"),))]
WORDS = st.lists(
    st.sampled_from(["O", "#", "#tag", "7", "é", "नया", '"', ",", "B-PER", "word"]), min_size=1, max_size=3
)
PHRASES = st.lists(st.tuples(WORDS, st.sampled_from([None, "PER", "TV_SHOW"])), min_size=1, max_size=4)


def labelled(phrases, scheme="BI"):
    def part(at, size):
        return "B" if scheme == "BI" and not at else "I" if scheme == "BI" else "BISE"[(at > 0) + 2 * (at == size - 1)]

    pairs = [
        (word, f"{part(at, len(words))}-{kind}" if kind else "O")
        for words, kind in phrases
        for at, word in enumerate(words)
    ]
    return [list(column) for column in zip(*pairs, strict=True)]


@given(st.lists(PHRASES, min_size=1, max_size=4), st.sampled_from(["BI", "BIOES"]))
def test_names_come_back_from_columns_and_from_tables_in_any_scheme(tmp_path_factory, sentences, scheme):
    rows, path = [labelled(phrases, scheme) for phrases in sentences], tmp_path_factory.getbasetemp() / "some.conll"
    path.write_text(columns_text(rows), "utf-8")
    read = read_sentences(path)
    assert read == read_sentences([{"tokens": tokens, "labels": labels} for tokens, labels in rows])
    assert [[(one.text[start:end], kind) for start, end, kind in one.names] for one in read] == [
        [(" ".join(words), kind) for words, kind in phrases if kind] for phrases in sentences
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\t", "  "),
        CLEAN.replace("\t", " NNP B-NP "),
        "\n".join(line and f"{line}\tB-NP" for line in CLEAN.splitlines()),
        CLEAN.replace("\n\n", "\n\t\n\n\n"),
        CLEAN.replace("B-", "b_").replace("\tO\n", "\to\n"),
        CLEAN.replace("B-", "I-"),
        "-DOCSTART- -X- O\n\n# text = Osk left\n" + CLEAN,
        "Token\tLabel\n" + CLEAN,
        "1\tOsk\tB-PER\t-\n2\tDunmar\tI-PER\t-\n3\tleft\tO\t-\n\n1\tin\tO\t-\n2\tVelmora\tB-LOC\t-\n",
    ],
)
def test_columns_as_people_save_them_read_alike(tmp_path, text):
    (tmp_path / "train.txt").write_bytes(text.encode())
    assert read_sentences(tmp_path / "train.txt") == READ


def test_json_and_parquet_read_alike_and_chinese_is_joined_without_spaces(tmp_path):
    rows = [{"Tokens": ["在", "上", "海"], "ner_tags": ["O", "B-LOC", "I-LOC"], "language": "zh"}]
    (tmp_path / "a.jsonl").write_text(json.dumps(rows[0]))
    pl.DataFrame(rows).write_parquet(tmp_path / "a.parquet")
    for name in ("a.jsonl", "a.parquet"):
        assert read_sentences(tmp_path / name) == [Sentence("在上海", "zh", ((1, 3, "LOC"),))]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (CLEAN + "again\n", "line 7: column 2 has no label"),
        ("just some words\n", "no column of labels"),
        ("", "no column of labels|empty"),
        ([{"tokens": ["a", "b"], "labels": ["O"]}], "2 tokens and 1 labels"),
        ([{"tokens": ["a"], "labels": [0]}], "lists of texts|not a label"),
        ([{"tokens": ["a"], "labels": ["PERSON"]}], "'PERSON' is not a label"),
        ([{"words": ["a"]}], "needs the columns"),
    ],
)
def test_a_fault_is_named(tmp_path, given, cause):
    if isinstance(given, str):
        (tmp_path / "train.conll").write_text(given)
        given = tmp_path / "train.conll"
    with pytest.raises(InputError, match=cause):
        read_sentences(given)
