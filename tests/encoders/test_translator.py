import pytest

from warmfeed import InputError, ModelError
from warmfeed.encoders.translator import Translator

PROMPT = "translate {from_name} to {to_name}: "


@pytest.mark.real_encoder
def test_t5_translates():
    house, water = Translator("google-t5/t5-small", PROMPT, 1)(
        ["The house is wonderful.", "I drink water."], "en", "de"
    )
    assert house == "Das Haus ist wunderbar."
    assert "Wasser" in water


def test_another_architecture_or_a_bad_prompt_is_named(folder):
    with pytest.raises(ModelError, match=r"\(bert\) is not T5"):
        Translator(str(folder), PROMPT, 1)(["rain"], "en", "de")
    with pytest.raises(InputError, match="may hold only"):
        Translator(str(folder), "{source}", 1)(["rain"], "en", "de")
