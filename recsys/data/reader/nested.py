"""Records and lists in a log: each field is a column with a dotted name, and each element is a row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.ids import contiguous, plain
from recsys.data.reader.table import BadRows, Cells, Table
from recsys.errors import RecsysError

_MOST_FIELDS = 1000  # beyond that, the keys are data rather than names


def is_list(column: pa.Array | pa.ChunkedArray) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def flattened(head: Table) -> Table:
    """A field of a list of records becomes a column of lists."""
    if not (names := head.names) or not any(pa.types.is_nested(column.type) for column in head.columns):
        return head
    found = [(n, *field) for n, name in enumerate(names) for field in _fields(name, head.columns[n])]
    parents, paths, columns = map(list, zip(*found, strict=True))

    def read(wanted: list[int]) -> tuple[Cells, Sequence[BadRows]]:
        needed = {parents[n] for n in wanted}
        whole = head.whole(needed)
        fields = {path: cells for n in needed for path, cells in _fields(names[n], whole.columns[n])}
        return {n: fields[paths[n]] for n in wanted}, whole.bad

    return replace(head, names=paths, columns=columns, read=read)


def _fields(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    if pa.types.is_struct(column.type) and 0 < len(column.type) <= _MOST_FIELDS:
        for field, cells in zip(column.type, column.flatten(), strict=True):
            yield from _fields(f"{name}.{field.name}", plain(cells))
    elif is_list(column) and not pa.types.is_map(column.type):
        offsets = np.append(0, np.cumsum(pc.list_value_length(column).fill_null(0)))
        for path, cells in _fields(name, plain(pc.list_flatten(column))):
            yield path, plain(pa.LargeListArray.from_arrays(offsets, contiguous(cells)))
    else:
        yield name, column


def exploded(table: Table) -> Table:
    """Lists side by side are read in step. An empty list leaves one row with a null."""
    lists = {n: cells for n, cells in enumerate(table.columns) if is_list(cells)}
    if not lists:
        return table
    lengths = {n: np.asarray(pc.list_value_length(cells).fill_null(0)) for n, cells in lists.items()}
    longest = np.maximum.reduce(list(lengths.values())).clip(1)
    rows = np.repeat(np.arange(len(table)), longest)
    columns = [cells if n in lists else cells.take(rows) for n, cells in enumerate(table.columns)]
    for n, length in lengths.items():
        if (uneven := (length > 0) & (length < longest)).any():
            labels = " and ".join(map(table.label, lists))
            raise RecsysError(f"{table.where(int(uneven.argmax()))}: the lists in {labels} differ in length")
        filled = length[rows] > 0
        columns[n] = plain(pc.list_flatten(lists[n]).take(pa.array(filled.cumsum() - 1, mask=~filled)))
    bad = [old._replace(rows=old.rows[rows], cells=old.cells and old.cells.take(rows)) for old in table.bad]
    return exploded(replace(table, columns=columns, bad=bad, place=lambda row: table.place(int(rows[row]))))
