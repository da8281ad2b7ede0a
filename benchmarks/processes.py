"""Run the measured work in child processes. As a script it is the stopwatch: `processes.py COMMAND... RESULT.json`."""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "CUDA_VISIBLE_DEVICES": "",  # every side gets the same cores and nothing else
}


def run_script(python: Path | str, script: str, *arguments: object, cache: Path | None = None) -> dict[str, Any]:
    """Run a script of this folder, and return the JSON that it writes to the path given as its last argument."""
    environment = os.environ | ENVIRONMENT | ({"WARMFEED_CACHE": str(cache)} if cache else {})
    with TemporaryDirectory() as scratch:
        output = Path(scratch, "result.json")
        command = [python, Path(__file__).with_name(script), *map(str, arguments), output]
        subprocess.run(command, env=environment, stdout=sys.stderr, check=True)
        return json.loads(output.read_text())


def time_command(*command: object, cache: Path | None = None) -> dict[str, float]:
    """Wall time, CPU time and the peak memory of the largest process.

    A child inherits its parent's memory peak on Linux, so a small process stands between us and the command.
    """
    return run_script(sys.executable, "processes.py", *command, cache=cache)


if __name__ == "__main__":
    *command, output = sys.argv[1:]
    start = time.perf_counter()
    if status := subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
        sys.exit(status)
    wall_s = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    Path(output).write_text(
        json.dumps({"wall_s": wall_s, "cpu_s": usage.ru_utime + usage.ru_stime, "peak_mb": peak_mb})
    )
