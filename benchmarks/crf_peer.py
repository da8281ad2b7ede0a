"""A CRF on word features, one for each language, in the peers' Python: `crf_peer.py SENTENCES.parquet RESULT.json`."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pycrfsuite
from scoring import span_scores, test_sentences


def features(tokens: list[str]) -> list[list[str]]:
    def own(word: str) -> list[str]:
        return [f"word {word.lower()}", f"shape {word.istitle()} {word.isupper()} {word.isdigit()}"]

    padded, found = ["<s>", "<s>", *tokens, "</s>", "</s>"], []
    for at, word in enumerate(tokens):
        around = [f"{step} {said}" for step in range(5) for said in own(padded[at + step])]
        found.append(["bias", *around, *(f"ends {word[-n:]}" for n in (1, 2, 3)), f"begins {word[:3]}"])
    return found


def spans(labels: list[str]) -> set[tuple[int, int, str]]:
    found: list[list] = []
    for at, label in enumerate(labels):
        if label[0] == "I" and found and found[-1][1:] == [at, label[2:]]:
            found[-1][1] += 1
        elif label != "O":
            found.append([at, at + 1, label[2:]])
    return set(map(tuple, found))


def measure(sentences: pl.DataFrame) -> dict[str, float]:
    rows = []
    for (language,), own in sentences.group_by("language", maintain_order=True):
        trainer = pycrfsuite.Trainer(params={"c1": 0.05, "c2": 0.1, "max_iterations": 80}, verbose=False)
        for tokens, labels in own.filter(split="train")["tokens", "labels"].rows():
            trainer.append(features(tokens), labels)
        with TemporaryDirectory() as scratch:
            trainer.train(f"{scratch}/model")
            (tagger := pycrfsuite.Tagger()).open(f"{scratch}/model")
            for tokens, labels in test_sentences(own)["tokens", "labels"].rows():
                rows.append((language, spans(tagger.tag(features(tokens))), spans(labels)))
    return span_scores(rows)


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(pl.read_parquet(sys.argv[1]))))
