"""Times reading and encoding a large ratings file, beside `pandas.read_csv` on the same rows as plain CSV."""

import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from recsys.data.dataset import load_dataset
from recsys.data.synthetic import synthetic


def measure(quick: bool) -> list[dict[str, object]]:
    """One row for each reader: the median of five rounds, in which the readers take turns."""
    count = 1_000_000 if quick else 10_000_000
    with tempfile.TemporaryDirectory() as folder:
        csv, dat = _write_files(Path(folder), count)
        readers: dict[str, Callable[[], int]] = {
            "pandas.read_csv, CSV": lambda: len(pd.read_csv(csv)),
            "load_dataset, CSV": lambda: len(load_dataset(csv).ratings),
            "load_dataset, ::": lambda: len(load_dataset(dat).ratings),
        }
        rounds = [[_seconds(read, count) for read in readers.values()] for _ in range(5)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    return [
        {"reader": name, "rows": count, "seconds": round(seconds, 2), "ratio": round(seconds / medians[0], 2)}
        for name, seconds in zip(readers, medians, strict=True)
    ]


def _write_files(folder: Path, count: int) -> tuple[Path, Path]:
    """The shape of MovieLens 10M: 70,000 users, 10,000 items, half stars and a timestamp."""
    ratings = synthetic(count, users=70_000, items=10_000).ratings
    assert ratings.times is not None
    halves = np.random.default_rng(0).integers(0, 2, count) / 2
    table = replace(ratings, ratings=(ratings.ratings - halves).astype(np.float32)).to_table()
    table = table.append_column("timestamp", ratings.times.values)
    csv, dat = folder / "ratings.csv", folder / "ratings.dat"
    pyarrow.csv.write_csv(table, csv, pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none"))
    dat.write_bytes(csv.read_bytes().partition(b"\n")[2].replace(b",", b"::"))
    return csv, dat


def _seconds(read: Callable[[], int], count: int) -> float:
    start = time.perf_counter()
    if (rows := read()) != count:
        raise RuntimeError(f"read {rows:,} rows of {count:,}")
    return time.perf_counter() - start
