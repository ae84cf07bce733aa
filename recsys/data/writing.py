"""Tables out: CSV that is safe to open in a spreadsheet, or Parquet."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from recsys.data.atomic import replacing
from recsys.errors import RecsysError

_FORMULA = r"^[\t\r]|^\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]"  # the last four are the full-width forms
# Without a call, an operator or a link, these have nothing to run: -5, +4.5, @ann, -Xk3_a.
_INERT = r"^[+\-@][\pL\pN_.\- ]*$"


@dataclass(frozen=True)
class Written:
    rows: int
    neutralised: int


def write_table(path: str | os.PathLike[str], batches: Iterable[pd.DataFrame]) -> Written:
    """Streams batches with the same columns to a file, which is replaced only once all are written."""
    path = Path(path)
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise RecsysError(f"cannot write {path}: its name must end in .csv or .parquet")
    write = _write_csv if path.suffix.lower() == ".csv" else _write_parquet
    with replacing(path) as draft:
        return write(draft, *_tables(batches))


def _tables(batches: Iterable[pd.DataFrame]) -> tuple[pa.Schema, Iterator[pa.Table]]:
    """The batches under one schema. A column that is empty in the first batch is taken to be text."""
    tables = (pa.Table.from_pandas(batch, preserve_index=False) for batch in batches)
    first = next(tables, pa.table({}))
    schema = pa.schema((field.name, _plain(field.type)) for field in first.schema)
    return schema, (table.cast(schema) for table in chain([first], tables))


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    return pa.string() if kind in (pa.null(), pa.large_string()) else kind


def _write_parquet(path: Path, schema: pa.Schema, tables: Iterator[pa.Table]) -> Written:
    rows = 0
    with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for table in tables:
            writer.write_table(table)
            rows += len(table)
    return Written(rows, 0)


def _write_csv(path: Path, schema: pa.Schema, tables: Iterator[pa.Table]) -> Written:
    rows = neutralised = 0
    with path.open("wb") as file:
        file.write(pd.DataFrame(columns=schema.names).to_csv(index=False, lineterminator="\n").encode())
        for table in tables:
            quoting = "none"
            for position, column in enumerate(table.columns):
                if column.type != pa.string():
                    continue
                text, count = _neutralise(column)
                table = table.set_column(position, schema.field(position), text)
                neutralised += count
                # Arrow quotes every string or none. Some spreadsheets also split at ; and tabs.
                if pc.any(pc.match_substring_regex(text, '[",;\t\r\n]')).as_py():
                    quoting = "needed"
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
            pyarrow.csv.write_csv(table, file, options)
            rows += len(table)
    return Written(rows, neutralised)


def _neutralise(text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, int]:
    """Puts an apostrophe, a spreadsheet's mark for plain text, before each cell that it would run."""
    risky = pc.match_substring_regex(text, _FORMULA)
    if not pc.any(risky).as_py():
        return text, 0
    risky = pc.and_not(risky, pc.match_substring_regex(text, _INERT))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text), pc.sum(risky).as_py()
