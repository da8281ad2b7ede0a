"""The results file. Each measurement is merged in as it ends, so slow ones can be run apart or again."""

import json
import os
import platform
import subprocess
import sys
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), None)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{processor or platform.machine()}, {cores} cores, {platform.system()}"


def load(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {"machine": describe_machine(), "tasks": {}}


def save(path: Path, task: str | None, name: str, result: dict[str, Any]) -> None:
    """Replace one measurement, of a task or of none, and keep the rest."""
    path.parent.mkdir(parents=True, exist_ok=True)
    results = load(path)
    (results["tasks"].setdefault(task, {}) if task else results)[name] = result
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    draft.write_text(json.dumps(results, indent=1) + "\n")
    draft.replace(path)


def measure(path: Path, task: str | None, name: str, work: Callable[[], dict[str, Any]]) -> bool:
    """Run and save one measurement, and say whether it succeeded. A failure must not cost the hours after it."""
    print(f"{task}: {name}" if task else name, file=sys.stderr)
    try:
        result = work()
    except subprocess.CalledProcessError as error:
        result = {"failed": f"exit status {error.returncode}"}
    except Exception as error:
        traceback.print_exc()
        result = {"failed": str(error).strip().rpartition("\n")[2]}
    save(path, task, name, result | {"at": datetime.now(UTC).isoformat(timespec="seconds")})
    return "failed" not in result
