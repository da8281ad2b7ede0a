"""Run Warmfeed beside its peers on a folder of tasks, one after the other, and print Markdown tables."""

import argparse
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import results
from processes import run_script
from product import WARMFEED, measure_encoding, measure_feed, measure_help, measure_import
from report import PEERS, SASREC_EPOCHS, report
from tasks import TABLES, Task, find_tasks

PARTS = ("warmfeed", "peers", "import", "swing", "encoding", "help")
NO_PEERS = """the peers' Python is not at {}. Give --peer-python, or make their environment:
    python3.11 -m venv .venv-peers && .venv-peers/bin/pip install -r benchmarks/requirements.txt"""

Step = tuple[str | None, str, Callable[[], dict[str, Any]]]  # the task, the measurement's name, and the work


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = partial(parser.add_argument, nargs="+", action="extend")
    parser.add_argument("tasks_dir", type=Path, help="holds a folder for each task")
    add("--task", metavar="NAME", help="default: all")
    add("--peer", choices=PEERS, help="default: all")
    add("--only", choices=[*PARTS, "report"], help="default: all; `report` measures nothing and prints the tables")
    parser.add_argument("--peer-python", type=Path, default=Path(".venv-peers/bin/python"), help="default: %(default)s")
    parser.add_argument("--sasrec-epochs", type=int, default=SASREC_EPOCHS, metavar="N", help="fewer for a trial run")
    parser.add_argument("-o", "--output", type=Path, default=Path("results.json"), help="merged into if it exists")
    options = parser.parse_args()

    parts = options.only = set(options.only or PARTS) - {"report"}
    found = find_tasks(options.tasks_dir)
    if not found:
        parser.error(f"no folder in {options.tasks_dir} holds the Parquet files {', '.join(TABLES)}")
    if unknown := set(options.task or ()) - set(found):
        parser.error(f"no task named {', '.join(sorted(unknown))}; there are {', '.join(found)}")
    if parts & {"peers", "swing", "encoding"} and not options.peer_python.is_file():
        parser.error(NO_PEERS.format(options.peer_python))
    if parts & {"warmfeed", "import", "help"} and not WARMFEED.is_file():
        parser.error(f"{WARMFEED} is missing: run `make install`, then this with .venv/bin/python")
    if parts and (machine := results.load(options.output)["machine"]) != results.describe_machine():
        parser.error(f"{options.output} was measured on {machine}, so its times do not compare; give another -o")
    options.tasks = {name: found[name] for name in options.task or found}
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
        print(f"{task}: {name}" if task else name, file=sys.stderr)
        # One failure should not cost the hours of measurements after it.
        try:
            result = work()
        except subprocess.CalledProcessError as error:
            result = {"failed": f"exit status {error.returncode}"}
        except Exception as error:
            traceback.print_exc()
            result = {"failed": str(error).strip().rpartition("\n")[2]}
        failed |= "failed" in result
        results.save(options.output, task, name, result | {"at": datetime.now(UTC).isoformat(timespec="seconds")})
    print(report(results.load(options.output)))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
