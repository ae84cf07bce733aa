"""Delimited text as a table. The first lines show its form, and Arrow parses the columns that are wanted.

DuckDB's sniffer is no substitute: one short row, or a title above the header, and it silently takes the wrong
separator or header.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recsys.data.reader.cells import to_numbers
from recsys.data.reader.files import Bytes, File, as_cell, for_arrow, holds, shown
from recsys.data.reader.header import MOST_COLUMNS, extent, from_rows
from recsys.data.reader.names import count_known
from recsys.data.reader.quotes import with_plain_quotes
from recsys.data.reader.table import HEAD_ROWS, BadRows, Cells, Table, is_blank
from recsys.errors import RecsysError

_SEPARATORS = ("::", "\t", ";", ",", "|")  # where several fit equally well, the first
_UNIT_SEPARATOR = "\x1f"  # stands in for `::`, since parsers split at one character only
_HEAD_BYTES = 1 << 20
csv.field_size_limit(2**31 - 1)


def parse(data: Bytes, file: File, known: frozenset[str], quoted: bool, names: list[str] | None) -> Table:
    """Splits UTF-8 text into cells. `names` are for a layout that is known to have no header."""
    origin, separator = shown(file), _find_separator(data[:_HEAD_BYTES], known)
    quoted = quoted and separator != "::" and data.find(b'"') >= 0
    if separator == "::" and holds(data, "[^:]:[^:]|:::"):
        data, separator = bytes(data).replace(b"::", _UNIT_SEPARATOR.encode()), _UNIT_SEPARATOR
    if separator == " " and holds(data, r"(?m)^ |  "):
        data = re.sub(rb'(?m)("[^"]*")|^ +|( ) +', rb"\1\2", data)
    if quoted:
        data, quoted = with_plain_quotes(data, separator, origin)
    head = from_rows(origin, _rows(data[:_HEAD_BYTES], separator, quoted), known, names, HEAD_ROWS)

    def line_of(row: int) -> int:
        lines = (line for line, _ in _rows(data, separator, quoted) if line >= head.place(0))
        return next(islice(lines, row, None))

    def read(wanted: list[int]) -> tuple[Cells, list[BadRows]]:
        width, needed = len(head.columns), extent(head.names) if head.names else len(head.columns)
        above = data[:_HEAD_BYTES].splitlines(keepends=True)[: head.place(0) - 1]
        body = for_arrow(data, file)[sum(map(len, above)) :]
        cells = _columns(body, origin, separator, quoted, {*wanted, needed - 1}, width)
        if max(cells) >= width and _ends_in_titles(head):
            pieces = [cells.pop(n) for n in sorted(cells) if n >= width - 1]
            cells[width - 1] = pc.binary_join_element_wise(*pieces, separator, null_handling="skip")
        bad, too_short = [], "the row ends before this column"
        for n, column in cells.items():
            if n < needed and column.null_count:
                bad.append(BadRows(np.asarray(column.is_null()), too_short, n, column))
            elif n >= width:
                bad.append(BadRows(~is_blank(column), f"the row has more than {width} cells", n, column))
        return cells, bad

    return replace(head, read=read, place=line_of, unit="line")


def _find_separator(head: bytes, known: frozenset[str]) -> str:
    """What reveals a header, or else cuts most lines alike. Spaces, common in text, come last."""

    def fit(separator: str) -> tuple[int, int, int]:
        rows = _rows(head, separator, quoted=separator != "::")
        filled = list(islice((row for _, row in rows if "".join(row).strip()), HEAD_ROWS))
        names = max((count_known(row, known) for row in filled), default=0)
        width, alike = (Counter(map(len, filled)).most_common(1) or [(0, 0)])[0]
        return (names if names > 1 else 0), (alike if width > 1 else 0), names

    fits = {separator: fit(separator) for separator in _SEPARATORS if separator.encode() in head}
    best, spaces = max(fits, key=fits.__getitem__, default=","), fit(" ")[:2]
    header, alike, _ = fits.get(best, (0, 0, 0))
    return " " if not header and (all(spaces) or (any(spaces) and not alike)) else best


def _rows(data: Bytes, separator: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """The line at which each row starts, and its cells. Like Arrow, it passes over empty lines."""
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="ignore", newline="")
    lines = (line.replace(separator, _UNIT_SEPARATOR) for line in text) if separator == "::" else text
    delimiter = separator.replace("::", _UNIT_SEPARATOR)
    reader = csv.reader(lines, delimiter=delimiter, quotechar='"' if quoted else None, skipinitialspace=True)
    line = 1
    for cells in reader:
        if cells:
            yield line, cells
        line = reader.line_num + 1


def _columns(
    body: pa.Buffer, origin: str, separator: str, quoted: bool, wanted: set[int], width: int
) -> Cells:
    """The wanted columns, and those that long rows add beyond `width`. What a short row lacks is null."""
    quote, longest = quoted and '"', width
    parsing = pyarrow.csv.ParseOptions(delimiter=separator[0], quote_char=quote, newlines_in_values=quoted)
    parsing.pad_short_rows = True
    while longest <= 32 or _worth_padding(body, longest):
        # `::` is read as two separators around a column that is left out.
        names = list(map(str, range((longest - 1) * len(separator) + 1)))
        included = {n: names[n * len(separator)] for n in sorted({*wanted, *range(width, longest)})}
        reading = pyarrow.csv.ReadOptions(column_names=names, block_size=4 << 20)
        converting = pyarrow.csv.ConvertOptions(default_column_type=pa.string(), check_utf8=False)
        converting.include_columns = included.values()
        try:
            table = pyarrow.csv.read_csv(pa.BufferReader(body), reading, parsing, converting)
            return dict(zip(included, table.columns, strict=True))
        except pa.ArrowInvalid as error:
            if not (longer := re.search(r"Expected \d+ columns, got (\d+)", str(error))):
                raise RecsysError(f"cannot read {origin} as a table: {error}") from error
            longest = max(int(longer[1]) // len(separator), longest + 1)
    raise RecsysError(f"{origin} has a line of {longest:,} cells, far more than most of its lines")


def _worth_padding(body: pa.Buffer, width: int) -> bool:
    """Short rows are padded in memory, so one freak line may not make them all long."""
    lines = pc.count_substring_regex(as_cell(body), r"[\r\n]+")[0].as_py()
    return bool(width <= 2 * MOST_COLUMNS and width * lines < 4 * len(body) + 10**7)


def _ends_in_titles(head: Table) -> bool:
    """Where only the last column is text, further separators are part of it, as in Netflix's titles."""
    numeric = [np.isfinite(to_numbers(column)).mean() > 0.5 for column in head.columns]
    worded = pc.match_substring_regex(head.columns[-1], r"\pL\pL")
    return head.names is None and all(numeric[:-1]) and bool(pc.any(worded).as_py())
