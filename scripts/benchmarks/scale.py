"""Time and memory on large synthetic data, each fit in a fresh process."""

import tempfile
from pathlib import Path

import recsys

from .bench import Bench
from .measuring import Row, Rows, timed


def ten_million(bench: Bench) -> Rows:
    ours, released = (_train(bench, (10_000_000, 70_000, 10_000), version) for version in (None, "0.1.0"))
    yield {"version": "this one"} | ours | {"time ÷ 0.1.0's": round(ours["seconds"] / released["seconds"], 1)}
    yield {"version": "0.1.0"} | released


def largest(bench: Bench) -> Rows:
    yield _train(bench, (25_000_000, 160_000, 60_000))


def long_tail(bench: Bench) -> Rows:
    yield _train(bench, (5_000_000, 2_000_000, 300_000))


def _train(bench: Bench, shape: tuple[int, int, int], version: str | None = None) -> Row:
    file = bench.synthetic(*shape)
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        row: Row = bench.call("peers.own:train_and_save", file, run, peer=version)
        if version is None:
            model, users = recsys.load(run), iter(range(1, 22))
            row["a top 10, ms"] = round(1000 * timed(lambda: model.recommend(next(users)), 21)[1], 1)
    return dict(zip(("events", "users", "items"), shape, strict=True)) | row
