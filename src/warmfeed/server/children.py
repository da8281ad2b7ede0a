"""Commands that a server runs beside itself, at the lowest priority."""

import os
import subprocess
import sys

_THREAD_LIMITS = ("WARMFEED_THREADS", "POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# It lowers its own priority before any library starts a thread, since threads inherit it only as they are made.
_PROGRAM = "import os; hasattr(os, 'nice') and os.nice(19); from {} import main; main()"


class Child:
    """One at a time, until it is closed."""

    def __init__(self, module: str, threads: int) -> None:
        """It runs the `main` of `module`."""
        self._program, self.closed = _PROGRAM.format(module), False
        self.environment = dict.fromkeys(_THREAD_LIMITS, str(threads))
        self._process: subprocess.Popen[str] | None = None

    def run(self, *command: str) -> str | None:
        """Why it failed, if it did."""
        with subprocess.Popen(
            [sys.executable, "-P", "-c", self._program, *command],
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
        ) as self._process:
            if self.closed:
                self._process.terminate()
            last_words = self._process.communicate()[1].strip().rpartition("\n")[2]
        status, self._process = self._process.returncode, None
        return (last_words if status > 0 else f"It was killed by signal {-status}.") if status else None

    def close(self) -> None:
        self.closed = True
        if process := self._process:
            process.terminate()
