"""Run Warmfeed beside its peers on a folder of tasks, one after the other, and print Markdown tables."""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import results
from processes import run_script
from product import WARMFEED, measure_encoding, measure_feed, measure_help, measure_import
from report import PEERS, SASREC_EPOCHS, report
from serving import SERVICE_PARTS, Options, measure_service
from tasks import TABLES, Task, find_tasks

PARTS = ("warmfeed", "peers", "import", "swing", "encoding", "help")  # the service's parts run only if named
NO_PEERS = """the peers' Python is not at {}. Give --peer-python, or make their environment:
    python3.11 -m venv .venv-peers && .venv-peers/bin/pip install -r benchmarks/requirements.txt"""

Step = tuple[str | None, str, Callable[[], dict[str, Any]]]  # the task, the measurement's name, and the work


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = partial(parser.add_argument, nargs="+", action="extend")
    parser.add_argument("tasks_dir", type=Path, help="holds a folder for each task")
    add("--task", metavar="NAME", help="default: all")
    add("--peer", choices=PEERS, help="default: all")
    add("--only", choices=[*PARTS, *SERVICE_PARTS, "report"], help=f"default: {' '.join(PARTS)}; `report` only prints")
    parser.add_argument("--peer-python", type=Path, default=Path(".venv-peers/bin/python"), help="default: %(default)s")
    parser.add_argument("--sasrec-epochs", type=int, default=SASREC_EPOCHS, metavar="N", help="fewer for a trial run")
    parser.add_argument("-o", "--output", type=Path, default=Path("results.json"), help="merged into if it exists")
    service = parser.add_argument_group("for serving, crashes and soak").add_argument
    service("--workspace", type=Path, metavar="DIR", help="one task's build: made if missing, and measured on copies")
    for name, meaning in {
        "workers": "of the server, in serving",
        "seconds": "at each rate, in serving",
        "rounds": "of kill -9, in crashes",
        "requests": "in soak",
        "swaps": "of snapshots, in soak",
    }.items():
        service(f"--{name}", type=int, default=getattr(Options, name), metavar="N", help=f"{meaning}: %(default)s")
    options = parser.parse_args()

    parts = options.only = set(options.only or PARTS) - {"report"}
    found = find_tasks(options.tasks_dir)
    if not found:
        parser.error(f"no folder in {options.tasks_dir} holds the Parquet files {', '.join(TABLES)}")
    if unknown := set(options.task or ()) - set(found):
        parser.error(f"no task named {', '.join(sorted(unknown))}; there are {', '.join(found)}")
    if parts & {"peers", "swing", "encoding"} and not options.peer_python.is_file():
        parser.error(NO_PEERS.format(options.peer_python))
    if parts & {"warmfeed", "import", "help", *SERVICE_PARTS} and not WARMFEED.is_file():
        parser.error(f"{WARMFEED} is missing: run `make install`, then this with .venv/bin/python")
    if parts and (machine := results.load(options.output)["machine"]) != results.describe_machine():
        parser.error(f"{options.output} was measured on {machine}, so its times do not compare; give another -o")
    options.tasks = {name: found[name] for name in options.task or found}
    if options.workspace and len(options.tasks) > 1:
        parser.error("--workspace holds the build of one task: name it with --task")
    options.service = Options(**{name: getattr(options, name) for name in vars(Options())})
    return options


def measure_swing(task: Task, peer_python: Path) -> dict[str, Any]:
    pythons = {"swing": Path(sys.executable), "bm25": peer_python}
    return {model: run_script(python, "neighbours.py", task.folder, model) for model, python in pythons.items()}


def plan(options: argparse.Namespace) -> Iterator[Step]:
    if "help" in options.only:
        yield None, "help", measure_help
    for name, task in options.tasks.items():
        parts = {
            "warmfeed": partial(measure_feed, task),
            "import": partial(measure_import, task),
            "swing": partial(measure_swing, task, options.peer_python),
            "encoding": partial(measure_encoding, task, options.peer_python),
            **{part: partial(measure_service, part, task, options.service) for part in SERVICE_PARTS},
        }
        yield from ((name, part, work) for part, work in parts.items() if part in options.only)
        if "peers" in options.only:
            for peer in options.peer or PEERS:
                arguments = (task.folder, peer, options.sasrec_epochs)
                yield name, peer, partial(run_script, options.peer_python, "peer.py", *arguments)


def main() -> int:
    options = parse_arguments()
    failed = False
    for task, name, work in plan(options):
        failed |= not results.measure(options.output, task, name, work)
    print(report(results.load(options.output)))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
