"""Prometheus metrics. With several workers, any of them reports for all."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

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
_HEALTH = {
    "snapshot_age_seconds": (None, "Since the served snapshot was built or refreshed."),
    "training_age_seconds": (None, "Since its models were trained."),
    "ingestion_lag_seconds": (None, "Since the time of the newest stored event."),
    "backlog": ("kind", "What the served snapshot was not made from, and what waits for review."),
    "disk_bytes": ("part", "What is used, and what is free."),
    "poorly_served_languages": ("language", "Items in languages that the text encoder serves badly."),
}
FRESH_AT = Gauge(
    "warmfeed_fresh_at_seconds", "When the served state last matched the store.", multiprocess_mode="mostrecent"
)


class Health(Collector):
    """`reports.health`, found anew for each scrape."""

    def __init__(self, found: Mapping[str, Any]) -> None:
        self._found = found

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, (label, meaning) in _HEALTH.items():
            family = GaugeMetricFamily(f"warmfeed_{name}", meaning, labels=[label] if label else [])
            values = self._found.get(name, {}) if label else {"": self._found.get(name)}
            for key, value in values.items():
                if value is not None:
                    family.add_metric([key] if label else [], value)
            yield family


class Stopwatch:
    def __init__(self) -> None:
        self._last = time.perf_counter()

    def __call__(self, stage: str) -> None:
        now = time.perf_counter()
        STAGES.labels(stage).observe(now - self._last)
        self._last = now


def exposition(health: Mapping[str, Any]) -> bytes:
    return generate_latest(_registry()) + generate_latest(Health(health))


def latencies() -> list[dict[str, Any]]:
    """For each route of the API since the start: its requests, its failures, and quantiles within their buckets."""
    counts: dict[str, dict[float, float]] = defaultdict(lambda: defaultdict(float))
    failed: dict[str, float] = defaultdict(float)
    for sample in (sample for family in _registry().collect() for sample in family.samples):
        if sample.name == "warmfeed_request_seconds_bucket" and sample.labels["route"].startswith(("/v1/", "/api/")):
            route, bound = "{method} {route}".format_map(sample.labels), float(sample.labels["le"])
            counts[route][min(bound, 2 * _BUCKETS[-1])] += sample.value
            failed[route] += sample.value * (bound > _BUCKETS[-1] and sample.labels["status"] >= "500")
    rows = []
    for route, buckets in counts.items():
        bounds, below = zip((0, 0), *sorted(buckets.items()), strict=True)
        quantiles = {
            f"p{q}_ms": round(1000 * float(np.interp(below[-1] * q / 100, below, bounds)), 1) for q in (50, 99)
        }
        rows.append({"route": route, "requests": int(below[-1]), "failed": int(failed[route]), **quantiles})
    return sorted(rows, key=itemgetter("requests"), reverse=True)


def _registry() -> CollectorRegistry:
    if SHARED_FOLDER not in os.environ:
        return REGISTRY
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    return registry
