"""A short cut for large files that a program wrote: Arrow parses their integer columns straight to integers.

That loses a cell's spelling, and 007 is not the id 7. So the result is accepted only if writing it out again
would take exactly the bytes that were read. Any other file gets None, and is then read as text.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recsys.data.reader import delimited
from recsys.data.reader.files import Bytes
from recsys.data.reader.table import Table
from recsys.errors import RecsysError

HEAD_BYTES = 1 << 15


def read_tidy(data: Bytes, origin: str, known: frozenset[str]) -> Table | None:
    head = data[:HEAD_BYTES].rpartition(b"\n")[0]
    if len(data) <= HEAD_BYTES or not head:
        return None
    try:
        text = head.decode("utf-8-sig")
        separator = delimited.find_separator(text, known)
        top = delimited.parse(text.encode(), origin, known, quoted=True, separator=separator).to_table(known)
    except (UnicodeDecodeError, RecsysError):
        return None
    kinds = [_likely_type(column) for column in top.columns]
    if set(kinds) == {pa.string()}:
        return None

    first_line = int(top.places[0])
    start = sum(map(len, head.splitlines(keepends=True)[: first_line - 1]))
    end = len(data) - HEAD_BYTES + len(data[-HEAD_BYTES:].rstrip(b"\r\n"))
    with ThreadPoolExecutor() as pool:
        # Arrow would read 0xF4240 as 1000000, which is just as long.
        untidy = pool.submit(lambda: any(data.find(mark, start) >= 0 for mark in (b'"', b"x", b"X")))
        columns = _parse(pa.py_buffer(data)[start:end], separator, kinds)
        if columns is None or untidy.result():
            return None
        cell_bytes = sum(pool.map(_spelled_length, columns))
    rows = len(columns[0])
    line_ends = rows - 1 + (_count_crlf(data, start, end) if head.endswith(b"\r") else 0)
    if cell_bytes + rows * (len(columns) - 1) * len(separator) + line_ends != end - start:
        return None
    return replace(top, columns=columns, places=range(first_line, first_line + rows), faults=[])


def _likely_type(top: pa.ChunkedArray) -> pa.DataType:
    if not pc.all(pc.ascii_is_decimal(top)).as_py():
        return pa.string()
    return pa.int32() if pc.max(pc.binary_length(top)).as_py() <= 7 else pa.int64()


def _parse(body: pa.Buffer, separator: str, kinds: list[pa.DataType]) -> list[pa.ChunkedArray] | None:
    """`::` is read as two separators around a column that is left out."""
    names = [str(n) for n in range((len(kinds) - 1) * len(separator) + 1)]
    types = dict(zip(names[:: len(separator)], kinds, strict=True))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=4 << 20),
            pyarrow.csv.ParseOptions(delimiter=separator[0], quote_char=False),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[]),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns)


def _count_crlf(data: Bytes, start: int, end: int) -> int:
    step = 1 << 20
    return sum(data[at : min(at + step + 1, end)].count(b"\r\n") for at in range(start, end, step))


def _spelled_length(column: pa.ChunkedArray) -> int:
    """The bytes that the cells take at their shortest. A negative number counts as one, so never adds up."""
    if column.type == pa.string():
        return int(pc.sum(pc.binary_length(column)).as_py())
    length = len(column)
    for chunk in map(np.asarray, column.chunks):
        power = 10
        while longer := np.count_nonzero(chunk >= power):
            length, power = length + int(longer), power * 10
    return length
