"""Prometheus metrics. With several workers, any of them reports for all."""

import os
import time

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

REQUESTS = Histogram("warmfeed_request_seconds", "Time to answer.", ["method", "route", "status"], buckets=_BUCKETS)
STAGES = Histogram("warmfeed_stage_seconds", "Time in each stage, for a batch of feeds.", ["stage"], buckets=_BUCKETS)
STORED = Counter("warmfeed_rows_stored", "New and changed rows.", ["table"])
CHANNEL_FAILURES = Counter("warmfeed_channel_failures", "Times that a channel failed and was skipped.", ["channel"])
FALLBACKS = Counter("warmfeed_fallbacks", "Feeds that fell back on trending items after a failure.")
BACKGROUND_FAILURES = Counter("warmfeed_background_failures", "Failures of work in the background.", ["task"])
REBUILDS = Counter("warmfeed_rebuilds", "Scheduled rebuilds.", ["outcome"])
SNAPSHOT = Gauge("warmfeed_snapshot", "The number of the served snapshot, or 0.", multiprocess_mode="mostrecent")
FRESH_AT = Gauge(
    "warmfeed_fresh_at_seconds", "When the served state last matched the store.", multiprocess_mode="mostrecent"
)


class Stopwatch:
    def __init__(self) -> None:
        self._last = time.perf_counter()

    def __call__(self, stage: str) -> None:
        now = time.perf_counter()
        STAGES.labels(stage).observe(now - self._last)
        self._last = now


def exposition() -> bytes:
    if SHARED_FOLDER not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    return generate_latest(registry)
