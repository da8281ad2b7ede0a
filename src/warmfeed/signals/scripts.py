"""Which writing system a text is in, and which languages that leaves."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

LATIN = "LATIN"

# Keyed by the first word of a character's Unicode name. Latin is absent: it could be nearly anything.
LANGUAGES: dict[str, tuple[str, ...]] = {
    "ARABIC": ("ar", "fa", "ur", "ps", "sd", "ug"),
    "ARMENIAN": ("hy",),
    "BENGALI": ("bn", "as"),
    "CJK": ("zh",),
    "CYRILLIC": ("ru", "uk", "be", "bg", "mk", "sr", "kk", "ky", "mn", "tg", "tt", "ba", "cv", "ce"),
    "DEVANAGARI": ("hi", "mr", "ne", "sa"),
    "ETHIOPIC": ("am",),
    "GEORGIAN": ("ka",),
    "GREEK": ("el",),
    "GUJARATI": ("gu",),
    "GURMUKHI": ("pa",),
    "HANGUL": ("ko",),
    "HEBREW": ("he", "yi"),
    "KANA": ("ja",),
    "KANNADA": ("kn",),
    "KHMER": ("km",),
    "LAO": ("lo",),
    "MALAYALAM": ("ml",),
    "MYANMAR": ("my",),
    "ORIYA": ("or",),
    "SINHALA": ("si",),
    "TAMIL": ("ta",),
    "TELUGU": ("te",),
    "THAANA": ("dv",),
    "THAI": ("th",),
    "TIBETAN": ("bo",),
}
# One character of these says about as much as three letters.
_DENSE = ("CJK", "KANA", "HANGUL")
# Latin brand names are common in every other script, and the reverse is rare, so Latin letters count for less.
_LATIN_WEIGHT = 0.4
# Chinese titles borrow the odd kana for ornament.
_KANA_SHARE = 0.15


@lru_cache(maxsize=1 << 16)
def script_of(character: str) -> str | None:
    """The script of a letter or vowel sign, or None for any other character."""
    if unicodedata.category(character)[0] not in "LM":
        return None
    script = unicodedata.name(character, "").partition(" ")[0]
    if script in ("HIRAGANA", "KATAKANA"):
        return "KANA"
    return script if script in LANGUAGES or script == LATIN else None


def main_script(text: str) -> str | None:
    """The script that carries `text`, or None if it has no letters to go by."""
    if text.isascii():
        return LATIN if any(map(str.isalpha, text)) else None
    counts = Counter(map(script_of, text))
    if counts["KANA"] > _KANA_SHARE * (counts["KANA"] + counts["CJK"]):
        counts["KANA"] += counts.pop("CJK", 0)
    # A lone letter is a symbol or part of an emoticon, unless it is a word by itself.
    weights = {
        script: count * (3 if script in _DENSE else _LATIN_WEIGHT if script == LATIN else 1)
        for script, count in counts.items()
        if script and count >= (1 if script == "CJK" else 2)
    }
    return max(weights, key=weights.__getitem__, default=None)


def usual_scripts(texts: Sequence[str]) -> list[str]:
    """Those of which a model that learns from `texts` has seen enough."""
    counts, enough = Counter(map(main_script, texts)), min(len(texts) / 10, max(len(texts) / 1_000, 20))
    return sorted(script for script, count in counts.items() if script and count >= enough)
