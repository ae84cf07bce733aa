"""Time and memory on large synthetic data, each fit in a fresh process."""

import tempfile
from pathlib import Path

import recsys

from .bench import Bench
from .datasets import Shape
from .measuring import Row, Rows, timed


def largest(bench: Bench) -> Rows:
    yield _train(bench, Shape(25_000_000, 160_000, 60_000))


def long_tail(bench: Bench) -> Rows:
    yield _train(bench, Shape(5_000_000, 2_000_000, 300_000))


def _train(bench: Bench, shape: Shape) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        row: Row = bench.call("peers.own:train_and_save", bench.synthetic(shape), run)
        model, users = recsys.load(run), iter(range(1, 22))
        row["a top 10, ms"] = round(1000 * timed(lambda: model.recommend(next(users)), 21)[1], 1)
    return shape._asdict() | row
