import json
import random

import pytest
from tokenizers import Tokenizer, Truncation

from warmfeed.encoders.subwords import Subwords, write_tokenizer


@pytest.mark.parametrize(("extra", "on_disk"), [([], True), (["a▁b"], False), (["az"], False)])
def test_ids_are_those_of_the_whole_vocabulary(tmp_path, extra, on_disk):
    draw = random.Random(0)
    letters = "abc上海टी"
    pieces = {draw.choice(["", "▁"]) + "".join(draw.choices(letters, k=draw.randint(2, 5))) for _ in range(500)}
    pieces = ["<s>", "</s>", "<unk>", *sorted(pieces), *letters, "▁", *extra, "<mask>"]
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    settings = {
        "version": "1.0",
        "added_tokens": [{"id": i, "content": piece, **flags} for i, piece in enumerate(pieces) if piece[0] == "<"],
        "normalizer": {"type": "NFKC"},
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": False},
        "model": {"type": "Unigram", "unk_id": 2, "vocab": [[piece, -draw.uniform(1, 12)] for piece in pieces]},
        "post_processor": {"type": "BertProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]},
    }
    (tmp_path / "whole.json").write_text(json.dumps(settings))
    whole = Tokenizer.from_file(tmp_path / "whole.json").compile()
    texts = ["", *("".join(draw.choices([*letters * 3, *"  ａz🙂", "<mask>"], k=length)) for length in range(60))]
    expected = [whole.encode(text, truncation=Truncation(max_length=24)).ids for text in texts]

    write_tokenizer(tmp_path / "whole.json", tmp_path)
    subwords = Subwords(tmp_path, max_tokens=24)
    assert (tmp_path / "pieces.npy").exists() == on_disk
    assert subwords.encode(texts) == expected
    assert [subwords.encode([text])[0] for text in texts] == expected
