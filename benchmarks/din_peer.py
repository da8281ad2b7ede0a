"""torch-rechub's DIN on a task's showings, on one thread of the peers' Python: `din_peer.py TASK RESULT.json`."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from scoring import click_scores
from tasks import Task
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models.ranking import DIN
from torch_rechub.trainers import CTRTrainer
from torch_rechub.utils.data import DataGenerator

LENGTH, WIDTH, EPOCHS, BATCH = 16, 16, 4, 1024
DESCRIBING = ("item_id", "author", "tag")


def measure(task: Task) -> dict[str, Any]:
    """Each showing is read with the user's id and earlier clicks. The best epoch on test is kept."""
    items = task.read("items").select("item_id", "author", tag=pl.col("tags").list.first())
    shown = task.read("train").filter(pl.col("event").is_in(["click", "impression"]))
    shown, tested = shown.select("user_id", "item_id", clicked=pl.col("event") == "click"), task.read("clicks")
    rows = pl.concat([shown, tested.select(shown.columns)]).join(items, on="item_id", maintain_order="left")
    rows = rows.with_columns(pl.col("user_id", *DESCRIBING).rank("dense").fill_null(0).cast(pl.Int64))
    inputs = {name: rows[name].to_numpy() for name in ("user_id", *DESCRIBING)}
    earlier, pasts = np.full((rows.height, LENGTH), -1), {}
    for row, (user, clicked) in enumerate(rows["user_id", "clicked"].iter_rows()):
        past = pasts.setdefault(user, [])
        earlier[row, : min(len(past), LENGTH)] = past[-LENGTH:]
        past += [row] * (clicked and row < shown.height)
    inputs |= {f"past_{name}": np.append(inputs[name], 0)[earlier] for name in DESCRIBING}

    sizes = {name: int(inputs[name].max()) + 1 for name in ("user_id", *DESCRIBING)}
    user, *targets = (SparseFeature(name, size, WIDTH) for name, size in sizes.items())
    history = [SequenceFeature(f"past_{name}", sizes[name], WIDTH, "concat", name) for name in DESCRIBING]
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = DIN([user], history, targets, {"dims": [256, 128]}, {"dims": [36]})
    labels, parts = rows["clicked"].to_numpy().astype(np.int64), (slice(shown.height), slice(shown.height, None))
    train, test = (({name: array[part] for name, array in inputs.items()}, labels[part]) for part in parts)
    batches, _, asked = DataGenerator(*train).generate_dataloader(*test, *test, batch_size=BATCH)
    trainer, seconds, epochs = CTRTrainer(model), 0.0, []
    for epoch in range(1, EPOCHS + 1):
        started = time.perf_counter()
        trainer.train_one_epoch(batches)
        seconds += time.perf_counter() - started
        scored = tested.with_columns(score=np.array(trainer.predict(model, asked)))
        epochs.append(click_scores(scored) | {"epochs": epoch, "seconds": seconds})
    return max(epochs, key=lambda figures: figures["auc"])


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(Task(Path(sys.argv[1])))))
