"""From a grid of text cells to a table: where the header is, and which rows are blank or ragged."""

import re
from dataclasses import dataclass
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.ids import PADDING
from recsys.data.reader.names import count_known, normal
from recsys.data.reader.table import Fault, Mask, Table
from recsys.errors import RecsysError

SAMPLE_ROWS = 100
_is_number = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?").fullmatch


@dataclass(frozen=True)
class Grid:
    """Every line of a text file or row of a sheet, titles and blanks included."""

    origin: str
    columns: list[pa.ChunkedArray]
    places: range | NDArray[np.integer[Any]]
    unit: str

    def to_table(self, known: frozenset[str], names: list[str] | None = None) -> Table:
        """`known` names mark a row as the header. `names` are for a layout that is known to have none."""
        grid = self._without_blank_rows()
        if not len(grid.places):
            raise RecsysError(f"{self.origin} is empty")
        heads = [column[:SAMPLE_ROWS].to_pylist() for column in grid.columns]
        rows = [[cell.strip(PADDING) for cell in row if cell is not None] for row in zip(*heads, strict=True)]
        start, has_header = (0, False) if names else _find_start(rows, known)
        if has_header:
            names, start = rows[start], start + 1
        # Cells from `needed` on may be absent: they stand under the separators that end a header.
        width = len(names) if names else _usual_width(rows[start:])
        needed = _extent(names) if names else width
        columns = [column[start:] for column in grid.columns]
        if width > len(columns):
            raise RecsysError(f"{self.origin} should have {width} columns, but has {len(columns)}")
        short = [
            Fault(np.asarray(column.is_null()), n, column, "the row ends before this column")
            for n, column in enumerate(columns[:needed])
            if column.null_count
        ]
        long = [
            Fault(~is_blank(column), n, column, f"the row has more than the table's {width} cells")
            for n, column in enumerate(columns[width:], width)
        ]
        return Table(self.origin, names, columns[:width], grid.places[start:], self.unit, short + long)

    def _without_blank_rows(self) -> "Grid":
        blank = np.flatnonzero(is_blank(self.columns[0]))
        for column in self.columns[1:]:
            if len(blank):
                blank = blank[is_blank(column.take(blank))]
        if not len(blank):
            return self
        keep = np.ones(len(self.places), bool)
        keep[blank] = False
        places = np.arange(1, len(keep) + 1) if isinstance(self.places, range) else self.places
        return Grid(self.origin, [column.filter(keep) for column in self.columns], places[keep], self.unit)


def is_blank(text: pa.Array | pa.ChunkedArray) -> Mask:
    return np.asarray(pc.equal(pc.binary_length(pc.utf8_trim(text, PADDING)), 0).fill_null(True))


def _find_start(rows: list[list[str]], known: frozenset[str]) -> tuple[int, bool]:
    """The table's first row, below any title, and whether that row is a header."""
    usual = mode(_filled(row) for row in rows)

    def is_data(row: list[str]) -> bool:
        # In a table of two columns, "Rows,120" may yet be a note above the header.
        return _filled(row) >= usual and any(map(_is_number, row if usual > 2 else row[:1]))

    above = rows[: next((n for n, row in enumerate(rows) if is_data(row)), len(rows))]
    named = [count_known(row, known) for row in above]
    if max(named, default=0) > 1:
        return named.index(max(named)), True

    least = min(2, max(map(_filled, rows)))  # a title fills one cell
    start = next(n for n, row in enumerate(rows) if _filled(row) >= least or _is_number(row[0]))
    first, below = rows[start], rows[start + 1 :]
    if count_known(first, known) > 1:
        return start, True
    numbered = len(first) > 2 and first == [str(n) for n in range(len(first))]
    if numbered and len(below) >= 8 and all(row[0] != "0" for row in below):
        return start + 1, False  # 0,1,2 is how pandas heads columns that have no names
    if any(map(_is_number, first)):  # data, unless it is the top of a matrix with numbered columns
        return start, (len(first) > 4 and not first[0]) or (len(first) > 2 and normal(first[0]) in known)
    over_numbers = any(
        (cells := [row[n] for row in below if n < len(row) and row[n]]) and all(map(_is_number, cells))
        for n, name in enumerate(first)
        if name
    )
    return start, over_numbers or count_known(first, known) > 0


def _usual_width(rows: list[list[str]]) -> int:
    """The length of most rows, less any separators that end them all."""
    return min(mode(map(len, rows)), max(map(_extent, rows)))


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _extent(row: list[str]) -> int:
    return max((n + 1 for n, cell in enumerate(row) if cell), default=0)
