"""The columns of a side table as numbers for the model."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel

from recsys.data.attributes import as_labels, as_numbers
from recsys.data.ids import contiguous
from recsys.data.reader.cells import to_numbers
from recsys.data.reader.formats import to_arrow
from recsys.data.reader.names import normal

MOST_FEATURES = 64  # compressed columns come on top, so that they push nothing out
MOST_NUMBERS = 40  # more would crowd out the labels, so they are compressed too
# A vector, or a long run of columns, is compressed to its main directions, with this mean deviation.
# With sentence embeddings of ML-100K's films, twice the directions or the spread did no better.
DIRECTIONS, SPREAD = 16, 0.5
_ROWS_FOR_DIRECTIONS = 20_000
_YEAR_IN_TITLE = r"\((?P<year>(?:18|19|20)\d\d)\)[^()]*$"

Matrix = NDArray[np.float32]
Columns = Mapping[str, pa.Array]


class Numbers(BaseModel, frozen=True):
    """One numeric column, standardised. With `directions` [inputs, outputs], several or a vector."""

    columns: list[str]
    mean: list[float]
    deviation: list[float]
    directions: list[list[float]] | None = None

    @classmethod
    def fit(cls, columns: list[str], values: NDArray[np.float64]) -> "Numbers | None":
        known = np.ma.masked_array(values, ~(np.abs(values) < 1e100))
        if not (known.min(0) < known.max(0)).filled(False).any():
            return None
        mean, deviation = known.mean(0).filled(0), known.std(0).filled(0)
        plain = cls(columns=columns, mean=mean, deviation=np.where(deviation, deviation, 1))
        if values.shape[1] == 1:
            return plain
        sample = plain.scaled(values[:: 1 + len(values) // _ROWS_FOR_DIRECTIONS])
        variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
        variances, axes = variances[::-1][:DIRECTIONS], axes[:, ::-1][:, :DIRECTIONS]
        directions = axes * SPREAD / np.sqrt(variances.mean())
        return plain.model_copy(update={"directions": directions.astype(float).round(6).tolist()})

    @property
    def source(self) -> str:
        return self.columns[0] if len(self.columns) == 1 else f"{self.columns[0]} to {self.columns[-1]}"

    @property
    def names(self) -> list[str]:
        if self.directions is None:
            return self.columns
        return [f"{self.source}#{n}" for n in range(len(self.directions[0]))]

    def encode(self, count: int, columns: Columns) -> Matrix:
        values = np.full((count, len(self.columns), len(self.mean) // len(self.columns)), np.nan)
        for position, name in enumerate(self.columns):
            found = as_numbers(name, columns[name]) if name in columns else None
            if found is not None and found.size == values[:, position].size:
                values[:, position] = found.reshape(count, -1)
        return self.scaled(values.reshape(count, len(self.mean)))

    def scaled(self, values: NDArray[np.float64]) -> Matrix:
        """A missing number counts as the mean. Outliers are clipped, so that none rules its row's profile."""
        standard = np.where(np.abs(values) < 1e100, (values - self.mean) / self.deviation, 0).clip(-4, 4)
        return np.asarray(standard @ np.array(self.directions) if self.directions else standard, np.float32)


class Labels(BaseModel, frozen=True):
    """A 0/1 feature for each of these labels of a column."""

    source: str
    labels: list[str]

    @property
    def columns(self) -> list[str]:
        return [self.source]

    @property
    def names(self) -> list[str]:
        return [f"{self.source}={label}" for label in self.labels]

    def encode(self, count: int, columns: Columns) -> Matrix:
        matrix = np.zeros((count, len(self.labels) + 1), np.float32)
        if self.source in columns:
            rows, labels = _labels(self.source, columns[self.source])
            matrix[rows, pc.index_in(labels, pa.array(self.labels)).fill_null(len(self.labels))] = 1
        return matrix[:, :-1]


class Encoder(BaseModel, frozen=True):
    """Turns columns into features. It is saved with a model, so that later items get comparable ones."""

    groups: list[Numbers | Labels] = []
    tags_column: str | None = None
    year_from_title: bool = False

    @classmethod
    def fit(
        cls, columns: Columns, titles: pa.Array | None, tags: str | None
    ) -> tuple["Encoder", dict[str, str]]:
        """The encoder, and why each column that gives no feature does not."""
        numbers = {name: found for name in columns if (found := as_numbers(name, columns[name])) is not None}
        from_title = titles is not None and not any("year" in normal(name) for name in numbers)
        runs = _runs(numbers)
        if from_title:
            numbers["year"], runs = to_numbers(_years(titles)), [*runs, ["year"]]
        groups: list[Numbers | Labels] = []
        reasons = dict.fromkeys(columns, f"rarer than the {MOST_FEATURES} features that are kept")
        presence = {}  # for each column and label, how many rows have it
        for run in runs:
            values = np.column_stack([numbers[name] for name in run])
            if (group := Numbers.fit(run, values)) is None:
                reasons |= {name: "empty, or the same in every row" for name in run if name in columns}
                continue
            groups.append(group)
            if not group.directions:
                presence[run[0], ""] = int(np.isfinite(values).sum())
        for name in (name for name in columns if name not in numbers):
            if isinstance(counts := _shared_labels(name, columns[name]), str):
                reasons[name] = counts
            else:
                presence |= {(name, label): count for label, count in counts.items()}

        kept = sorted(presence, key=lambda key: (-presence[key], key))[:MOST_FEATURES]
        groups = [g for g in groups if (g.source, "") in kept or (g.source, "") not in presence]
        for name in dict.fromkeys(name for name, label in kept if label):
            groups.append(Labels(source=name, labels=[label for other, label in kept if other == name]))
        used = {name for group in groups for name in group.columns}
        encoder = cls(groups=groups, tags_column=tags, year_from_title=from_title)
        return encoder, {name: why for name, why in reasons.items() if name not in used}

    @property
    def names(self) -> list[str]:
        return [name for group in self.groups for name in group.names]

    @property
    def sources(self) -> list[str]:
        return [group.source for group in self.groups]

    def transform(self, count: int, columns: Columns, titles: pa.Array | None) -> Matrix:
        if self.year_from_title and titles is not None and "year" not in columns:
            columns = {**columns, "year": _years(titles)}
        return np.hstack([np.zeros((count, 0), np.float32), *(g.encode(count, columns) for g in self.groups)])

    def encode_all(self, items: Sequence[Mapping[str, Any]], before: Matrix | None = None) -> Matrix:
        """The features [items, width] of items with a `title`, `tags` and `features` by the fitted columns.

        Those that an item says nothing about stay as `before`.
        """
        records = [
            {normal(name): value for name, value in (item.get("features") or {}).items()} for item in items
        ]
        years = _years(pa.array([item.get("title") for item in items], pa.string())).to_pylist()
        for record, item, year in zip(records, items, years, strict=True):
            if self.tags_column and item.get("tags") is not None:
                record[normal(self.tags_column)] = list(item["tags"])
            if self.year_from_title and year:
                record.setdefault("year", year)
        given = {key for record in records for key in record}
        wanted = [name for group in self.groups for name in group.columns if normal(name) in given]
        columns = {name: _column(name, [record.get(normal(name)) for record in records]) for name in wanted}
        after, start = self.transform(len(items), columns, None), 0
        if before is not None:
            for group in self.groups:
                keys, end = set(map(normal, group.columns)), start + len(group.names)
                silent = np.array([keys.isdisjoint(record) for record in records], bool)
                after[silent, start:end] = before[silent, start:end]
                start = end
        return after


def _column(name: str, cells: list[Any]) -> pa.Array:
    """If some items give a list of labels and others a text, the texts become lists too."""
    if any(isinstance(cell, list) for cell in cells):
        texts = pa.array([cell if isinstance(cell, str) else None for cell in cells], pa.string())
        lists = as_labels(name, texts).to_pylist()
        cells = [own if isinstance(cell, str) else cell for cell, own in zip(cells, lists, strict=True)]
    return contiguous(to_arrow(cells))


def _years(titles: pa.Array) -> pa.Array:
    return pc.extract_regex(titles, _YEAR_IN_TITLE).flatten()[0]


def _runs(numbers: Mapping[str, NDArray[np.float64]]) -> list[list[str]]:
    """The columns to compress together, such as emb_0 to emb_383, and each of the others alone."""
    by_stem: dict[str, list[str]] = {}
    for name, values in numbers.items():
        if values.ndim == 1:
            by_stem.setdefault(re.sub(r"\d", "", name), []).append(name)
    runs = [run for run in by_stem.values() if len(run) > 1.5 * DIRECTIONS]
    rest = [name for run in by_stem.values() if run not in runs for name in run]
    runs += [rest] if len(rest) > MOST_NUMBERS else [[name] for name in rest]
    return runs + [[name] for name, values in numbers.items() if values.ndim == 2]


def _labels(name: str, column: pa.Array) -> tuple[NDArray[np.int64], pa.Array]:
    """Each label with its row. "Drama" and "drama." are one."""
    lists = as_labels(name, column)
    labels = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(lists.flatten(), "NFKC")), ".")
    return pc.list_parent_indices(lists).to_numpy(), labels


def _shared_labels(name: str, column: pa.Array) -> dict[str, int] | str:
    """How many rows have each of a column's commonest labels, or else why it has none to offer."""
    rows, labels = _labels(name, column)
    if not len(rows):
        return "empty, or nested records"
    encoded = labels.dictionary_encode()
    codes = encoded.indices.to_numpy()
    counts = np.bincount(codes)
    common = [code for code in np.argsort(-counts, kind="stable")[:MOST_FEATURES] if counts[code] > 1]
    if len(np.unique(rows[np.isin(codes, common)])) < 0.25 * len(np.unique(rows)):
        return "identifiers or free text"
    found = {encoded.dictionary[code].as_py(): int(counts[code]) for code in common}
    return {k: n for k, n in found.items() if k and n != len(column)} or "empty, or the same in every row"
