import json

import numpy as np
import pytest

from tests.spoken import spoken
from warmfeed.encoders.sources import UnusableModelError, open_source
from warmfeed.encoders.whisper import converted_whisper
from warmfeed.media.speech import RATE, Speech

TIMES = np.arange(8 * RATE) / RATE
NOTES = 220 * 2 ** (np.random.default_rng(0).choice([0, 2, 4, 7, 9], (3, 32)).repeat(RATE // 4, axis=1) / 12)
WORDLESS = {
    "nothing": TIMES[:0],
    "silence": np.zeros_like(TIMES),
    "noise": np.random.default_rng(0).normal(0, 0.1, len(TIMES)),
    "tone": 0.3 * np.sin(2 * np.pi * 440 * TIMES),
    "chords": 0.2 * np.sin(2 * np.pi * NOTES * TIMES).sum(axis=0) * np.exp(-6 * (TIMES % 0.25)),
}


@pytest.fixture(scope="module")
def speech():
    return Speech(converted_whisper(open_source("openai/whisper-tiny")))


@pytest.mark.real_encoder
def test_words_are_heard_before_and_after_the_first_thirty_seconds(speech):
    first = spoken("The football team won the final match.")
    samples = np.concatenate([np.pad(first, (0, 31 * RATE - len(first))), spoken("Scientists found a new planet.")])
    before, _, after = speech.read(samples).lower().partition("final")
    assert "football team" in before
    assert "new planet" in after


@pytest.mark.real_encoder
def test_speech_is_written_in_its_own_language(speech):
    text = speech.read(spoken("Guten Morgen. Heute sprechen wir über die Geschichte der Stadt.", "de"))
    assert "heute sprechen wir" in text.lower()


@pytest.mark.real_encoder
@pytest.mark.parametrize("kind", WORDLESS)
def test_sound_without_words_gives_nothing(speech, kind):
    assert speech.read(WORDLESS[kind].astype(np.float32)) == ""


@pytest.mark.real_encoder
def test_a_loop_gives_nothing(speech):
    assert speech.read(spoken("Thank you for listening. " * 6)) == ""


@pytest.mark.parametrize(("kind", "clause"), [("bert", r"\(bert\) is not Whisper"), ("whisper", "it has no gener")])
def test_a_folder_that_holds_no_whisper_is_refused(tmp_path, kind, clause):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    with pytest.raises(UnusableModelError, match=clause):
        converted_whisper(open_source(str(tmp_path)))
