"""The one reader of tables, which serves events, pairs and side tables alike."""

import io
import logging
import re
import zipfile
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from pydantic_core import from_json

from recsys.data.ids import contiguous, plain
from recsys.data.options import ReadOptions
from recsys.data.reader import delimited, files, matrices
from recsys.data.reader.files import File, explained, refuse_swelling, suffix
from recsys.data.reader.header import from_rows
from recsys.data.reader.names import count_known, known_names, normal
from recsys.data.reader.table import HEAD_ROWS, BadRows, Cells, Table, counted
from recsys.errors import RecsysError

log = logging.getLogger(__name__)

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods; xls


def read_table(file: File, options: ReadOptions, names: list[str] | None = None) -> Table:
    """Opens any supported form, told by its content. A layout without a header passes its `names`."""
    origin, known, data = files.shown(file), known_names(options), files.read_bytes(file)
    if data[:4] == b"PAR1" and (data[-4:] == b"PAR1" or suffix(file) == ".parquet"):
        return _from_parquet(files.for_arrow(data, file), origin)
    if data[:4] in _WORKBOOK_STARTS:
        return _from_workbook(bytes(data), origin, known)
    data = files.as_utf8(data, options.encoding, origin)
    if suffix(file) in (".json", ".jsonl", ".ndjson") or re.match(rb'\s*\{\s*"', data):
        return _from_json(bytes(data), origin, known)
    quoted = names is None and suffix(file) != ".dat"
    return delimited.parse(matrices.as_rows(data, origin), file, known, quoted, names)


def from_frame(frame: pd.DataFrame, origin: str = "the DataFrame") -> Table:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    names = _given_names(list(frame.columns))
    head = [to_arrow(series) for _, series in frame.iloc[:HEAD_ROWS].items()]
    return Table(origin, names, head, lambda wanted: ({n: to_arrow(frame.iloc[:, n]) for n in wanted}, []))


def to_arrow(cells: "pd.Series[Any] | list[Any]") -> pa.ChunkedArray:
    if isinstance(cells, pd.Series) and cells.dtype == np.float64:  # NaN stays, which spares a pass
        return plain(pa.array(cells.to_numpy()))
    try:
        return plain(pa.array(cells, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):  # mixed types, or integers beyond 64 bits
        if keys := dict.fromkeys(key for cell in cells if isinstance(cell, dict) for key in cell):
            records = [cell if isinstance(cell, dict) else {} for cell in cells]
            fields = [contiguous(to_arrow([record.get(key) for record in records])) for key in keys]
            return plain(pa.StructArray.from_arrays(fields, list(map(str, keys))))
        if all(cell is None or isinstance(cell, list) for cell in cells):
            elements = to_arrow([element for cell in cells for element in cell or ()])
            offsets = np.cumsum([0, *(len(cell or ()) for cell in cells)])
            return plain(pa.ListArray.from_arrays(offsets, contiguous(elements)))
        text = pd.Series(cells, dtype=object).map(str, na_action="ignore")
        return plain(pa.array(text, pa.string(), from_pandas=True))


def _given_names(labels: list[Any]) -> list[str] | None:
    names = [str(label).strip() for label in labels]
    return None if names == [str(position) for position in range(len(names))] else names


def _from_parquet(data: pa.Buffer, origin: str) -> Table:
    def cells(rows: pa.Table | pa.RecordBatch) -> Cells:
        found = {n: plain(rows[name]) for n, name in enumerate(stored) if name in rows.column_names}
        for index in ranges:
            found[len(stored)] = plain(pa.array(index["start"] + index["step"] * np.arange(len(rows))))
        return found

    def read(wanted: list[int]) -> tuple[Cells, list[BadRows]]:
        columns = [stored[n] for n in wanted if n < len(stored)]
        with explained(f"{origin} as Parquet", pa.ArrowException):
            return cells(pyarrow.parquet.read_table(pa.BufferReader(data), columns=columns)), []

    with explained(f"{origin} as Parquet", pa.ArrowException, KeyError):
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        refuse_swelling(origin, len(data), 4 * file.metadata.num_rows)
        stored = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        # pandas keeps an index of consecutive ids in the file's notes alone.
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        ranges = [index for index in indexes if isinstance(index, dict) and index["name"] is not None]
        head = cells(next(file.iter_batches(HEAD_ROWS, columns=stored), file.schema_arrow.empty_table()))
    names = _given_names([*stored, *(index["name"] for index in ranges)])
    return Table(origin, names, list(head.values()), read)


def _from_workbook(data: bytes, origin: str, known: frozenset[str]) -> Table:
    """Reads the first visible sheet with a known header, or else the one with the most rows."""
    import python_calamine as calamine

    def has_header(sheet: calamine.CalamineSheet) -> bool:
        return any(count_known(map(str, row), known) > 1 for row in sheet.to_python(nrows=HEAD_ROWS))

    with explained(f"{origin} as a workbook", calamine.CalamineError):
        if data.startswith(b"PK"):
            members = zipfile.ZipFile(io.BytesIO(data)).infolist()
            refuse_swelling(origin, len(data), sum(member.file_size for member in members))
        book = calamine.load_workbook(io.BytesIO(data))
        visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
        sheets = [sheet for sheet in loaded if sheet.start]
    if not sheets:
        raise RecsysError(f"{origin} is empty")
    sheet = next(filter(has_header, sheets), None) or max(sheets, key=lambda sheet: sheet.height)
    if len(sheets) > 1:
        log.info("Reading sheet %r, one of %d in %s", sheet.name, len(sheets), origin)
    # A sheet keeps 15 digits. A longer number is written with its exponent, and so is refused as an id.
    rows = ([f"{c:.15g}" if isinstance(c, float) else str(c) for c in row] for row in sheet.to_python())
    return from_rows(f"{origin} (sheet {sheet.name!r})", enumerate(rows, (sheet.start or [0])[0] + 1), known)


def _from_json(data: bytes, origin: str, known: frozenset[str]) -> Table:
    """One object a line, or one array of objects. Arrow's reader refuses a column that has 5 and "5"."""
    if isinstance(whole := re.match(rb"\s*\[", data) and _parse_json(data), list):
        unit, parsed = "record", dict(enumerate(whole, 1))
    else:
        lines = enumerate(data.splitlines(), 1)
        unit, parsed = "line", {number: _parse_json(line) for number, line in lines if line.strip()}
    broken = np.array([not isinstance(record, dict) for record in parsed.values()], bool)
    if broken.all():
        raise RecsysError(f"{origin} holds no JSON objects; write one a line, or one array of them")
    records = [record if isinstance(record, dict) else {} for record in parsed.values()]
    counts = Counter(key for record in records for key in record)
    names = [key for key, count in counts.items() if 100 * count > len(records) or normal(key) in known]
    if rare := counts.keys() - names:  # a column for each would cost rows × keys
        log.warning("Left out %s of %s, such as %r", counted(len(rare), "rare key"), origin, min(rare)[:40])

    def read(wanted: list[int]) -> tuple[Cells, list[BadRows]]:
        cells = {n: to_arrow([record.get(names[n]) for record in records]) for n in wanted}
        return cells, [BadRows(broken, "this is not a whole JSON object")]

    sample = records[:: 1 + len(records) // (5 * HEAD_ROWS)]  # the first records may lack some fields
    head = [to_arrow([record.get(name) for record in sample]) for name in names]
    return Table(origin, names, head, read, list(parsed).__getitem__, unit)


def _parse_json(text: bytes) -> object:
    try:
        return from_json(text)
    except ValueError:
        return None
