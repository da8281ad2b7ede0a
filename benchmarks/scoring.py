"""Score lists against a task's test table. Shares no code with Warmfeed's metrics, so a fault there cannot hide."""

import polars as pl
from tasks import REQUEST, Task

FEWEST_ANSWERS = 100  # a smaller slice is mostly noise
SLICES = {
    "all": pl.lit(True),
    "sparse_users": pl.col("user_events").is_between(1, 3),
    "cold_items": pl.col("item_events").is_null(),
    "warm_items": pl.col("item_events").is_not_null(),
}


def score(task: Task, lists: pl.DataFrame) -> dict[str, dict[str, float]]:
    """Recall@20, HR@10 and NDCG@10 of each slice, averaged over requests. A request with no list scores zero."""
    ranks = lists.select(*REQUEST, "item_id", pl.col("rank").cast(pl.Int64))
    for column in ("item_id", "rank"):
        if ranks.n_unique([*REQUEST, column]) < ranks.height:
            raise ValueError(f"a list repeats its {column}")
    if not ranks.select(pl.col("rank").is_between(1, pl.len().over(REQUEST)).all(ignore_nulls=False)).item():
        raise ValueError("a list's ranks do not count up from 1")
    answers = (
        task.read("test")
        .join(task.liked.group_by("user_id").len("user_events"), on="user_id", how="left")
        .join(task.liked.group_by("item_id").len("item_events"), on="item_id", how="left")
        .join(ranks, on=[*REQUEST, "item_id"], how="left")
    )
    slices = {name: answers.filter(belongs) for name, belongs in SLICES.items()}
    return {name: _measure(rows) for name, rows in slices.items() if name == "all" or rows.height >= FEWEST_ANSWERS}


def _gain(rank: pl.Expr) -> pl.Expr:
    return pl.when(rank <= 10).then(1 / (rank + 1).log(2)).otherwise(0.0)


def _measure(answers: pl.DataFrame) -> dict[str, float]:
    rank = pl.col("rank").fill_null(float("inf"))
    measures = {
        "recall@20": (rank <= 20).mean(),
        "hr@10": rank.min() <= 10,
        "ndcg@10": _gain(rank).sum() / _gain(pl.col("best_rank")).sum(),
    }
    requests = (
        answers.with_columns(best_rank=pl.col("item_id").rank("ordinal").over(REQUEST))
        .group_by(REQUEST)
        .agg(**measures)
    )
    return requests.select(pl.col(*measures).mean(), requests=pl.len()).row(0, named=True)


def click_scores(scored: pl.DataFrame) -> dict[str, float]:
    """The AUC of `score` for `clicked`, over all rows and within users, who count by their rows."""
    clicks = pl.col("clicked").sum().cast(pl.Float64)
    area = (pl.col("score").rank().filter("clicked").mean() - (clicks + 1) / 2) / (pl.len() - clicks)
    users = scored.group_by("user_id").agg(area=area, rows=pl.len()).filter(pl.col("area").is_finite())
    return {"auc": scored.select(area).item(), "gauc": users["area"].dot(users["rows"]) / users["rows"].sum()}


def test_sentences(sentences: pl.DataFrame) -> pl.DataFrame:
    test = sentences.filter(split="test")
    return test.filter(~pl.col("also_in_train")) if "also_in_train" in test.columns else test


def span_scores(rows: list[tuple[str, set, set]]) -> dict[str, float]:
    """Each language's F1 over exact spans with their types, and the mean. A row has the found ones and the true."""
    counts = [(language, 2 * len(found & true), len(found) + len(true)) for language, found, true in rows]
    sums = pl.DataFrame(counts, ["language", "right", "all"], orient="row").group_by("language").sum().sort("language")
    scores = sums["right"] / sums["all"]
    return {"f1": scores.mean(), **dict(zip(sums["language"], scores, strict=True))}
