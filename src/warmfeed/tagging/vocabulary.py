"""What users say about tags: more of them, other names for them, rules between them, and those never to give."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.numerics.rows import Array
from warmfeed.signals.keys import codes
from warmfeed.tagging.batch import column_codes

LINKS = ("alias", "renamed", "related", "broader")  # the relations that have a target
RELATIONS = (*LINKS, "abstract", "removed")
MOST_ABSTRACT = 1_000
RULE_STEPS = 3  # as from a hero to its game, to the game's genre, to gaming
Row = tuple[str, str | None, str | None]  # tag, relation, target


class Vocabulary:
    """A tag is its code here too. The codes of aliases and of new names lead to that of the tag's first name."""

    def __init__(self, rows: Iterable[Row] = (), abstract: Sequence[str] = (), name: str = "vocabulary") -> None:
        said = [_checked(row, name) for row in (*rows, *((tag, "abstract", None) for tag in abstract))]
        spelled = list(dict.fromkeys(text for tag, _, target in said for text in (tag, target) if text))
        code = dict(zip(spelled, codes(spelled).tolist(), strict=True))
        self.first_names = {code[text]: text for text in reversed(spelled)}
        self._leads = _merged([(code[tag], link, code[to]) for tag, link, to in said if to], self.first_names, name)
        root = {text: self._leads.get(code[text], code[text]) for text in spelled}
        self.names = {root[text]: self.first_names[root[text]] for text in spelled}
        self.names |= {root[tag]: target for tag, link, target in said if link == "renamed" and target}
        self.removed = np.array([root[tag] for tag, link, _ in said if link == "removed"], np.uint64)
        # A tag that is only renamed or removed is found no more readily than before.
        listed = [(tag, to) if link != "renamed" else (None, to) for tag, link, to in said if link != "removed"]
        self.listed = np.unique(np.array([code[text] for pair in listed for text in pair if text], np.uint64))
        rules = [(root[tag], root[to], link) for tag, link, to in said if to and link in ("related", "broader")]
        self.rules = pl.DataFrame(rules, {"code": pl.UInt64, "tail": pl.UInt64, "source": pl.String}, orient="row")
        others = defaultdict(list)
        for text in spelled:
            others[root[text]].append(text)
        self.abstract = {self.names[root[tag]]: others[root[tag]] for tag, link, _ in said if link == "abstract"}
        if len(self.abstract) > MOST_ABSTRACT:
            raise InputError(f"{name} has {len(self.abstract):,} abstract tags; the limit is {MOST_ABSTRACT:,}.")

    def canonical(self, tags: pl.Expr) -> pl.Expr:
        return tags.replace(
            *(pl.Series(part, dtype=pl.UInt64) for part in (list(self._leads), list(self._leads.values())))
        )

    def is_kept(self, tags: pl.Expr) -> pl.Expr:
        return (tags != 0) & ~tags.is_in(pl.Series(self.removed).implode())

    def resolved(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows with a `tag`, given its `code` and today's name, less those of removed tags."""
        rows = rows.with_columns(code=column_codes(rows["tag"])).with_columns(self.canonical(pl.col("code")))
        return rows.filter(self.is_kept(pl.col("code"))).with_columns(self.named())

    def named(self, names: dict[int, str] | None = None) -> pl.Expr:
        """The `tag` column, with the user's spelling of each `code` that has one."""
        names = self.names if names is None else names
        theirs = pl.Series(list(names), dtype=pl.UInt64), pl.Series(list(names.values()), dtype=pl.String)
        return pl.coalesce(pl.col("code").replace_strict(*theirs, default=None), "tag").alias("tag")

    def name_of(self, tag: str) -> str:
        """Today's name for any of a tag's names."""
        code = int(codes([tag])[0])
        return self.names.get(self._leads.get(code, code), tag)

    def is_alias(self, tags: Array) -> Array:
        return np.array([tag in self._leads for tag in tags.tolist()], bool)


def _checked(row: Row, name: str) -> Row:
    tag, relation, target = (cell.strip() if cell else None for cell in row)
    relation = relation and relation.lower()
    if not tag:
        raise InputError(f"{name} has a tag with no name.")
    if relation and relation not in RELATIONS:
        raise InputError(f"{name}: the relation of {tag!r:.60} is {relation!r:.60}. Use one of {', '.join(RELATIONS)}.")
    if (relation in LINKS) != bool(target):
        fault = "has no target" if relation in LINKS else f"has a target, which only these have: {', '.join(LINKS)}"
        raise InputError(f"{name}: the row of {tag!r:.60} {fault}.")
    return tag, relation, target


def _merged(links: list[tuple[int, str | None, int]], names: dict[int, str], name: str) -> dict[int, int]:
    """Each code that leads to another, with the last of them."""
    leads: dict[int, int] = {}

    def root(tag: int) -> int:
        while tag in leads:
            tag = leads[tag]
        return tag

    aliases: dict[int, int] = {}
    for tag, link, target in links:
        if link == "alias" and root(aliases.setdefault(tag, target)) != root(target):
            raise InputError(f"{name}: {names[tag]!r:.60} is an alias of two tags. Make them `related` to it instead.")
        if link in ("alias", "renamed") and root(tag) != root(target):
            merged, kept = (tag, target) if link == "alias" else (target, tag)
            leads[root(merged)] = root(kept)
    return {tag: root(tag) for tag in leads}
