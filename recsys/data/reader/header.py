"""From rows of text cells to a table: where it starts, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice, zip_longest
from statistics import mode

import pyarrow as pa

from recsys.data.ids import PADDING
from recsys.data.reader.names import count_known, normal
from recsys.data.reader.table import HEAD_ROWS, Table
from recsys.errors import RecsysError

MOST_COLUMNS = 4096
WIDE_HINT = "a wide user × item matrix must first be reshaped to one rating a row (pandas: melt)"
_is_number = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?").fullmatch


def from_rows(
    origin: str,
    numbered: Iterable[tuple[int, list[str]]],
    known: frozenset[str],
    names: list[str] | None = None,
    most: int | None = None,
) -> Table:
    """`known` names mark a row as the header. `names` are for a layout that is known to have none."""
    trimmed = ((place, [cell.strip(PADDING) for cell in row]) for place, row in numbered)
    if not (filled := dict(islice(((place, row) for place, row in trimmed if any(row)), most))):
        raise RecsysError(f"{origin} is empty")
    places, rows = list(filled), list(filled.values())
    start, has_header = (0, False) if names else _find_start(rows[:HEAD_ROWS], known)
    if has_header:  # a few nameless columns may hold notes, but a spreadsheet can add thousands
        names, start = rows[start][: extent(rows[start]) + 4], start + 1
    places, rows = places[start:], rows[start:]
    lengths = Counter(map(len, rows))
    if not names and len(lengths) > 3 and 2 * max(lengths.values()) < len(rows):
        raise RecsysError(
            f"{origin} has lines of {min(lengths)} to {max(lengths)} cells, as if each line were a user "
            "and a list of their items. Write one event a line; or put a tab after the user, and give "
            "--item-separator"
        )
    width = len(names) if names else min(mode(map(len, rows)), max(map(extent, rows)))
    if width > MOST_COLUMNS:
        raise RecsysError(f"{origin} has {width:,} columns, which is too many; {WIDE_HINT}")
    cells = islice(zip_longest([None] * width, *rows), width)
    columns = [pa.chunked_array([column[1:]], pa.string()) for column in cells]
    return Table(origin, names, columns, place=places.__getitem__)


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


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def extent(row: list[str]) -> int:
    """The length of a row, less the empty cells that end it."""
    return max((n + 1 for n, cell in enumerate(row) if cell), default=0)
