import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warmfeed.signals.keys import codes, identifier, key
from warmfeed.signals.keywords import hashtags, keywords
from warmfeed.signals.language import identified
from warmfeed.signals.units import Spans, Texts

ANY_TEXT = st.text(st.one_of(st.characters(), st.sampled_from("#+-. \n《》上海ab1")), max_size=60)


def found(find, text):
    texts = Texts.of([text], [identified(text)[0]])
    runs, chances = find(texts)
    return list(dict.fromkeys(np.array(texts.spell(runs), object)[np.argsort(-chances, kind="stable")]))


@pytest.mark.parametrize(
    "names", [("Street Food", "streetfood", "#street_food", "ＳＴＲＥＥＴ-food"), ("黑神话：悟空", "黑神话悟空")]
)
def test_spellings_of_one_name_have_one_code(names):
    assert len(set(codes(names))) == 1


def test_marks_that_carry_meaning_keep_names_apart():
    assert len(set(codes(["C", "C++", "C#", "1.5", "15", "🔥", "🙂", "कल", "काल"]))) == 9


def test_a_tags_id_never_changes():
    assert identifier(int(codes(["Cricket"])[0])) == "70b7131d61dbb649"


@pytest.mark.parametrize(
    ("text", "wanted", "never"),
    [
        ("今天在上海看王者荣耀比赛", ["上海", "比赛"], ["今天在上海看王者荣耀比赛", "在", "海"]),
        ("一口气看完《流浪地球》", ["流浪地球"], ["一口气看完"]),
        ("भारतीय क्रिकेट टीम ने मैच जीता", ["भारतीय क्रिकेट टीम", "क्रिकेट"], ["ने", "टीम ने"]),
        ("ஒரு புதிய தமிழ் சினிமா", ["சினிமா"], ["ஒரு"]),
        ("ఈ తెలుగు సినిమా గురించి", ["తెలుగు సినిమా"], ["ఈ", "గురించి"]),
        ("पुण्यात पाऊस आणि वाहतूक कोंडी", ["वाहतूक कोंडी"], ["आणि"]),
        ("અમદાવાદ અને ગુજરાતી ફિલ્મ", ["ગુજરાતી ફિલ્મ"], ["અને"]),
        ("Resep nasi goreng yang enak untuk keluarga", ["nasi goreng"], ["yang", "enak"]),
        ("We propose a new neural network for real-time speech recognition", ["neural network"], ["propose", "real"]),
        ("Why I left C++ for Rust", ["C++", "Rust"], ["C", "for Rust"]),
    ],
)
def test_keywords_are_whole_words_and_phrases(text, wanted, never):
    phrases = found(keywords, text)
    assert set(wanted) <= set(phrases)
    assert not set(never) & set(phrases)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("so good #streetfood and more", "streetfood"),
        ("wow #street_food", "street_food"),
        ("好吃#上海美食#推荐", "上海美食"),
        ("मज़ा #क्रिकेट", "क्रिकेट"),
    ],
)
def test_hashtags_are_found(text, first):
    assert found(hashtags, text)[0] == first


def test_a_number_is_no_hashtag():
    assert found(hashtags, "Episode #12") == []


def test_a_match_stays_within_the_title_or_the_description():
    texts = Texts.of(["ice cream", "ice\ncream", "nice cream"], ["en"] * 3)
    assert texts.matches(codes(["Ice-Cream"]))[0].texts.tolist() == [0]


@settings(derandomize=True, deadline=None)
@given(st.lists(ANY_TEXT, max_size=3))
def test_any_texts_give_spans_of_themselves(strings):
    texts = Texts.of(strings, ["und"] * len(strings))
    for find in (keywords, hashtags):
        runs, chances = find(texts)
        assert ((chances > 0) & (chances < 1)).all()
        assert (texts.owners[runs.firsts] == runs.texts).all()
        assert (texts.owners[runs.lasts] == runs.texts).all()
        assert all(phrase and phrase in strings[at] for at, phrase in zip(runs.texts, texts.spell(runs), strict=True))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["Ice", "cream", "上海", "美食", "टीम", "3.5", "C++", "ＦＵＬＬ"]), min_size=1, max_size=5)
)
def test_a_run_of_words_has_the_code_of_its_text(words):
    texts = Texts.of([" ".join(words)], ["und"])
    whole = Spans(np.array([0]), np.array([0]), texts.sizes)
    assert texts.codes(whole) == codes([" ".join(words)])
    assert key(" ".join(words)) == "".join(map(key, words))
