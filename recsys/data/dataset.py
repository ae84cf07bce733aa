"""From a source to ratings and side tables: the way into this package."""

import os
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from recsys.data.events import Events
from recsys.data.ids import Vocabulary
from recsys.data.options import ReadOptions
from recsys.data.reader.files import File
from recsys.data.reader.formats import read_table
from recsys.data.reader.movielens import read_side
from recsys.data.reader.reading import to_pairs, to_ratings
from recsys.data.reader.sources import Source, locate
from recsys.data.reader.table import counted
from recsys.data.side import Side, SideTable, to_side_table
from recsys.errors import RecsysError

__all__ = ["Dataset", "Source", "load_dataset", "read_pairs"]

_DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Dataset:
    """Ratings with one row for each pair, and what reading them left out."""

    events: Events
    items: SideTable | None = None
    users: SideTable | None = None
    duplicates: int = 0
    skipped: int = 0
    name: str = "the ratings"
    columns: dict[str, str] = field(default_factory=dict)
    unread_times: str | None = None
    """Why some or all of the times could not be read. Those events have none."""

    @property
    def ratings(self) -> Events:
        return self.events

    def summary(self) -> str:
        ratings, levels = self.ratings, pd.unique(self.ratings.ratings)
        kept = "last" if ratings.times is None else "latest"
        facts = {
            "columns": ", ".join(f"{role} = {label}" for role, label in self.columns.items()),
            "scale": f"{levels.min():g} to {levels.max():g}, {counted(len(levels), 'distinct value')}",
            "duplicates": f"{self.duplicates:,}"
            + (f" dropped; the {kept} is kept" if self.duplicates else ""),
            "skipped": counted(self.skipped, "bad row") if self.skipped else "",
            "times left out": self.unread_times,
            "item table": _describe(self.items, ratings.items),
            "user table": _describe(self.users, ratings.users),
        }
        heading = (
            f"Read {counted(len(ratings), 'rating')} by {counted(len(ratings.users), 'user')} "
            f"of {counted(len(ratings.items), 'item')} from {self.name}"
        )
        return "\n".join([heading, *(f"  {name}: {fact}" for name, fact in facts.items() if fact)])


def load_dataset(
    source: Source,
    options: ReadOptions = _DEFAULTS,
    *,
    items: Source | None = None,
    users: Source | None = None,
) -> Dataset:
    """Reads a file, folder, zip, named set or DataFrame. `items` and `users` replace the source's own."""
    if _is_synthetic(source):
        dataset, own_items, own_users = _synthetic(str(source)), None, None
    else:
        tables = locate(source)
        reading = to_ratings(read_table(tables.ratings, options), options)
        ratings = reading.ratings.without_repeats()
        name = "the DataFrame" if isinstance(source, pd.DataFrame) else os.fspath(source)
        duplicates = len(reading.ratings) - len(ratings)
        dataset = Dataset(
            ratings, None, None, duplicates, reading.skipped, name, reading.columns, reading.unread_times
        )
        own_items, own_users = tables.items, tables.users
    if (table := own_items if items is None else _side_source(items, "item")) is not None:
        dataset = replace(dataset, items=_load_side(table, "item", dataset.ratings.items, options))
    if (table := own_users if users is None else _side_source(users, "user")) is not None:
        dataset = replace(dataset, users=_load_side(table, "user", dataset.ratings.users, options))
    return dataset


def read_pairs(
    source: Source, options: ReadOptions = _DEFAULTS
) -> tuple[pa.Array, pa.Array, NDArray[np.float64] | None]:
    """The user id, item id and time of each row, in order, repeats included."""
    if _is_synthetic(source):
        ratings = _synthetic(str(source)).ratings
        return ratings.users.labels(ratings.user_rows), ratings.items.labels(ratings.item_rows), ratings.times
    return to_pairs(read_table(locate(source).ratings, options), options)


def _is_synthetic(source: Source) -> bool:
    return isinstance(source, str) and source.partition(":")[0] == "synthetic"


def _synthetic(name: str) -> Dataset:
    from recsys.data.synthetic import from_name  # which imports Dataset from here

    return from_name(name)


def _side_source(source: Source, side: Side) -> File | pd.DataFrame:
    """A MovieLens folder or name stands for its own table of items or users."""
    tables = locate(source)
    if tables.items is None and tables.users is None:
        return tables.ratings
    if (table := tables.items if side == "item" else tables.users) is None:
        raise RecsysError(f"{source} has no table of {side}s")
    return table


def _load_side(source: File | pd.DataFrame, side: Side, rated: Vocabulary, options: ReadOptions) -> SideTable:
    table = read_side(source, options)
    described = to_side_table(table, side, options)
    if not _overlap(described, rated):
        raise RecsysError(
            f"{table.origin} describes none of the {side}s in the ratings: its ids are like "
            f"{described.ids.ids[0].as_py()!r} and theirs like {rated.ids[0].as_py()!r}. "
            f"Its column of ids should be called {side}_id"
        )
    return described


def _overlap(table: SideTable, rated: Vocabulary) -> int:
    return int(np.count_nonzero(table.ids.rows(rated.ids) < len(table)))


def _describe(table: SideTable | None, rated: Vocabulary) -> str:
    if table is None:
        return ""
    columns = ", ".join(sorted({name.partition("=")[0] for name in table.feature_names}))
    facts = [
        f"{counted(len(table), 'row')}, {_overlap(table, rated):,} of them with ratings",
        "" if table.titles is None else "titles",
        counted(len(table.feature_names), "feature") + (f" from {columns}" if columns else ""),
    ]
    return "; ".join(filter(None, facts))
