"""Reports as charts with intervals, for the dashboard and for a file that stands alone."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import jinja2
import polars as pl

from warmfeed.data.writers import replacing

LOADER = jinja2.PackageLoader(__package__)
_TITLES = {
    "ndcg@10": "NDCG@10",
    "recall@20": "Recall@20",
    "hr@10": "Hit rate@10",
    "f1@5": "F1@5",
    "p@1": "Precision@1",
    "recall@10": "Recall@10",
    "click_rate": "Click rate",
    "clicks_per_user": "Clicks per user",
}
_OURS = ("feed", "tagger")


class Bar(NamedTuple):
    label: str
    value: float
    low: float | None
    high: float | None
    ours: bool = False


class Chart(NamedTuple):
    title: str
    bars: list[Bar]

    @property
    def top(self) -> float:
        return max((max(bar.value, bar.high or 0) for bar in self.bars), default=0) or 1


Sections = Mapping[str, Sequence[Chart]]


def evaluation_charts(report: pl.DataFrame) -> Sections:
    sections: dict[str, list[Chart]] = {}
    for prefix, name, each in (("", "Feeds", "channel"), ("tags: ", "Tags", "source")):
        rows = report.filter(pl.col("model").str.starts_with("tags: ") == bool(prefix))
        rows = rows.with_columns(pl.col("model", "slice").str.strip_prefix(prefix))
        if not (measures := [measure for measure in _TITLES if measure in rows.columns and rows[measure].count()]):
            continue
        whole, lead, apart = rows.filter(slice="all"), measures[0], pl.col("model").str.contains("^(only|without) ")
        sections[name] = [_chart(whole.filter(~apart), "model", measure) for measure in measures]
        sections[f"{name}, by {each}"] = [
            _chart(some.sort(lead, descending=True), "model", lead, title)
            for word, title in (("only ", f"each {each} alone"), ("without ", f"without each {each}"))
            if (some := whole.filter(pl.col("model").str.starts_with(word) | pl.col("model").is_in(_OURS))).height > 1
        ]
        slices = rows.filter(~apart, pl.col("slice") != "all").group_by("slice", maintain_order=True)
        sections[f"{name}, by slice"] = [
            _chart(some, "model", lead, f"{slice_} ({some['requests'][0]:,})") for (slice_,), some in slices
        ]
    return sections


def experiment_charts(report: pl.DataFrame) -> Sections:
    return {
        f"{name.capitalize()}{' users' * (name == 'all')}": [
            _chart(rows, "label", "click_rate", f"of items {rows['basis'][0]}"),
            _chart(rows, "label", "clicks_per_user"),
        ]
        for (name,), rows in report.with_columns(label=pl.format("{} ({} users)", "arm", "users")).group_by(
            "slice", maintain_order=True
        )
    }


def write_page(title: str, sections: Sections, path: str | os.PathLike[str]) -> None:
    page = jinja2.Environment(loader=LOADER, autoescape=True).get_template("report.html")
    with replacing(path) as file:
        file.write(page.render(title=title, sections=sections, made=datetime.now(UTC)).encode())


def _chart(rows: pl.DataFrame, label: str, measure: str, about: str = "") -> Chart:
    figures = rows[label, measure, f"{measure}_low", f"{measure}_high"].drop_nulls(measure).rows()
    title = ", ".join(filter(None, (_TITLES[measure], about)))
    return Chart(title, [Bar(name, value, low, high, name in _OURS) for name, value, low, high in figures])
