"""Starting the service: the process, its workers and its logs."""

import gc
import json
import logging.config
import os
import socket
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import uvicorn

from warmfeed.data.errors import InputError
from warmfeed.feed.experiments import as_in_arm
from warmfeed.feed.pipeline import Page
from warmfeed.server import memory
from warmfeed.server.keys import Keys
from warmfeed.workspace.verbs import Workspace

if TYPE_CHECKING:
    from fastapi import FastAPI

GRACE_SECONDS = 20
WAIT_SECONDS = 10  # for a busy store, before a write gets a 503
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
    logging.config.dictConfig(_LOGGING)
    memory.configure()
    with Workspace(path) as workspace:
        _check(workspace, host, port)
    memory.give_back()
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
            proxy_headers=False,
            timeout_keep_alive=75,  # longer than a load balancer's, which would otherwise meet closed connections
            timeout_graceful_shutdown=GRACE_SECONDS,
            timeout_worker_healthcheck=60,
        )


def _check(workspace: Workspace, host: str, port: int) -> None:
    """What would keep the workers from starting is said here once, and not by each of them in a traceback."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Give another --port or --host.") from None
    workspace.create()
    Keys.load(workspace.path)
    if experiment := workspace.settings.experiment:
        for arm in experiment.arms.values():
            as_in_arm(Page(), arm)
    workspace.live.load(workspace.snapshots.current())


def worker() -> "FastAPI":
    from threadpoolctl import threadpool_limits

    from warmfeed.server.app import create_app

    memory.configure()
    app = create_app(Workspace(os.environ[_WORKSPACE], WAIT_SECONDS))
    threadpool_limits(1, "blas")  # a request's products are too small to share out
    sys.setswitchinterval(0.001)  # the longest that background work can keep a request waiting, at each turn
    gc.freeze()  # a full collection would otherwise walk every imported module, and stall requests
    gc.set_threshold(20_000)
    return app
