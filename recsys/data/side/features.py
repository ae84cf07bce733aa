"""The typed columns of a side table as numbers for the model."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel, model_validator

from recsys.data.side.attributes import as_labels
from recsys.data.side.columns import Rows, as_matrix
from recsys.data.side.fields import Field
from recsys.data.side.schema import Columns, Schema

MOST_FEATURES = 64  # compressed columns come on top, so that they push nothing out
MOST_NUMBERS = 40  # more would crowd out the labels, so they are compressed too
# A vector, or a long run of columns, is compressed to its main directions, with this mean deviation.
# With sentence embeddings of ML-100K's films, twice the directions or the spread did no better.
DIRECTIONS, SPREAD = 16, 0.5
MOST_VECTOR_COLUMNS = 256  # lists can use more of a vector than ratings can
_ROWS_FOR_DIRECTIONS = 20_000

Matrix = NDArray[np.float32]
Arrays = Mapping[str, pa.Array]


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
        variances, axes = plain.main_directions(values, DIRECTIONS)
        directions = axes * SPREAD / np.sqrt(variances.mean())
        return plain.model_copy(update={"directions": directions.astype(float).round(6).tolist()})

    def main_directions(self, values: NDArray[np.float64], count: int) -> tuple[Matrix, Matrix]:
        sample = self.scaled(values[:: 1 + len(values) // _ROWS_FOR_DIRECTIONS])
        variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
        return variances[::-1][:count], axes[:, ::-1][:, :count]

    @property
    def source(self) -> str:
        return self.columns[0] if len(self.columns) == 1 else f"{self.columns[0]} to {self.columns[-1]}"

    @property
    def names(self) -> list[str]:
        if self.directions is None:
            return self.columns
        return [f"{self.source}#{n}" for n in range(len(self.directions[0]))]

    def encode(self, count: int, columns: Arrays) -> Matrix:
        absent = np.full((count, len(self.mean) // len(self.columns)), np.nan)
        parts = [as_matrix(columns[name], np.nan) if name in columns else absent for name in self.columns]
        return self.scaled(np.hstack(parts))

    def scaled(self, values: NDArray[np.float64]) -> Matrix:
        """A missing number counts as the mean. Outliers are clipped, so that none rules its row's profile."""
        standard = np.where(np.abs(values) < 1e100, (values - self.mean) / self.deviation, 0).clip(-4, 4)
        return np.asarray(standard @ np.array(self.directions) if self.directions else standard, np.float32)


class Vectors(Numbers, frozen=True):
    """A vector that the user brought: centred, and compressed only if it is very long."""

    @classmethod
    def of(cls, numbers: Numbers, values: NDArray[np.float64], most: int) -> "Vectors":
        plain = cls(columns=numbers.columns, mean=numbers.mean, deviation=[])
        if len(plain.mean) <= most:
            return plain
        _, axes = plain.main_directions(values, most)
        return plain.model_copy(update={"directions": axes.astype(float).round(6).tolist()})

    def scaled(self, values: NDArray[np.float64]) -> Matrix:
        centred = np.where(np.abs(values) < 1e30, values - self.mean, 0)
        return np.asarray(centred @ np.array(self.directions) if self.directions else centred, np.float32)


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

    def encode(self, count: int, columns: Arrays) -> Matrix:
        matrix = np.zeros((count, len(self.labels) + 1), np.float32)
        if self.source in columns:
            rows, labels = _labels(columns[self.source])
            matrix[rows, pc.index_in(labels, pa.array(self.labels)).fill_null(len(self.labels))] = 1
        return matrix[:, :-1]


class Encoder(Schema, frozen=True):
    """Turns typed columns into features. It is saved with a model, so later items get comparable ones."""

    groups: list[Numbers | Labels] = []  # noqa: RUF012 (pydantic copies it)
    vectors: tuple[Vectors, ...] = ()

    @model_validator(mode="after")
    def _fields_from_groups(self) -> "Encoder":
        """Runs before format 5 saved no fields."""
        for group in () if self.fields else self.groups:
            for name in group.columns:
                if isinstance(group, Labels):
                    self.fields[name] = Field.fit(name, pa.array([], pa.string()), labels=True)[0]
                else:
                    width = len(group.mean) // len(group.columns)
                    self.fields[name] = Field(name, "vector" if width > 1 else "year", width=width)
        return self

    @classmethod
    def fit(cls, schema: Schema, columns: Arrays) -> tuple["Encoder", dict[str, str]]:
        """The encoder, and why each column that gives no feature does not."""
        numeric = [name for name in columns if schema.fields[name].kind in ("number", "date", "vector")]
        numbers = {name: as_matrix(columns[name], np.nan) for name in numeric}
        last = ["year"] if schema.year_from_title else []
        runs = _runs({name: numbers[name] for name in numeric if name not in last})
        runs += [last] if last else []
        groups: list[Numbers | Labels] = []
        brought = []
        reasons = dict.fromkeys(columns, f"rarer than the {MOST_FEATURES} features that are kept")
        presence = {}  # for each column and label, how many rows have it
        for run in runs:
            values = np.column_stack([numbers[name] for name in run])
            if (group := Numbers.fit(run, values)) is None:
                reasons |= dict.fromkeys(run, "empty, or the same in every row")
                continue
            groups.append(group)
            if not group.directions:
                presence[run[0], ""] = int(np.isfinite(values).sum())
            elif len(set(map(_stem, run))) == 1:
                brought.append((group, values))
        for name in (name for name in columns if name not in numbers):
            if isinstance(counts := _shared_labels(columns[name]), str):
                reasons[name] = counts
            else:
                presence |= {(name, label): count for label, count in counts.items()}

        kept = sorted(presence, key=lambda key: (-presence[key], key))[:MOST_FEATURES]
        groups = [g for g in groups if (g.source, "") in kept or (g.source, "") not in presence]
        for name in dict.fromkeys(name for name, label in kept if label):
            groups.append(Labels(source=name, labels=[label for other, label in kept if other == name]))
        used = {name for group in groups for name in group.columns}
        vectors = tuple(Vectors.of(*each, MOST_VECTOR_COLUMNS // len(brought)) for each in brought)
        encoder = cls(**dict(schema), groups=groups, vectors=vectors)
        return encoder, {name: why for name, why in reasons.items() if name not in {*used, *last}}

    @property
    def names(self) -> list[str]:
        return [name for group in self.groups for name in group.names]

    @property
    def sources(self) -> list[str]:
        return [group.source for group in self.groups]

    @property
    def kept(self) -> dict[str, Field]:
        """The fields whose cells are kept, for filters. Vectors would take too much room."""
        parts = {name for group in self.vectors for name in group.columns}
        return {name: f for name, f in self.fields.items() if f.kind != "vector" and name not in parts}

    def transform(self, count: int, columns: Arrays, name: str) -> Matrix:
        """The "features" or the "vectors" [count, width]."""
        groups = self.vectors if name == "vectors" else self.groups
        parts = (group.encode(count, columns) for group in groups)
        return np.hstack([np.zeros((count, 0), np.float32), *parts])

    def revised(self, before: Matrix, rows: Rows, columns: Columns, name: str, centre: Any = 0) -> Matrix:
        """These rows' "features" or "vectors". Those that have had a post are made anew, less `centre`."""
        after, start, centre = before.copy(), 0, np.broadcast_to(centre, before.shape[1])
        for group in self.vectors if name == "vectors" else self.groups:
            given = {key: columns[key] for key in group.columns if key in columns}
            posted = np.isin(rows, np.concatenate([rows[:0], *(c.posted_rows for c in given.values())]))
            encoded = group.encode(posted.sum(), {key: c.take(rows[posted]) for key, c in given.items()})
            end = start + encoded.shape[1]
            after[posted, start:end] = encoded - centre[start:end]
            start = end
        return after


def _stem(name: str) -> str:
    return re.sub(r"\d", "", name)


def _runs(numbers: Mapping[str, NDArray[np.float64]]) -> list[list[str]]:
    """The columns to compress together, such as emb_0 to emb_383, and each of the others alone."""
    by_stem: dict[str, list[str]] = {}
    for name, values in numbers.items():
        if values.shape[1] == 1:
            by_stem.setdefault(_stem(name), []).append(name)
    runs = [run for run in by_stem.values() if len(run) > 1.5 * DIRECTIONS]
    rest = [name for run in by_stem.values() if run not in runs for name in run]
    runs += [rest] if len(rest) > MOST_NUMBERS else [[name] for name in rest]
    return runs + [[name] for name, values in numbers.items() if values.shape[1] > 1]


def _labels(column: pa.Array) -> tuple[NDArray[np.int64], pa.Array]:
    """Each label with its row. "Drama" and "drama." are one."""
    lists = as_labels("", pc.split_pattern(column, "|")) if column.type == pa.string() else column
    labels = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(lists.flatten(), "NFKC")), ".")
    return pc.list_parent_indices(lists).to_numpy(), labels


def _shared_labels(column: pa.Array) -> dict[str, int] | str:
    """How many rows have each of a column's commonest labels, or else why it has none to offer."""
    rows, labels = _labels(column)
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
