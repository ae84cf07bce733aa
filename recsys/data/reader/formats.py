"""The one reader of tables, which serves ratings, pairs and side tables alike."""

import io
import logging
import re
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic_core import from_json

from recsys.data.options import ReadOptions
from recsys.data.reader import delimited
from recsys.data.reader.files import File, as_utf8, read_bytes, suffix
from recsys.data.reader.grid import SAMPLE_ROWS, Grid, is_blank
from recsys.data.reader.names import count_known, known_names
from recsys.data.reader.table import Fault, Table
from recsys.data.reader.tidy import read_tidy
from recsys.errors import RecsysError

log = logging.getLogger(__name__)

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods; xls


def read_table(
    source: File | pd.DataFrame,
    options: ReadOptions,
    *,
    separator: str | None = None,
    names: list[str] | None = None,
) -> Table:
    """Reads any supported form, told by its content. A fixed layout passes its `separator` and `names`."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "the DataFrame")
    origin, known = str(source), known_names(options)
    if isinstance(source, Path) and source.is_dir():
        return _read_parquet(source, origin)
    data = read_bytes(source)
    if data[:4] == b"PAR1" and (data[-4:] == b"PAR1" or suffix(source) == ".parquet"):
        return _read_parquet(pa.BufferReader(pa.py_buffer(data)), origin)
    if data[:4] in _WORKBOOK_STARTS:
        return _read_workbook(bytes(data), origin, known)
    is_json = suffix(source) in (".json", ".jsonl", ".ndjson") or re.match(rb'\s*\{\s*"', data)
    if not (is_json or names or options.encoding) and (table := read_tidy(data, origin, known)):
        return table
    data = as_utf8(bytes(data), options.encoding, origin)
    if not data:
        raise RecsysError(f"{origin} is empty")
    if is_json:
        return _read_json(data, origin)
    quoted = names is None and suffix(source) != ".dat"
    grid = delimited.parse(data, origin, known, quoted=quoted, separator=separator)
    del data
    return grid.to_table(known, names)


def _from_frame(frame: pd.DataFrame, origin: str) -> Table:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    names = [str(name).strip() for name in frame.columns]
    numbered = names == [str(position) for position in range(len(names))]
    columns = [_to_arrow(series) for _, series in frame.items()]
    return Table(origin, None if numbered else names, columns, range(1, len(frame) + 1))


def _to_arrow(series: "pd.Series[Any]") -> pa.ChunkedArray:
    try:
        column = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # mixed types, or integers beyond 64 bits
        column = pa.array(series.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
    column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    is_text = column.type in (pa.large_string(), pa.string_view(), pa.null())
    return column.cast(pa.string()) if is_text and column.nbytes < 2**31 else column


def _read_parquet(source: Path | pa.BufferReader, origin: str) -> Table:
    try:
        return _from_frame(pd.read_parquet(source, dtype_backend="pyarrow"), origin)
    except (pa.ArrowException, OSError) as error:
        raise RecsysError(f"cannot read {origin} as Parquet: {error}") from error


def _read_workbook(data: bytes, origin: str, known: frozenset[str]) -> Table:
    """Reads the first visible sheet with a known header, or else the one with the most rows."""
    import python_calamine as calamine

    try:
        book = calamine.load_workbook(io.BytesIO(data))
        visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
        sheets = [sheet for sheet in loaded if sheet.start]
    except calamine.CalamineError as error:
        raise RecsysError(f"cannot read {origin} as a workbook: {error}") from error
    if not sheets:
        raise RecsysError(f"{origin} is empty")
    headed = (
        sheet
        for sheet in sheets
        if any(count_known(map(str, row), known) > 1 for row in sheet.to_python(nrows=SAMPLE_ROWS))
    )
    sheet = next(headed, None) or max(sheets, key=lambda sheet: sheet.height)
    if len(sheets) > 1:
        log.info("Reading sheet %r, one of %d in %s", sheet.name, len(sheets), origin)
    rows = sheet.to_python(skip_empty_area=False)
    columns = [pa.chunked_array([[_cell_text(cell) for cell in cells]]) for cells in zip(*rows, strict=True)]
    used = list(dropwhile(lambda column: is_blank(column).all(), columns)) or columns
    return Grid(f"{origin} (sheet {sheet.name!r})", used, range(1, len(rows) + 1), "row").to_table(known)


def _cell_text(cell: object) -> str:
    # A sheet keeps 15 digits. A longer number is written with its exponent, and so is refused as an id.
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _read_json(data: bytes, origin: str) -> Table:
    """One object a line, or one array of objects. Arrow's reader refuses a column that has 5 and "5"."""
    if isinstance(whole := re.match(rb"\s*\[", data) and _parse_json(data), list):
        unit, records = "record", dict(enumerate(whole, 1))
    else:
        lines = enumerate(data.splitlines(), 1)
        unit, records = "line", {number: _parse_json(line) for number, line in lines if line.strip()}
    broken = np.array([not isinstance(record, dict) for record in records.values()], bool)
    if broken.all():
        raise RecsysError(f"{origin} holds no JSON objects; write one a line, or one array of them")
    frame = pd.DataFrame([r if isinstance(r, dict) else {} for r in records.values()], dtype=object)
    fault = Fault(broken, None, pa.chunked_array([pa.nulls(len(frame))]), "this is not a whole JSON object")
    return replace(_from_frame(frame, origin), places=np.array(list(records)), unit=unit, faults=[fault])


def _parse_json(text: bytes) -> object:
    try:
        return from_json(text)
    except ValueError:
        return None
