"""Measure what covers and frames add to tags and what they cost, and print Markdown tables."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import results
from processes import run_script, time_command
from product import WARMFEED
from report import tables
from tagging import score
from tasks import Task

from warmfeed import Workspace
from warmfeed.media.workers import Workers
from warmfeed.numerics.rows import Rows

PARTS = ("ladder", "encoding", "frames", "memory", "copies")
RUNGS = {
    "text": 'text_model = ""\nimage_model = ""',
    "sentence": 'image_model = ""',
    "cover": '[media]\nframes = 1\n[tags]\nfusion = "none"',
    "early": '[tags]\nfusion = "early"',
    "deep": '[tags]\nfusion = "deep"',
    "both": "",
    "shuffled": "",
}
RE_UPLOADS = {
    "recoded": "-vf scale=trunc(iw*.4)*2:-2 -crf 30",
    "other key frames": "-vf fps=5 -g 10 -sc_threshold 0 -crf 28",
    "trimmed": "-ss 2 -crf 28",
    "bars and a mark": "-vf pad=iw:ih+120:0:60,drawbox=x=10:y=70:w=50:h=20:c=white:t=fill",
    "cropped": "-vf crop=trunc(iw*.45)*2:trunc(ih*.45)*2,eq=brightness=.06",
    "mirrored": "-vf hflip",
}
FFMPEG = ("ffmpeg", "-v", "error", "-y")


@dataclass(frozen=True)
class Benchmark:
    task: Task
    options: argparse.Namespace
    scratch: Path

    @property
    def kind(self) -> str:
        return "video" if "video" in self.task.read("train").columns else "cover"

    def items(self, table: str) -> pl.DataFrame:
        return self.task.read(table).with_columns((f"{self.task.folder}/" + pl.col(self.kind)).alias(self.kind))

    def workspace(self, name: str, settings: str = "", cached: bool = True) -> Path:
        """All share one cache of pictures' vectors."""
        (folder := self.scratch / name / "cache").mkdir(parents=True)
        if cached:
            (folder / "pictures.sqlite").symlink_to((self.options.cache or self.scratch).resolve() / "pictures.sqlite")
        (folder.parent / "warmfeed.toml").write_text(settings)
        return folder.parent

    def rung(self, name: str) -> dict[str, Any]:
        folder = self.workspace(name, RUNGS[name])
        for table in ("train", "queries"):
            media = pl.col(self.kind).shuffle(0) if name == "shuffled" else pl.col(self.kind)
            self.items(table).with_columns(media).write_parquet(folder / f"{table}.parquet")
        figures = {}
        time_command(WARMFEED, "build", "-w", folder, "--items", folder / "train.parquet", "--only", "tags")
        for tagger, flags in (("generator", ["--source", "generator"]), ("merged", [])):
            command = WARMFEED, "tag", "-w", folder, "--items", folder / "queries.parquet", "-n", 10
            time_command(*command, *flags, "-o", folder / "tags.parquet")
            scores = score(self.task, pl.read_parquet(folder / "tags.parquet"))
            figures |= {f"{tagger} {measure}": scores[measure] for measure in ("f1@5", "p@1")}
        return figures | {measure: scores[measure] for measure in ("accepted_precision", "accepted_recall")}

    def encoding(self) -> dict[str, Any]:
        """The F1@5 is that of ridge regression on either's vectors, with a fifth of the covers held out in turn."""
        items, listed = self.items("train").head(self.options.pictures), self.scratch / "list.json"
        listed.write_text(json.dumps(items["cover"].to_list()))
        names = items["tags"].explode().unique().drop_nulls()
        labels = items.select(pl.col("tags").list.contains(name).alias(name) for name in names).to_numpy()
        figures, vectors = {}, []
        for side, python in (("warmfeed", sys.executable), ("transformers", self.options.peer_python)):
            rate = run_script(python, "pictures_peer.py", side, listed, self.scratch / "vectors.npy")["pictures_per_s"]
            vectors.append(np.load(self.scratch / "vectors.npy"))
            figures |= {f"{side} pictures/s": rate, f"{side} f1@5": _probed(vectors[-1], labels)}
        cosines = np.einsum("ij,ij->i", *vectors)
        ratio = figures["warmfeed pictures/s"] / figures["transformers pictures/s"]
        return figures | {"ratio": ratio, "mean cosine": float(cosines.mean()), "least cosine": float(cosines.min())}

    def long_clip(self, seconds: int, key_frames: int) -> Path:
        """The task's videos end to end, as 720p at 30 frames and 2.5 Mbit a second."""
        listed, clip = self.scratch / "clips.txt", self.scratch / f"{seconds}-{key_frames}.mp4"
        listed.write_text("".join(f"file '{path}'\n" for path in self.items("train")["video"].head(seconds // 5)))
        filters = "scale=1280:720,setsar=1,framerate=30,noise=alls=6:allf=t"
        coding = f"-t {seconds} -vf {filters} -c:v libx264 -preset veryfast -b:v 2500k -g {key_frames} -an"
        subprocess.run([*FFMPEG, "-f", "concat", "-safe", "0", "-i", listed, *coding.split(), clip], check=True)
        return clip

    def frames(self, key_frames: int) -> dict[str, Any]:
        """The medians of seven runs in turn. FFmpeg may use all cores, and Warmfeed's worker is already running."""
        clip, workers, ours, theirs = self.long_clip(30, key_frames), Workers(), [], []
        read = partial(workers.ask, "read", 60, path=str(clip), frames=4, ocr=False, speech=None)
        count = len(read()["pictures"])
        command = [
            *FFMPEG,
            "-i",
            clip,
            "-vf",
            f"fps={count}/30,scale=640:-2",
            "-pix_fmt",
            "rgb24",
            "-f",
            "rawvideo",
            "-",
        ]
        for _ in range(7):
            ours.append(_timed(read))
            theirs.append(_timed(partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)))
        workers.close()
        seconds = {"warmfeed s": median(ours), "ffmpeg s": median(theirs)}
        return {"frames": count, **seconds, "ratio": median(theirs) / median(ours)}

    def memory(self, count: int, repeats: int = 0) -> dict[str, Any]:
        """Of `warmfeed media` on so many videos, or on one 30 s clip that is repeated so many times."""
        items = self.items("train").select("item_id", "video").head(count)
        if repeats:
            clip = self.scratch / "long.mp4"
            looping = "-stream_loop", str(repeats - 1), "-i", self.long_clip(30, 60), "-c", "copy"
            subprocess.run([*FFMPEG, *looping, clip], check=True)
            items = items.with_columns(video=pl.lit(str(clip)))
        with Workspace(folder := self.workspace(f"memory-{count}-{repeats}", cached=False)) as workspace:
            workspace.import_(items)
        cost = time_command(WARMFEED, "media", "-w", folder)
        return {"seconds": cost["wall_s"], "cores busy": cost["cpu_s"] / cost["wall_s"], "peak MB": cost["peak_mb"]}

    def copies(self) -> dict[str, Any]:
        """The share of each kind of re-upload that is known, and how many of the task's videos pass for another."""
        items, kinds = self.items("train").select("item_id", "title", "video"), list(RE_UPLOADS) * 20
        again = pl.DataFrame({"video": [str(self.scratch / f"again-{at}.mp4") for at in range(len(kinds))]})
        for kind, original, copy in zip(kinds, items["video"].reverse(), again["video"], strict=False):
            subprocess.run([*FFMPEG, "-i", original, *RE_UPLOADS[kind].split(), copy], check=True)
        with Workspace(self.workspace("copies", 'text_model = ""')) as workspace:
            workspace.build(pl.concat([items, again.with_columns(item_id="video")], how="diagonal"), effort="quick")
            copies = workspace.live.refreshed().model.pipeline.copies
        steps = np.arange(len(kinds))
        known = ~copies.originals(Rows.singles(items.height + steps), Rows.singles(items.height - 1 - steps))
        own = copies.originals(Rows.of(np.array([items.height]), np.arange(items.height)), Rows.empty(1))
        shares = {kind: float(known[np.array(kinds) == kind].mean()) for kind in RE_UPLOADS}
        return shares | {"videos": items.height, "taken for another": int((~own).sum())}

    def plan(self) -> Iterator[tuple[str, str, Callable[[], dict[str, Any]]]]:
        """Each measurement with its part and its name."""
        for name in self.options.rung or RUNGS:
            if self.kind == "video" or name not in ("early", "deep", "both"):
                yield "ladder", name, partial(self.rung, name)
        if self.kind == "cover":
            yield "encoding", f"{self.options.pictures} covers", self.encoding
            return
        for spacing in (250, 60):
            yield "frames", f"a key frame in {spacing}", partial(self.frames, spacing)
        for name, sizes in (("20 videos", (20,)), ("200 videos", (200,)), ("30 s", (1, 1)), ("an hour", (1, 120))):
            yield "memory", name, partial(self.memory, *sizes)
        yield "copies", "known", self.copies


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _probed(vectors: np.ndarray, labels: np.ndarray) -> float:
    vectors, scores = vectors - vectors.mean(axis=0), np.zeros(labels.shape)
    for held in np.arange(len(labels)) % 5 == np.arange(5)[:, None]:
        inputs, mean = vectors[~held], labels[~held].mean(axis=0)
        weights = np.linalg.solve(inputs.T @ inputs + np.eye(inputs.shape[1]), inputs.T @ (labels[~held] - mean))
        scores[held] = vectors[held] @ weights + mean
    hits = np.take_along_axis(labels, np.argsort(-scores)[:, :5], 1).sum(axis=1)
    return float((2 * hits / (5 + labels.sum(axis=1))).mean())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add, default = parser.add_argument, "default: %(default)s"
    add("data_dir", type=Path, help="holds a folder for each task")
    add("--task", nargs="+", action="extend", required=True, metavar="NAME")
    add("--only", nargs="+", action="extend", choices=PARTS, help="default: all")
    add("--rung", nargs="+", action="extend", choices=RUNGS, help="default: all")
    add("--pictures", type=int, default=1000, metavar="N", help=f"at most, in encoding; {default}")
    add("--cache", type=Path, metavar="DIR", help="keeps pictures' vectors for later runs")
    add("--peer-python", type=Path, default=Path(".venv-peers/bin/python"), help=f"has transformers; {default}")
    add("-o", "--output", type=Path, default=Path("results.json"), help="merged into if it exists")
    options, sound = parser.parse_args(), True
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
    for task in options.task:
        with TemporaryDirectory() as scratch:
            for part, name, work in Benchmark(Task((options.data_dir / task).resolve()), options, Path(scratch)).plan():
                if part in (options.only or PARTS):
                    sound &= results.measure(options.output, task, f"{part}: {name}", work)
    print(tables(results.load(options.output), PARTS))
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
