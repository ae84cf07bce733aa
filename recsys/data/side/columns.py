"""A typed column of the item table, with the cells that were posted since laid over it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.reader.table import Mask
from recsys.data.side.fields import Field

Rows = NDArray[np.int64]


class Index(NamedTuple):
    """A column's distinct values in order. A value's code is its place among them."""

    values: NDArray[Any]
    codes: pa.Array  # a list for each row
    rows: Rows  # those of code n are rows[starts[n] : starts[n + 1]]
    starts: Rows


@dataclass(eq=False)
class Cells:
    """Typed values. What a filter needs of them is worked out on first use."""

    field: Field
    values: pa.Array

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        is_posted = self.field.kind == "posted"
        return np.asarray(pc.struct_field(self.values, "number") if is_posted else self.values)

    @cached_property
    def index(self) -> Index:
        lists = as_lists(self.values)
        encoded = lists.flatten().dictionary_encode()
        keys = comparable(self.field, encoded.dictionary)
        distinct = pc.unique(keys).sort()
        codes, width = np.asarray(pc.index_in(keys, distinct).take(encoded.indices)), len(distinct) + 1
        pairs = np.sort(np.asarray(pc.list_parent_indices(lists)) * width + codes)
        rows, codes = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], width)  # each label once for a row
        by_row = pa.LargeListArray.from_arrays(np.searchsorted(rows, np.arange(len(lists) + 1)), codes)
        order = np.argsort(codes, kind="stable")
        return Index(
            np.asarray(distinct), by_row, rows[order], np.searchsorted(codes[order], np.arange(width))
        )


@dataclass(frozen=True, eq=False)
class Column:
    """Versions of a column share `stored`, so that an update costs only as much as has been posted."""

    stored: Cells
    posted: Cells
    posted_rows: Rows  # in order

    @classmethod
    def of(cls, field: Field, values: pa.Array | None = None) -> "Column":
        stored = field.read([]) if values is None else values
        return cls(Cells(field, stored), Cells(field, stored[:0]), np.zeros(0, np.int64))

    @property
    def field(self) -> Field:
        return self.stored.field

    def with_posts(self, rows: Rows, cells: Mapping[int, Any]) -> "Column":
        """The column with `cells`, by row, in place of all that was posted for `rows` before."""
        if (kept := ~np.isin(self.posted_rows, rows)).all() and not cells:
            return self
        new = self.field.read(list(cells.values())).cast(self.posted.values.type)
        values = pa.concat_arrays([self.posted.values.filter(kept), new])
        posted_rows = np.append(self.posted_rows[kept], np.fromiter(cells, np.int64))
        order = posted_rows.argsort(kind="stable")
        return Column(self.stored, Cells(self.field, values.take(order)), posted_rows[order])

    def take(self, rows: Rows) -> pa.Array:
        """These rows' values. A row without one is null."""
        return self._gather(rows, self.stored.values, self.posted.values)

    def mask(self, size: int, test: Callable[[Cells], Mask]) -> Mask:
        mask = np.zeros(size, bool)
        mask[: len(self.stored.values)] = test(self.stored)
        mask[self.posted_rows] = test(self.posted)
        return mask

    def codes(self, rows: Rows) -> tuple[Rows, Rows]:
        """The codes of the nth of these rows are codes[starts[n] : starts[n + 1]]."""
        lists = self._gather(rows, self.stored.index.codes, self._posted_codes)
        starts = np.concatenate([[0], np.cumsum(pc.list_value_length(lists).fill_null(0))])
        return starts.astype(np.int64), np.asarray(lists.flatten())

    @cached_property
    def _posted_codes(self) -> pa.Array:
        """A value keeps its stored code. The others' come after those."""
        stored, posted = self.stored.index.values, self.posted.index
        first, end = np.searchsorted(stored, posted.values), np.searchsorted(stored, posted.values, "right")
        codes = np.where(first < end, first, len(stored) + np.arange(len(first)))
        return pa.LargeListArray.from_arrays(posted.codes.offsets, codes[np.asarray(posted.codes.values)])

    def _gather(self, rows: Rows, stored: pa.Array, posted: pa.Array) -> pa.Array:
        values = taken(stored, rows)
        places = np.searchsorted(self.posted_rows, rows)
        is_posted = places < np.searchsorted(self.posted_rows, rows, "right")
        if not is_posted.any():
            return values
        both = pa.concat_arrays([values, posted.take(places[is_posted])])
        return both.take(np.where(is_posted, len(rows) + np.cumsum(is_posted) - 1, np.arange(len(rows))))


def taken(values: pa.Array, rows: Rows) -> pa.Array:
    """A row beyond the end is null."""
    return values.take(pa.array(rows, pa.int64(), mask=rows >= len(values)))


def comparable(field: Field, values: pa.Array) -> pa.Array:
    """Labels in one letter case, with one spelling of `7.0` and of `Pets > Dogs`."""
    if values.type != pa.string():
        return pc.add(values, 0.0)  # -0.0 is 0.0
    if field.kind == "id":
        return values
    values = pc.utf8_upper(pc.utf8_normalize(values, "NFKC"))
    for old, new in (("[ßẞ]", "SS"), (r"\s*>\s*", " > "), (r"^(-?\d+)\.0+$", r"\1")):
        values = pc.replace_substring_regex(values, old, new)
    return values


def as_lists(values: pa.Array) -> pa.Array:
    """Each row's labels, or its one value as a list."""
    if pa.types.is_struct(values.type):
        return pc.struct_field(values, "labels")
    if pa.types.is_list(values.type):
        return values
    present = ~np.asarray(values.is_null(nan_is_null=True))
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(present)).astype(np.int32), values.filter(present))


def as_matrix(values: pa.Array, missing: float) -> NDArray[Any]:
    """Numbers or vectors as [rows, width]."""
    if not pa.types.is_fixed_size_list(values.type):
        return np.asarray(values)[:, None]
    present = np.asarray(values.flatten()).reshape(-1, values.type.list_size)
    matrix = np.full((len(values), values.type.list_size), missing, present.dtype)
    matrix[np.asarray(values.is_valid())] = present
    return matrix
