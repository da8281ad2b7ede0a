import pytest
from hypothesis import given
from hypothesis import strategies as st

from warmfeed.signals.tokens import tokenize


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("भारतीय क्रिकेट टीम", "भारतीय क्रिकेट टीम"),
        ("தமிழ் சினிமா", "தமிழ் சினிமா"),
        ("टीम जीती। বাংলা গান!", "टीम जीती বাংলা গান"),
        ("दुःख", "दुःख"),
        ("iPhone 15 开箱评测", "iphone 15 开箱 评测"),
        ("【4K】上海vlog，好吃！", "4k 上海 vlog 好吃"),
        ("東京でラーメンを食べる", "東京 で ラーメン を 食べる"),
        ("ภาษาไทย", "ภาษา ไทย"),
        ("ＦＵＬＬ Straße 𝐁𝐎𝐋𝐃 Brand™", "full strasse bold brand"),
        ("Don’t miss: #street_food 🔥🔥 3.5 stars.Really", "don't miss street food 3.5 stars really"),
        ("... 🙂 —", ""),
    ],
)
def test_text_becomes_folded_whole_words(text, words):
    assert tokenize(text) == words.split()


def test_chinese_is_cut_into_words():
    assert {"今天", "上海", "比赛"} <= set(tokenize("今天在上海看王者荣耀比赛"))


def test_spellings_that_differ_only_invisibly_are_one_word():
    assert tokenize("క్రికెట్\u200cలో") == tokenize("క్రికెట్లో") == ["క్రికెట్లో"]
    assert tokenize("\u095bरा") == tokenize("ज\u093cरा")


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_gives_words_without_spaces(text):
    assert all(word.split() == [word] for word in tokenize(text))
