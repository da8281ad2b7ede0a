"""Starting the service: the process, its workers and its logs."""

import gc
import json
import logging
import os
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import uvicorn

from warmfeed.workspace.verbs import Workspace

if TYPE_CHECKING:
    from fastapi import FastAPI

GRACE_SECONDS = 20
_WORKSPACE = "WARMFEED_SERVED_WORKSPACE"  # how a worker learns what to serve


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "worker": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        return json.dumps(line | {"traceback": self.formatException(record.exc_info)} if record.exc_info else line)


_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonLines}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {name: {"handlers": [], "level": "INFO"} for name in ("warmfeed", "uvicorn.error")},
}


def serve(path: Path, host: str = "127.0.0.1", port: int = 8000, workers: int = 1) -> None:
    """Until SIGINT or SIGTERM, on which it finishes the requests in hand."""
    with Workspace(path) as workspace:
        # What is wrong with the settings, the store or the snapshot is said here once, and not by each worker.
        workspace.create()
        if (number := workspace.snapshots.current()) is not None:
            workspace.snapshots.manifest(number)
    with ExitStack() as stack:
        os.environ[_WORKSPACE] = str(workspace.path)
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(TemporaryDirectory(prefix="warmfeed-metrics-"))
        uvicorn.run(
            f"{__name__}:worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            lifespan="on",
            ws="none",
            log_config=_LOGGING,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than a load balancer's, which would otherwise meet closed connections
            timeout_graceful_shutdown=GRACE_SECONDS,
            timeout_worker_healthcheck=60,
        )


def worker() -> "FastAPI":
    from threadpoolctl import threadpool_limits

    from warmfeed.server.app import create_app

    app = create_app(Workspace(os.environ[_WORKSPACE]))
    threadpool_limits(1, "blas")  # a request's products are too small to share out
    sys.setswitchinterval(0.001)  # the longest that background work can keep a request waiting, at each turn
    gc.freeze()  # a full collection would otherwise walk every imported module, and stall requests
    return app
