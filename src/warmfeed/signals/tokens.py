"""Word segmentation: jieba for Chinese, and ICU's word boundaries for every other script."""

import re
import unicodedata

from icu4py.breakers import WordBreaker
from icu4py.locale import Locale

_ROOT = Locale("")
HAN_RUN = re.compile("([\u3007\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af]+)")
_KANA = re.compile("[\u3041-\u3096\u30a1-\u30fa]")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
# Joiners, soft hyphens, direction marks and variation selectors change how a word looks, not which word it is.
_INVISIBLE = re.compile("[\u00ad\u200c-\u200f\u202a-\u202e\u2060-\u2069\u20e3\ufe00-\ufe0f\ufeff]")
# ICU keeps `a_b`, `live:final` and `goal.watch` whole, but titles use these marks as separators. NFKC would turn
# trade marks into letters, and glue them to the word before.
_SEPARATOR = re.compile(r"[_:\ud800-\udfff]|(?<=[^\W\d]{2})\.|\.(?=[^\W\d]{2})")
_MARKS = re.compile("[™℠]")


def fold(text: str) -> str:
    """The form in which words are compared: NFKC, case folded, without invisible characters."""
    if text.isascii():
        return text.lower()
    text = _INVISIBLE.sub("", _MARKS.sub(" ", text)).replace("’", "'")
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def tokenize(text: str) -> list[str]:
    """The folded words of `text`, in order, without punctuation, symbols or emoji."""
    return segment(fold(text))


def segment(text: str) -> list[str]:
    """The words of `text` as it spells them."""
    text = _SEPARATOR.sub(" ", text)
    # Japanese shares its characters with Chinese, and ICU's dictionary knows it where jieba's does not.
    if text.isascii() or _KANA.search(text):
        return _words(text)
    words = []
    for index, run in enumerate(HAN_RUN.split(text)):
        words += _chinese_words(run) if index % 2 else _words(run)
    return words


def _words(text: str) -> list[str]:
    if not _LETTER_OR_DIGIT.search(text):
        return []
    return [word for word in WordBreaker(text, _ROOT) if word != " " and _LETTER_OR_DIGIT.search(word)]


def _chinese_words(run: str) -> list[str]:
    import rjieba  # Loads its dictionary, which text in other scripts should not pay for.

    return rjieba.cut(run)
