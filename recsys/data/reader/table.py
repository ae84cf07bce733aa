"""A table as it was read, and the rows of it that are bad."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.ids import PADDING
from recsys.errors import RecsysError

log = logging.getLogger(__name__)

Mask = NDArray[np.bool_]
Cells = dict[int, pa.ChunkedArray]  # by the position of the column
HEAD_ROWS = 100


class BadRows(NamedTuple):
    rows: Mask
    problem: str
    column: int | None = None
    cells: pa.ChunkedArray | None = None


@dataclass(frozen=True)
class Table:
    """Columns of text or of their source's own types. `names` is None where there is no header.

    A table opens with only its first rows, which show what the columns are. `whole` reads those wanted.
    """

    origin: str
    names: list[str] | None
    columns: list[pa.ChunkedArray]
    read: Callable[[list[int]], tuple[Cells, Sequence[BadRows]]] | None = None
    place: Callable[[int], int] = lambda row: row + 1
    unit: str = "row"
    bad: Sequence[BadRows] = ()
    in_parts: Callable[[int], str] | None = None
    """For a table that was joined from several files: where each row was in its own."""
    modified: float = field(default_factory=time.time)
    """When its file was written. A query or a DataFrame is up to date."""

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def whole(self, wanted: Iterable[int] | None = None) -> "Table":
        """Every row. Columns that are not wanted keep their positions, but may hold only nulls."""
        if self.read is None:
            return self
        positions = range(len(self.columns))
        cells, bad = self.read(list(wanted or positions))
        unread = pa.chunked_array([pa.nulls(max(map(len, cells.values())))])  # these take no memory
        return replace(self, columns=[cells.get(n, unread) for n in positions], read=None, bad=bad)

    def label(self, column: int) -> str:
        """A column as messages call it: by name, or else by position."""
        name = self.names[column] if self.names and column < len(self.names) else ""
        return repr(name) if name else str(column + 1)

    def where(self, row: int) -> str:
        """A row as messages call it: by its file, and its place there."""
        return self.in_parts(row) if self.in_parts else f"{self.origin}, {self.unit} {self.place(row)}"

    def bad_cells(self, rows: Mask, column: int, problem: str) -> BadRows:
        return BadRows(rows, problem, column, self.columns[column])

    def good_rows(self, found: list[BadRows], skip: bool) -> tuple[Mask, int]:
        """The rows to use, and how many are bad. Unless those may be skipped, the first is an error."""
        if not (found := [bad for bad in (*self.bad, *found) if bad.rows.any()]):
            return np.ones(len(self), bool), 0
        good = ~np.logical_or.reduce([bad.rows for bad in found])
        rows = np.flatnonzero(~good)
        blank = [is_blank(column.take(rows)) for column in self.columns if column.type != pa.null()]
        blank += [~bad.rows[rows] for bad in self.bad if bad.cells is None]  # unread, rather than empty
        rows = rows[~np.logical_and.reduce(blank or [np.zeros(len(rows), bool)])]
        if not len(rows) or (skip and good.any()):
            if len(rows):
                log.warning("Skipped %s of %s", counted(len(rows), "bad row"), self.origin)
            return good, len(rows)
        _, problem, column, cells = next(bad for bad in found if bad.rows[rows[0]])
        place = self.where(int(rows[0]))
        if column is not None:
            place += f", column {self.label(column)}"
        if cells is not None and (value := cells[rows[0]].as_py()) is not None:
            problem += f" (found {str(value)[:60]!r})"
        remedy = f"--skip-bad-rows would skip {counted(len(rows), 'row')}"
        raise RecsysError(f"{place}: {problem}; {remedy if good.any() else 'no row can be read'}")


def is_text(column: pa.Array | pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def is_blank(column: pa.Array | pa.ChunkedArray) -> Mask:
    if not is_text(column):
        return np.asarray(column.is_null(nan_is_null=True))
    return np.asarray(pc.equal(pc.utf8_trim(column, PADDING), "").fill_null(True))


def counted(count: int | np.integer[Any], noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
