"""The benchmark's splits of the public data sets, read without our reader, and synthetic files."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.csv

from recsys.data.events import Events
from recsys.data.splits import split
from recsys.data.synthetic import synthetic

COLUMNS = ["user", "item", "rating"]
FOLDS = ("u1", "u2", "u3", "u4", "u5")
SHAPES = {
    100_000: (943, 1682),
    1_000_000: (6040, 3706),
    10_000_000: (70_000, 10_000),
    25_000_000: (160_000, 60_000),
}
"""The users and items of synthetic data, about those of the MovieLens set with as many ratings."""


class Split(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame


def root() -> Path:
    return Path(os.environ.get("RECSYS_DATA_DIR", ".")).absolute()


def folder(name: str) -> Path:
    if not (path := root() / name).is_dir():
        raise FileNotFoundError(f"There is no {path}. Name the folder that holds {name}/ with --data-dir.")
    return path


def load(name: str, quick: bool) -> Split:
    """Quick mode scores validation rows, so that trying out a change never shows its test score."""
    parts = _standard_split(name)
    return validation_split(parts.train) if quick else parts


def validation_split(train: pd.DataFrame) -> Split:
    parts = split(Events.from_ids(train["user"], train["item"], train["rating"]), "random", 0.1, 0, seed=0)
    return Split(train.iloc[parts.train], train.iloc[parts.validation])


def write_synthetic(path: Path, ratings: int, users: int | None = None, items: int | None = None) -> Path:
    table = synthetic(ratings, users, items).ratings.to_table()
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none"))
    return path


def _standard_split(name: str) -> Split:
    match name:
        case "ML-1M":
            # Read with one colon as the separator, `::` leaves every other column empty.
            return _at_random(_read(folder("ml-1m") / "ratings.dat", ":", columns=[0, 2, 4]), 0.1)
        case "ml-latest-small":
            return _at_random(_read(folder(name) / "ratings.csv", ",", header=1), 0.2)
        case "FilmTrust":
            ratings = _read(folder("filmtrust") / "ratings.txt", " ")
            return _at_random(ratings.drop_duplicates(["user", "item"], keep="last"), 0.2)
        case "Douban":
            return Split(*(_read(folder("douban") / f"{part}.csv", ",", header=1) for part in Split._fields))
    return Split(*(_read(folder("ml-100k") / f"{name}.{part}", "\t") for part in ("base", "test")))


def _read(path: Path, separator: str, header: int = 0, columns: list[int] | None = None) -> pd.DataFrame:
    table = pd.read_csv(path, sep=separator, header=None, skiprows=header, usecols=columns or [0, 1, 2])
    return table.set_axis(COLUMNS, axis=1).astype({"rating": float})


def _at_random(ratings: pd.DataFrame, fraction: float) -> Split:
    held = np.random.default_rng(0).random(len(ratings)) < fraction
    return Split(ratings[~held], ratings[held])
