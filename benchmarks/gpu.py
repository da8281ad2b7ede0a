"""Time the encoders and a standard build. Run it twice, once with CUDA_VISIBLE_DEVICES="", to compare."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scoring import score
from tasks import LIST_LENGTH, Task

from warmfeed import Workspace
from warmfeed.data.settings import Settings
from warmfeed.encoders.image import FILES_FOR_A_GPU, ImageEncoder
from warmfeed.encoders.text import TextEncoder
from warmfeed.nn.devices import gpu
from warmfeed.numerics.threads import cores, in_parallel


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def encoders(task: Task, settings: Settings) -> dict[str, float]:
    """After loading. Pictures come four at a time, as a video's frames do."""
    titles = task.read("items")["title"].drop_nulls().unique(maintain_order=True).to_list()
    text, image = TextEncoder(settings.text_model), ImageEncoder(settings.image_model)
    videos = list(map(list, np.random.default_rng(0).integers(0, 256, (50, 4, 256, 256, 3), np.uint8)))
    loading = seconds(lambda: (text.expect(len(titles)), text.encode(titles[:200])))
    image.expect(FILES_FOR_A_GPU)
    image.encode(videos[0])
    reading = seconds(lambda: list(in_parallel(image.encode, videos, cores(settings.threads))))
    rate = len(titles) / seconds(lambda: text.encode(titles))
    return {"loading_s": loading, "titles_a_second": rate, "pictures_a_second": 4 * len(videos) / reading}


def build(task: Task, settings: Settings) -> dict[str, float]:
    with TemporaryDirectory() as folder, Workspace(folder, settings=settings) as workspace:
        workspace.import_(task.path("items"), task.path("train"))
        took = seconds(lambda: workspace.build(only="feed"))
        lists = workspace.recommend(requests=task.read("requests"), n=LIST_LENGTH, plain=True)
    return {"build_s": took, "recall@20": score(task, lists)["all"]["recall@20"]}


if __name__ == "__main__":
    parts = {"encoders": encoders, "build": build}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("task", type=Path)
    parser.add_argument("--settings", type=Path, default=Path(), help="a folder with a warmfeed.toml")
    options = parser.parse_args()
    found = parts[options.part](Task(options.task), Settings.load(options.settings))
    print(json.dumps({"device": gpu() or "cpu", **found}))
