"""A benchmark task: a folder of Parquet files, read the same way in Warmfeed's environment and the peers'."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

TABLES = ("items", "train", "requests", "test")
NOT_LIKING = ("impression", "skip", "dislike", "report")
REQUEST = ("user_id", "domain")
LIST_LENGTH = 20


@dataclass(frozen=True)
class Task:
    folder: Path

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    def read(self, table: str) -> pl.DataFrame:
        return pl.read_parquet(self.path(table))

    def count(self, table: str) -> int:
        return pl.scan_parquet(self.path(table)).select(pl.len()).collect().item()

    @cached_property
    def liked(self) -> pl.DataFrame:
        """The distinct `user_id`, `item_id` pairs with a positive event in train, oldest first."""
        events = self.read("train").filter(~pl.col("event").is_in(NOT_LIKING))
        if "timestamp" in events.columns:
            events = events.sort("timestamp", maintain_order=True)
        return events.select("user_id", "item_id").unique(keep="first", maintain_order=True)


def find_tasks(root: Path) -> dict[str, Task]:
    """The folders under `root` that hold every required table, by name."""
    tasks = (Task(folder.resolve()) for folder in sorted(root.glob("*")))
    return {task.folder.name: task for task in tasks if all(task.path(table).is_file() for table in TABLES)}
