"""Run Warmfeed's tagger beside Annif and KeyBERT, one after the other, and print Markdown tables."""

import argparse
import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import results
from encoding import DEFAULT_MODEL
from processes import run_script, time_command
from product import WARMFEED
from report import _find, _number, _table
from tagging_peers import TAGGERS, TAGS_AN_ITEM
from tasks import Task

PARTS = ("warmfeed", "annif", "keybert", "speed")
SCORES = ("f1@5", "p@1", "abstract_recall@10", "accepted_precision", "accepted_recall")
COSTS = {"Training, s": "build/wall_s", "Training, peak MB": "build/peak_mb"}


def score(task: Task, given: pl.DataFrame) -> dict[str, float | None]:
    """Exact matches after folding case, width and spacing. An item with no tags scores zero."""
    tag, title = (
        pl.col(name).str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\s#_]+", "")
        for name in ("tag", "title")
    )
    if given["score"].cast(pl.Float64).fill_nan(None).has_nulls():
        raise ValueError("a tag has no score")
    ranked = (
        given.select("item_id", tag, "score", accepted="accepted" if "accepted" in given.columns else pl.lit(False))
        .sort("score", descending=True, maintain_order=True)
        .unique(["item_id", "tag"], keep="first", maintain_order=True)
        .with_columns(rank=pl.int_range(1, pl.len() + 1).over("item_id"))
    )
    answers = (
        task.read("test")
        .select("item_id", tag="tags")
        .explode("tag")
        .join(task.read("queries"), on="item_id")
        .select("item_id", tag, abstract=~title.str.contains(tag, literal=True))
        .unique(["item_id", "tag"])
        .join(ranked, on=["item_id", "tag"], how="left")
    )
    rank = pl.col("rank").fill_null(float("inf"))
    items = answers.group_by("item_id").agg(f1=2 * (rank <= 5).sum() / (5 + pl.len()), first=(rank == 1).any())
    abstract_recall = answers.select((rank <= 10).filter("abstract").mean()).item()
    right, accepted = answers["accepted"].sum(), ranked["accepted"].sum()
    sure = (right / accepted if accepted else None, right / answers.height if "accepted" in given.columns else None)
    return dict(zip(SCORES, (items["f1"].mean(), items["first"].mean(), abstract_recall, *sure), strict=True))


@dataclass(frozen=True)
class Benchmark:
    """The measurements of one task."""

    task: Task
    options: argparse.Namespace
    scratch: Path

    def measure_warmfeed(self) -> dict[str, Any]:
        workspace, build = self._train("warmfeed")
        flags = ["--quick"] * self.options.quick + (["--source", self.options.source] if self.options.source else [])
        tags = self.scratch / "warmfeed.parquet"
        command = [WARMFEED, "tag", "-w", workspace, "--items", self.task.path("queries"), "-n", TAGS_AN_ITEM]
        cost = time_command(*command, *flags, "-o", tags, cache=self.scratch / "cache")
        return {"build": build, "tag": cost, "scores": score(self.task, pl.read_parquet(tags))}

    def measure_peer(self, peer: str) -> dict[str, Any]:
        if peer not in self._taggers():
            return {"skipped": "the task has no train table"}
        result = self._tag(peer, self.task.path("queries"))
        tags = pl.read_parquet(self.scratch / f"{peer}.parquet")
        return result | {"build": self._train(peer)[1], "scores": score(self.task, tags)}

    def measure_speed(self) -> dict[str, Any]:
        queries, sample = self.task.read("queries"), self.scratch / "sample.parquet"
        # Distinct titles only: a tagger that does a repeat once would look faster than it is.
        queries = queries.unique("title", keep="first", maintain_order=True)
        queries.sample(min(self.options.titles, queries.height), seed=0).write_parquet(sample)
        for name in self._taggers():  # all training first, so that the timings are close together
            self._train(name)
        rates = {name: self._tag(name, sample)["titles_per_s"] for name in self._taggers()}
        peers = [name for name in rates if name in ("annif", "keybert")]
        ratios = {name: {peer: rate / rates[peer] for peer in peers} for name, rate in rates.items()}
        return {"titles": Task(self.scratch).count("sample"), "titles_per_s": rates, "ratios": ratios}

    def _taggers(self) -> list[str]:
        return [name for name in TAGGERS if name != "annif" or self.task.path("train").exists()]

    def _python(self, tagger: str) -> Path | str:
        return {"annif": self.options.annif_python, "keybert": self.options.peer_python}.get(tagger, sys.executable)

    def _tag(self, tagger: str, queries: Path) -> dict[str, Any]:
        arguments = (tagger, queries, self._train(tagger)[0], self.scratch / f"{tagger}.parquet")
        return run_script(self._python(tagger), "tagging_peers.py", *arguments, cache=self.scratch / "cache")

    def _train(self, tagger: str) -> tuple[Path | str, dict[str, float] | None]:
        """The tagger's model, trained unless it is kept, and what training cost if that is known."""
        if tagger == "keybert":
            return DEFAULT_MODEL, None
        kind = "annif" if tagger == "annif" else self.options.effort
        folder = (self.options.keep or self.scratch) / f"{self.task.folder.name}-{kind}"
        train, record = self.task.path("train"), folder / "training-cost.json"
        if train.exists() and not (folder.is_dir() and any(folder.iterdir())):
            # Renamed when whole, so that an interrupted run leaves nothing that passes for a model.
            draft = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(draft, ignore_errors=True)
            folder.parent.mkdir(parents=True, exist_ok=True)
            if tagger == "annif":
                script = Path(__file__).with_name("tagging_peers.py")
                command = [self._python(tagger), script, "train", train, draft, draft / "trained.json"]
            else:
                command = [WARMFEED, "build", "-w", draft, "--items", train, "--only", "tags", "--effort", kind]
            cost = time_command(*command, cache=self.scratch / "cache")
            (draft / record.name).write_text(json.dumps(cost))
            draft.replace(folder)
        folder.mkdir(parents=True, exist_ok=True)  # with nothing to train on, an empty workspace
        return folder, json.loads(record.read_text()) if record.exists() else None


def report(measured: dict[str, Any]) -> str:
    blocks = [f"Measured on {measured['machine']}."]
    for task, parts in sorted(measured["tasks"].items()):
        rows = [
            [name, *(_number(part["scores"].get(key), ".4f") for key in SCORES)]
            + [_number(_find(part, path)) for path in COSTS.values()]
            for name, part in parts.items()
            if _find(part, "scores/f1@5") is not None
        ]
        blocks += [f"## {task}", _table(["Tagger", *SCORES, *COSTS], rows)]
        for name, part in parts.items():
            if "ratios" in part:
                rows = [
                    [tagger, *map(_number, (part["titles_per_s"][tagger], ratios.get("annif"), ratios["keybert"]))]
                    for tagger, ratios in part["ratios"].items()
                ]
                blocks.append(_table([f"{name}, {part['titles']:,} titles", "Titles/s", "x Annif", "x KeyBERT"], rows))
            blocks += [f"{name} {end}: {part[end]}." for end in ("skipped", "failed") if end in part]
    return "\n\n".join(filter(None, blocks))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, default = parser.add_argument, "default: %(default)s"
    add("data_dir", type=Path, help="holds a folder for each task")
    add("--task", nargs="+", action="extend", required=True, metavar="NAME")
    add("--only", nargs="+", action="extend", choices=PARTS, help="default: all")
    add("--effort", choices=("quick", "standard", "thorough"), default="standard", help=default)
    add("--source", metavar="NAME", help="score one of Warmfeed's sources alone")
    add("--quick", action="store_true", help="score Warmfeed without its text encoder")
    add("--titles", type=int, default=2000, metavar="N", help=f"at most, in speed; {default}")
    add("--keep", type=Path, metavar="DIR", help="keeps trained models, as TASK-EFFORT and TASK-annif, for later runs")
    add("--annif-python", type=Path, default=Path(".venv-annif/bin/python"), help=default)
    add("--peer-python", type=Path, default=Path(".venv-peers/bin/python"), help=f"has KeyBERT; {default}")
    add("-o", "--output", type=Path, default=Path("results.json"), help="merged into if it exists")
    options = parser.parse_args()

    parts = options.only = set(options.only or PARTS)
    tasks = options.tasks = {name: Task((options.data_dir / name).resolve()) for name in options.task}
    needed = {task.path(table): "check --task" for task in tasks.values() for table in ("queries", "test")}
    if parts & {"warmfeed", "speed"}:
        needed[WARMFEED] = "run `make install`, then this with .venv/bin/python"
    if parts & {"annif", "speed"} and any(task.path("train").exists() for task in tasks.values()):
        needed[options.annif_python] = "give --annif-python, or see benchmarks/README.md"
    if parts & {"keybert", "speed"}:
        needed[options.peer_python] = "give --peer-python, or see benchmarks/README.md"
    for path, remedy in needed.items():
        if not path.is_file():
            parser.error(f"{path} is missing: {remedy}")
    if options.titles < 1:
        parser.error("--titles must be 1 or more")
    if (machine := results.load(options.output)["machine"]) != results.describe_machine():
        parser.error(f"{options.output} was measured on {machine}, so its times do not compare; give another -o")
    return options


def plan(benchmark: Benchmark) -> dict[str, Callable[[], dict[str, Any]]]:
    """Each measurement by its name in the results, which holds its settings so that variants stand side by side."""
    options = benchmark.options
    variant = filter(None, ("warmfeed", f"{options.effort} build", options.quick and "no encoder", options.source))
    steps = {
        "warmfeed": (", ".join(variant), benchmark.measure_warmfeed),
        **{peer: (peer, partial(benchmark.measure_peer, peer)) for peer in ("annif", "keybert")},
        "speed": (f"speed, {options.effort} build", benchmark.measure_speed),
    }
    return dict(step for part, step in steps.items() if part in options.only)


def main() -> int:
    options = parse_arguments()
    failed = False
    for task_name, task in options.tasks.items():
        with TemporaryDirectory() as scratch:
            Path(scratch, "cache").mkdir()
            for name, work in plan(Benchmark(task, options, Path(scratch))).items():
                failed |= not results.measure(options.output, task_name, name, work)
    print(report(results.load(options.output)))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
