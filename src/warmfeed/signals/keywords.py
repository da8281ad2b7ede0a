"""Keywords and hashtags: spans of a text, each with a rough chance of being a tag. Nothing here is trained."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.signals.roles import CONTENT, FUNCTION, MODIFIER
from warmfeed.signals.units import CAPITAL, DIGITS, EDGE, JOINED, SPACE, UNSPACED, UPPER, Spans, Texts

LONGEST_PHRASE, LONGEST_UNSPACED = 4, 10  # in words, and in characters
# The chance of a whole phrase by its count of words, and of a word or a pair that is only part of one.
WHOLE, PART = (0.0, 0.2, 0.36, 0.34, 0.24), (0.0, 0.11, 0.125)
QUOTED, HASHTAG = 0.45, 0.6
_HYPHEN, _HASH = ord("-"), ord("#")
_OPENING, _CLOSING = (frozenset(map(ord, marks)) for marks in ('《「『【“"[', '》」』】”"]'))


class _Word(NamedTuple):
    first: int  # unit
    last: int
    code: int
    stem: int
    role: int
    shape: int
    before: int
    after: int
    title: bool


_Scored = tuple[list[_Word], float]


def keywords(texts: Texts) -> tuple[Spans, Array]:
    """Phrases between function words and marks, their parts, and what is quoted. A phrase may come more than once."""
    return _found(texts, _keywords)


def hashtags(texts: Texts) -> tuple[Spans, Array]:
    """`#one`, and the `#two words#` and `# two words` of some sites."""
    return _found(texts, _hashtags, np.unique(texts.owners[texts.units["before"] == _HASH]))


def _found(
    texts: Texts, find: Callable[[list[_Word]], Iterator[_Scored]], among: Array | None = None
) -> tuple[Spans, Array]:
    firsts, lasts = (np.flatnonzero(texts.units[edge]) for edge in ("opens", "closes"))
    opening, bounds = texts.units[firsts], firsts.searchsorted(texts.bounds).tolist()
    columns = [opening[name] for name in ("word", "stem", "role", "shape", "before")]
    columns = [firsts, lasts, *columns, texts.units["after"][lasts], opening["title"]]
    rows = []
    for text in range(texts.size) if among is None else among.tolist():
        words = list(map(_Word, *(column[bounds[text] : bounds[text + 1]].tolist() for column in columns)))
        rows += [(text, run[0].first, run[-1].last - run[0].first + 1, chance) for run, chance in find(words)]
    table = np.array(rows).reshape(-1, 4).T
    return Spans(*table[:3].astype(np.int64)), table[3]


def _keywords(words: list[_Word]) -> Iterator[_Scored]:
    repeats = Counter(word.code for word in words)
    # Capitals mark names, unless the text is all in them.
    capitals = sum(word.shape in (CAPITAL, UPPER) for word in words) < 0.6 * len(words)
    scored = [part for phrase in _phrases(words) for part in _parts(phrase, 2 < len(phrase) == len(words))]
    said = Counter(tuple(word.code for word in run) for run, _ in scored)
    for run, chance in scored:
        content = [word for word in run if word.role == CONTENT]
        chance *= 0.75 + 0.25 * len(content) / len(run) if content else 0.3
        chance *= (sum(repeats[word.code] for word in run) / len(run)) ** 0.15
        chance *= said[tuple(word.code for word in run)] ** 0.15
        chance *= (1.1 if run[0].title else 1) * (1 - 0.25 * (run[0].first - words[0].first) / (len(words) + 20))
        if capitals and all(word.shape in (CAPITAL, UPPER) for word in run) and run[0].before in (SPACE, JOINED):
            chance *= 1.2
        yield run, min(chance * (0.4 if run[0].shape == DIGITS else 1), 0.55)
    for run in _segments(words):
        if run[0].before in _OPENING and run[-1].after in _CLOSING and _is_short(run):
            yield run, QUOTED if any(word.role == CONTENT for word in run) else QUOTED / 4


def _segments(words: list[_Word]) -> Iterator[list[_Word]]:
    """The runs between marks."""
    start = 0
    for end, word in enumerate(words, 1):
        if word.after not in (JOINED, SPACE, _HYPHEN):
            yield words[start:end]
            start = end


def _phrases(words: list[_Word]) -> Iterator[list[_Word]]:
    def ends_one(word: _Word) -> bool:
        return word.role == FUNCTION and _HYPHEN not in (word.before, word.after)

    for segment in _segments(words):
        for (skipped, _), run in groupby(segment, lambda word: (ends_one(word), word.shape == UNSPACED)):
            if not skipped:
                yield list(run)


def _parts(run: list[_Word], everything: bool) -> Iterator[_Scored]:
    """A run that is `everything` in its text may be a sentence in a language with few function words."""
    while run and run[-1].role == MODIFIER:
        run = run[:-1]
    while run and run[0].role == MODIFIER and run[0].after != _HYPHEN:
        run = run[1:]
    if run and run[0].shape == UNSPACED:  # these scripts' words are long enough to be tags, and runs often are not
        yield from (([word], WHOLE[2]) for word in run if word.role > MODIFIER and _is_short([word]))
        pairs = (run[at : at + 2] for at in range(len(run) - 1))
        yield from (
            (pair, 1.3 * PART[2]) for pair in pairs if _is_short(pair) and pair[0].role == pair[1].role == CONTENT
        )
        return
    length = sum(word.after != _HYPHEN for word in run[:-1]) + bool(run)
    if 0 < length <= LONGEST_PHRASE:
        yield run, WHOLE[length] * (0.4 if everything else 1)
    standing_in = 1.45 if everything or length > LONGEST_PHRASE else 1
    for size in range(1, min(len(run), len(PART))):
        for at in range(len(run) - size + 1):
            part = run[at : at + size]
            if part[-1].role > MODIFIER and part[0].role > FUNCTION and _HYPHEN not in (part[0].before, part[-1].after):
                yield part, PART[size] * standing_in


def _is_short(run: list[_Word]) -> bool:
    if run[0].shape == UNSPACED:
        return run[-1].last - run[0].first < LONGEST_UNSPACED and len(run) <= 2 * LONGEST_PHRASE
    return len(run) <= LONGEST_PHRASE


def _hashtags(words: list[_Word]) -> Iterator[_Scored]:
    for start, word in enumerate(words):
        if word.before != _HASH:
            continue
        rest = words[start : start + 2 * LONGEST_PHRASE]
        run = rest[: _first(rest, lambda one: one.after not in (JOINED, ord("_"))) + 1]
        spaced = rest[: _first(rest, lambda one: one.after not in (JOINED, SPACE)) + 1]
        if spaced[-1].after in (_HASH, EDGE) and _is_short(spaced) and spaced != run:
            yield spaced, HASHTAG / 3
        if len(run) > 1 or word.shape != DIGITS:  # `#3` is a number
            yield run, HASHTAG


def _first(words: list[_Word], test: Callable[[_Word], bool]) -> int:
    return next((at for at, word in enumerate(words) if test(word)), len(words) - 1)
