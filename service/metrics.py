"""Prometheus metrics. Each worker counts in its own memory-mapped files, and a scrape adds them all up."""

import os
from functools import cache
from pathlib import Path

import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

_requests = Counter("recsys_requests", "Requests answered", ["method", "route", "status"])
_latency = Histogram("recsys_request_seconds", "Time to answer", ["method", "route"], buckets=_BUCKETS)
_predictions = Counter("recsys_predictions", "Pairs predicted")
_unknown = Counter("recsys_unknown_ids", "Predicted pairs with an unknown id", ["kind"])
_unknown_users, _unknown_items = _unknown.labels("user"), _unknown.labels("item")
_workers = Gauge("recsys_model_workers", "Workers serving a model", ["model"], multiprocess_mode="livesum")

model_rejections = Counter("recsys_model_rejections", "Versions that a worker refused to load")
store_up = Gauge("recsys_store_up", "1 if every worker reaches the store", multiprocess_mode="livemin")


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    requests, latency = _series(method, route, status)
    requests.inc()
    latency.observe(seconds)


def count_predictions(pairs: int, known_users: int, known_items: int) -> None:
    _predictions.inc(pairs)
    if known_users < pairs:
        _unknown_users.inc(pairs - known_users)
    if known_items < pairs:
        _unknown_items.inc(pairs - known_items)


def mark_serving(version: str, serving: bool) -> None:
    _workers.labels(version).set(serving)


def scrape() -> bytes:
    folder = os.environ["PROMETHEUS_MULTIPROC_DIR"]
    # A killed worker cannot withdraw its own gauges, and uvicorn has no hook for it.
    for pid in {int(file.stem.rpartition("_")[2]) for file in Path(folder).glob("gauge_live*.db")}:
        if not psutil.pid_exists(pid):
            multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)


@cache
def _series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return _requests.labels(method, route, status), _latency.labels(method, route)
