"""The command line. Each command is one call on a workspace."""

import atexit
import gc
import logging
import sys

from warmfeed.cli.commands import app
from warmfeed.cli.output import printable
from warmfeed.data.errors import WarmfeedError


class _Messages(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno >= logging.WARNING else "") + printable(
            super().format(record), lines=True
        )


def main() -> None:
    # A sixth of a short command would go into collections that find nothing: while libraries load, and at the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    progress = logging.StreamHandler()
    progress.setFormatter(_Messages())
    log = logging.getLogger("warmfeed")
    log.addHandler(progress)
    log.setLevel(logging.INFO)
    try:
        app(prog_name="warmfeed")
    except WarmfeedError as error:
        sys.exit(f"Error: {printable(str(error), lines=True)}")
    finally:
        log.removeHandler(progress)
