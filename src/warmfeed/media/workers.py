"""The worker processes, which start when they are needed and are replaced when they fail."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

import numpy as np

from warmfeed.data.errors import ModelError

IDLE_SECONDS = 60.0  # after which the processes end, and give their memory back
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_COMMAND = (sys.executable, "-P", "-m", "warmfeed.media.worker")


class Workers:
    """Each call has a process to itself, so there are as many as there are calling threads."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._busy: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._resting: threading.Timer | None = None

    def ask(self, task: str, seconds: float, **arguments: Any) -> dict[str, Any]:
        """The answer of a function in `worker`, with `pictures` as uint8 arrays [height, width, 3], or a `fault`."""
        process, late = self._take(), threading.Event()
        watch = threading.Timer(seconds, _stop, (process, late))
        watch.daemon = True
        watch.start()
        answer = None
        try:
            answer = _exchange(process, [task, arguments, seconds])
        except (OSError, ValueError):
            slow, crashed = f"it took longer than the limit of {seconds:g} s", "the process that was reading it crashed"
            return {"fault": slow if late.is_set() else crashed, "passing": True}
        finally:
            watch.cancel()
            self._give_back(process, sound=answer is not None)
        if "model_error" in answer:
            raise ModelError(answer["model_error"])
        return answer

    def close(self, busy: bool = True) -> None:
        """Later calls start new processes."""
        with self._lock:
            idle, self._idle = self._idle, []
            for process in self._busy if busy else ():
                process.kill()
        for process in idle:
            _end(process)

    def _take(self) -> subprocess.Popen[bytes]:
        with self._lock:
            while self._idle and self._idle[-1].poll() is not None:
                _end(self._idle.pop())
            process = self._idle.pop() if self._idle else _start()
            self._busy.add(process)
            return process

    def _give_back(self, process: subprocess.Popen[bytes], sound: bool) -> None:
        with self._lock:
            self._busy.discard(process)
            if sound:
                self._idle.append(process)
            if self._resting:
                self._resting.cancel()
            self._resting = threading.Timer(IDLE_SECONDS, self.close, (False,))
            self._resting.daemon = True
            self._resting.start()
        if not sound:
            _end(process)


def _start() -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    return subprocess.Popen(_COMMAND, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=os.environ | _ONE_THREAD)


def _stop(process: subprocess.Popen[bytes], late: threading.Event) -> None:
    late.set()
    process.kill()


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()


def _exchange(process: subprocess.Popen[bytes], request: list[Any]) -> dict[str, Any]:
    assert process.stdin is not None and process.stdout is not None  # noqa: PT018
    process.stdin.write(json.dumps(request).encode() + b"\n")
    process.stdin.flush()
    answer = json.loads(process.stdout.readline())
    answer["pictures"] = [
        np.frombuffer(process.stdout.read(height * width * 3), np.uint8).reshape(height, width, 3)
        for width, height in answer.pop("sizes")
    ]
    return answer
