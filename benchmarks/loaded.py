"""A task as Warmfeed's models learn from it, for benchmarks that train one of them alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from tasks import Task

from warmfeed import Workspace
from warmfeed.build.material import read_store
from warmfeed.numerics.rows import Rows
from warmfeed.ranking.holdout import Evidence
from warmfeed.recall.log import Histories
from warmfeed.tagging.model import TagModel

CHUNK = 256


@dataclass(frozen=True)
class Loaded:
    task: Task
    evidence: Evidence
    users: pl.DataFrame  # `user_id`, and its number as `user`

    @classmethod
    def of(cls, task: Task, folder: Path) -> "Loaded":
        graph = task.path("graph")
        with Workspace(folder) as workspace:
            workspace.import_(task.path("items"), task.path("train"), graph if graph.exists() else None)
            builder = workspace.builder()
            material = read_store(workspace.store, workspace.settings, builder.tagging(TagModel()), builder.encoder)
            users = workspace.store.events()["user_id"].reverse().unique(maintain_order=True)
        return cls(task, material.evidence, users.to_frame().with_row_index("user"))

    def asked(self, pairs: pl.DataFrame) -> Iterator[tuple[Histories, Rows]]:
        """The users of `pairs`, each with their history and their items, whose values are the rows of `pairs`."""
        catalog, log, unknown = self.evidence.catalog, self.evidence.log, self.evidence.users
        order, bounds = log.by_user(unknown + 1)
        pairs = pairs.with_row_index("row").with_columns(item=catalog.find(pairs["item_id"]))
        asked = pairs.group_by("user_id", maintain_order=True).agg("item", "row")
        for some in asked.join(self.users, on="user_id", how="left", maintain_order="left").iter_slices(CHUNK):
            users = some["user"].fill_null(unknown).to_numpy().astype(np.int64)
            items = Rows.of(
                some["item"].list.len().to_numpy(), *some["item", "row"].explode("item", "row").to_numpy().T
            )
            yield log.between(order, bounds[users], bounds[users + 1], catalog.size), items
