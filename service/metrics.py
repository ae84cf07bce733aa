"""Prometheus metrics. Each worker counts in its own memory, and a scrape adds up the workers' reports."""

import os
from bisect import bisect_left
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace

import psutil
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from pydantic import BaseModel

Series = tuple[str | int, ...]  # a name, then the values of its labels

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)
_COUNTERS = {
    "requests": ("Requests answered", ["method", "route", "status"]),
    "predictions": ("Pairs predicted", []),
    "unknown_ids": ("Predicted pairs with an unknown id", ["kind"]),
    "lists": ("Lists that were asked for with a placement", ["model"]),
    "lists_dropped": ("Lists that were not recorded, since too many were waiting for the store", []),
    "model_rejections": ("Versions that a worker refused to load", []),
}


class Report(BaseModel):
    pid: int
    models: list[str]
    """The current version, and any challenger."""
    store_up: bool
    totals: list[tuple[Series, float]]


class Metrics:
    """Only the event loop's thread may count."""

    def __init__(self) -> None:
        from_the_start = (
            ("predictions",),
            ("unknown_ids", "user"),
            ("unknown_ids", "item"),
            ("lists_dropped",),
            ("model_rejections",),
        )
        self._totals = defaultdict[Series, float](float, dict.fromkeys(from_the_start, 0))

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._totals["requests", method, route, status] += 1
        self._totals["bucket", method, route, bisect_left(_BUCKETS, seconds)] += 1
        self._totals["seconds", method, route] += seconds

    def count_predictions(self, user_known: list[bool], item_known: list[bool]) -> None:
        self._totals["predictions",] += len(user_known)
        self._totals["unknown_ids", "user"] += user_known.count(False)
        self._totals["unknown_ids", "item"] += item_known.count(False)

    def count_list(self, model: str, dropped: bool) -> None:
        self._totals["lists", model] += 1
        self._totals["lists_dropped",] += dropped

    def count_rejection(self) -> None:
        self._totals["model_rejections",] += 1

    def report(self, models: list[str], store_up: bool) -> Report:
        return Report(pid=os.getpid(), models=models, store_up=store_up, totals=list(self._totals.items()))


class SharedReports:
    """One file for each worker, in a temporary folder. If a cleaner removes them, they are written again."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / f"{os.getpid()}.json"
        self._written: Report | None = None

    def write(self, report: Report) -> None:
        if report != self._written or not self._file.exists():
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            draft = self._file.with_suffix(".partial")
            draft.write_text(report.model_dump_json())
            draft.replace(self._file)  # Unlike a run's files, this one need not wait for the disk.
            self._written = report

    def read(self) -> list[Report]:
        """The reports of the other workers, dead ones too, with the newest last."""
        reports = []
        for file in set(self._file.parent.glob("*.json")) - {self._file}:
            with suppress(FileNotFoundError):
                reports.append((file.stat().st_mtime, Report.model_validate_json(file.read_bytes())))
        return [report for _, report in sorted(reports, key=lambda dated: dated[0])]


def as_text(reports: list[Report]) -> bytes:
    totals = defaultdict[Series, float](float)
    for report in reports:
        for series, total in report.totals:
            totals[series] += total

    counters = {
        name: CounterMetricFamily(f"recsys_{name}", meaning, labels=labels)
        for name, (meaning, labels) in _COUNTERS.items()
    }
    latency = HistogramMetricFamily("recsys_request_seconds", "Time to answer", labels=["method", "route"])
    bounds = [*map(str, _BUCKETS), "+Inf"]
    for (name, *values), total in totals.items():
        labels = list(map(str, values))
        if name == "seconds":
            counts = accumulate(totals.get(("bucket", *values, n), 0) for n in range(len(bounds)))
            latency.add_metric(labels, list(zip(bounds, counts, strict=True)), total)
        elif name != "bucket":
            counters[str(name)].add_metric(labels, total)

    alive = [report for report in reports if psutil.pid_exists(report.pid)]
    workers = GaugeMetricFamily("recsys_model_workers", "Workers serving a model", labels=["model"])
    for model, count in Counter(model for report in alive for model in report.models).items():
        workers.add_metric([model], count)
    all_up = all(report.store_up for report in alive)
    store_up = GaugeMetricFamily("recsys_store_up", "1 if every worker reaches the store", float(all_up))
    return generate_latest(SimpleNamespace(collect=lambda: [*counters.values(), latency, workers, store_up]))
