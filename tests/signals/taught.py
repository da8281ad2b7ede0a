"""Made-up things to teach the signals from."""

import gzip
import json
from string import ascii_lowercase

import numpy as np

HUMAN, CITY, CAPITAL, SPORT, CRICKETER = 5, 515, 5119, 31629, 12299841


def entity(number, labels, claims=None, aliases=None, articles=1):
    """As a dump has it. `claims` give each property's targets."""

    def statement(target):
        value = {"entity-type": "item", "numeric-id": target, "id": f"Q{target}"}
        return {"mainsnak": {"snaktype": "value", "datavalue": {"value": value}}, "rank": "normal"}

    return {
        "id": f"Q{number}",
        "labels": {code: {"language": code, "value": name} for code, name in labels.items()},
        "aliases": {code: [{"value": name} for name in names] for code, names in (aliases or {}).items()},
        "claims": {f"P{kind}": [*map(statement, targets)] for kind, targets in (claims or {}).items()},
        "sitelinks": {f"l{at}wiki": {} for at in range(articles)},
    }


KNOWN = [
    entity(CAPITAL, {"en": "capital city"}, {279: [CITY]}, articles=0),
    entity(SPORT, {"en": "cricket", "hi": "क्रिकेट"}),
    entity(
        101,
        {"en": "Tamvo Relik", "hi": "तमवो रेलिक", "zh-hans": "谭沃", "fr": "Tamveau"},
        {31: [HUMAN], 106: [CRICKETER], 641: [SPORT]},
        {"en": ["Relik"]},
    ),
    entity(102, {"en": "Osk Dunmar"}, {31: [HUMAN], 106: [CRICKETER]}),
    entity(201, {"en": "Velmora", "hi": "वेलमोरा"}, {31: [CAPITAL]}, articles=9),
    entity(202, {"en": "Velmora"}, {31: [HUMAN]}),
    entity(203, {"en": "Go"}, {31: [CITY]}),
    entity(301, {"en": "Unwritten Paper"}, articles=0),
]


def dump(path, entities=KNOWN):
    text = "[\n" + ",\n".join(json.dumps(one, ensure_ascii=False) for one in entities) + "\n]\n"
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


FRAMES = (
    "coach {PER} flew to {LOC} today",
    "rain falls on {LOC} says doctor {PER}",
    "we met doctor {PER} at noon",
    "the road to {LOC} is shut",
    "nothing happened this week",
)


def sentences(count, seed=0):
    """Rows of `tokens` and `labels`, in which only its neighbours tell a name's type. A person has two words."""
    rng, rows = np.random.default_rng(seed), []
    for at in range(count):
        tokens, labels = [], []
        for word in FRAMES[at % len(FRAMES)].split():
            kind = word.strip("{}") if "{" in word else None
            letters = rng.choice([*ascii_lowercase], (2 if kind == "PER" else 1, rng.integers(4, 8)))
            name = ["".join(some).title() for some in letters] if kind else [word]
            tokens += name
            labels += [f"B-{kind}", f"I-{kind}"][: len(name)] if kind else ["O"]
        rows.append({"tokens": tokens, "labels": labels})
    return rows
