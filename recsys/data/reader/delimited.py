"""Delimited text as a grid of cells. Arrow parses it; this module finds the separator.

DuckDB's sniffer is no substitute: one short row, or a title above the header, and it silently takes the wrong
separator or header.
"""

import csv
import io
import re
from collections import Counter
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from recsys.data.reader.grid import SAMPLE_ROWS, Grid
from recsys.data.reader.names import count_known
from recsys.errors import RecsysError

MOST_COLUMNS = 4096
_SEPARATORS = ("::", "\t", ";", ",", "|")  # where several fit equally well, the first
_UNIT_SEPARATOR = "\x1f"  # stands in for `::`, since Arrow splits at one character only
_SAMPLE_BYTES = 120_000  # below the csv module's limit on one field


def parse(data: bytes, origin: str, known: frozenset[str], *, quoted: bool, separator: str | None) -> Grid:
    """Splits UTF-8 text into cells. The cells that a short row lacks are null."""
    sample = data[:_SAMPLE_BYTES].decode(errors="ignore")
    separator = separator or find_separator(sample, known)
    if separator == "::":
        data, separator, quoted = data.replace(b"::", _UNIT_SEPARATOR.encode()), _UNIT_SEPARATOR, False
    quoted = quoted and b'"' in data
    if separator == " ":
        data = _single_spaced(data)
    elif quoted and f'{separator} "' in sample:  # Arrow sees a quote only at the very start of a cell
        data = re.sub(rb'("[^"]*")|(%b) +' % re.escape(separator).encode(), rb"\1\2", data)

    columns = _read(data, origin, separator, quoted)
    if not quoted or not (breaks := _line_breaks(columns)).any():
        return Grid(origin, columns, range(1, len(columns[0]) + 1), "line")
    # A stray quote would swallow the lines that follow it.
    if line := _line_of_stray_quote(data, separator):
        if separator == "\t":  # many tab-separated files never quote
            return parse(data, origin, known, quoted=False, separator=separator)
        raise RecsysError(f'{origin}, line {line}: a quote is not closed; write "" for a quote within quotes')
    return Grid(origin, columns, np.cumsum(breaks + 1) - breaks, "line")


def find_separator(sample: str, known: frozenset[str]) -> str:
    """What reveals a header, or else cuts most lines alike. Spaces, common in text, come last."""

    def fit(separator: str) -> tuple[int, int]:
        rows = [row for row in _sample_rows(sample, separator) if "".join(row).strip()]
        names = max((count_known(row, known) for row in rows), default=0)
        width, alike = (Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]
        return (names if names > 1 else 0), (alike if width > 1 else 0)

    best = max(_SEPARATORS, key=fit)
    (header, alike), spaces = fit(best), fit(" ")
    return " " if not header and (all(spaces) or (any(spaces) and not alike)) else best


def _sample_rows(sample: str, separator: str) -> list[list[str]]:
    text = io.StringIO(sample.replace(separator, _UNIT_SEPARATOR), newline="")
    return list(islice(csv.reader(text, delimiter=_UNIT_SEPARATOR, skipinitialspace=True), SAMPLE_ROWS))


def _single_spaced(data: bytes) -> bytes:
    if not data.startswith(b" ") and b"  " not in data and b"\n " not in data:
        return data
    return re.sub(rb'(?m)("[^"\n]*")|^ +|( ) +', rb"\1\2", data)


def _read(data: bytes, origin: str, separator: str, quoted: bool) -> list[pa.ChunkedArray]:
    """As many columns as the longest row has, so that every line keeps its place."""
    sample = data[:_SAMPLE_BYTES].decode(errors="ignore")
    rows = _sample_rows(sample if quoted else sample.replace('"', "'"), separator)
    width = max(1, *map(len, rows))
    # Each further column costs memory in every row, so one freak line may not add many.
    limit = min(MOST_COLUMNS, width + 64)
    while width <= limit:
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=[str(n) for n in range(width)], block_size=4 << 20),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char=quoted and '"',
                    newlines_in_values=quoted,
                    ignore_empty_lines=False,
                    pad_short_rows=True,
                ),
                pyarrow.csv.ConvertOptions(default_column_type=pa.string(), check_utf8=False),
            )
            return list(table.columns)
        except pa.ArrowInvalid as error:
            if longer := re.search(r"Expected \d+ columns, got (\d+)", str(error)):
                width = max(int(longer[1]), width + 1)
            elif quoted and (line := _line_of_stray_quote(data, separator)):
                raise RecsysError(f"{origin}, line {line}: a quote is not closed") from error
            else:
                raise RecsysError(f"cannot read {origin} as a table: {error}") from error
    raise RecsysError(
        f"{origin} has a line of {width:,} cells, which is too many; "
        "a wide user × item matrix must be reshaped to one rating a row"
    )


def _line_breaks(columns: list[pa.ChunkedArray]) -> NDArray[np.int64]:
    """How many line breaks lie within the cells of each row."""
    breaks = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        texts = (chunk.buffers()[2].to_pybytes() for chunk in column.chunks)
        if any(b"\n" in text or b"\r" in text for text in texts):
            breaks += pc.count_substring_regex(column, r"\r\n?|\n").fill_null(0).to_numpy()
    return breaks


def _line_of_stray_quote(data: bytes, separator: str) -> int | None:
    """Where the first quoted cell starts that holds a line break and does not end as a cell should."""
    edge = re.escape(separator).encode() + rb"\r\n"
    for cell in re.finditer(rb'(?<![^%b])"((?:[^"]++|"")*+)(" *(?![^%b]))?' % (edge, edge), data):
        if cell[2] is None and re.search(rb"[\r\n]", cell[1]):
            return len(data[: cell.start() + 1].splitlines())
    return None
