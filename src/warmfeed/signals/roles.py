"""Whether a word can carry a topic: by word lists, by English endings, and by jieba's parts of speech for Chinese."""

import tomllib
from functools import cache
from importlib.resources import files

from warmfeed.signals.keys import key
from warmfeed.signals.language import UNDETERMINED

# A function word ends a phrase, a modifier cannot be its last word, and a vague word cannot be all of it.
FUNCTION, MODIFIER, VAGUE, CONTENT = range(4)

_ADJECTIVE_ENDINGS = ("ical", "ional", "able", "ible", "ous", "less", "ful", "ized", "ated", "ased")
_CHINESE = {"n": CONTENT, "j": CONTENT, "vn": CONTENT, "x": CONTENT, "an": VAGUE, "l": VAGUE, "i": VAGUE, "v": VAGUE}
_CHINESE |= {"s": VAGUE, "a": MODIFIER, "b": MODIFIER}
_ROMANISED = ("id", "hi")  # what a text in Latin letters may be, when its language is unsure or Indian
_INDIAN = (UNDETERMINED, "hi", "mr", "gu", "ta", "te")


def role(word: str, language: str) -> int:
    """Of a word's key."""
    if (listed := _lists(language).get(word)) is not None:
        return listed
    if not any(map(str.isalpha, word)) or len(word) == 1:
        return VAGUE
    if language in ("en", UNDETERMINED) and len(word) > 5:
        if word.endswith("ly") and not word.endswith(("ily", "ply", "fly", "bly", "oly", "maly", "elly", "olly")):
            return FUNCTION
        if word.endswith(_ADJECTIVE_ENDINGS) and not word.endswith(("table", "iable", "ical", "cable")):
            return MODIFIER
    return CONTENT


def chinese_role(word: str) -> tuple[int, str]:
    """With its part of speech."""
    import rjieba

    tagged = rjieba.tag(word)
    part = tagged[0][1] if len(tagged) == 1 else "x"
    found = _lists("zh").get(word, _CHINESE.get(part, _CHINESE.get(part[:1], FUNCTION)))
    return (min(found, VAGUE if part[:1] == "n" else FUNCTION) if len(word) == 1 else found), part


@cache
def _lists(language: str) -> dict[str, int]:
    """Lists in other scripts cannot be mistaken, and English turns up everywhere, so those always apply."""
    lists = _file()
    roles: dict[str, int] = {}
    wanted = {"en", language, *(_ROMANISED if language in _INDIAN else ())}
    for name, kind in (("content", CONTENT), ("vague", VAGUE), ("modifier", MODIFIER), ("function", FUNCTION)):
        for code, words in lists[name].items():
            roles |= {key(word): kind for word in words.split() if code in wanted or ord(word[0]) > 0x2FF}
    return roles


@cache
def _file() -> dict[str, dict[str, str]]:
    return tomllib.loads(files(__package__).joinpath("roles.toml").read_text("utf-8"))
