"""Cells as numbers and as ids. Each distinct spelling is worked out once."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.ids import PADDING, canonical_ids
from recsys.data.reader.table import Fault, Table
from recsys.errors import RecsysError

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_PLAIN_SPELLINGS = (("−", "-"), ("^true$", "1"), ("^false$", "0"), (r"\b[ '](\d{3})\b", r"\1"))
_EXPONENT = r"^-?\d(?:\.(\d+))?[eE]\+(\d+)$"


def is_text(column: pa.Array | pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def to_numbers(column: pa.Array | pa.ChunkedArray, kind: str = "float64") -> NDArray[Any]:
    """Each cell's number, or NaN. True and False are 1 and 0, and a decimal mark may be a comma."""
    try:
        if isinstance(column, pa.Array) or column.num_chunks < 8:
            return np.asarray(column.cast(kind, safe=False))
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return np.concatenate(list(pool.map(lambda chunk: chunk.cast(kind, safe=False), column.chunks)))
    except pa.ArrowException:
        if not is_text(column):
            return np.full(len(column), np.nan, kind)
    distinct = pc.unique(column)
    text = pc.utf8_lower(pc.utf8_trim(pc.utf8_normalize(distinct, "NFKC"), PADDING))
    for old, new in (*_PLAIN_SPELLINGS, *_decimal_marks(text)):
        text = pc.replace_substring_regex(text, old, new)
    numbers = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None).cast(kind)
    return np.asarray(numbers.take(pc.index_in(column, distinct)))


def _decimal_marks(text: pa.Array) -> list[tuple[str, str]]:
    """Replacements that leave points only. 1,234 stays unreadable unless other cells settle its meaning."""

    def is_decimal(mark: str) -> bool:
        fraction = rf"\d[{mark}](\d{{1,2}}|\d{{4,}})$|^[+-]?0[{mark}]\d+$"
        return bool(pc.any(pc.match_substring_regex(text, fraction)).as_py())

    if is_decimal(","):
        return [(",", ".")] if is_decimal(".") else [(r"\.(\d{3})", r"\1"), (",", ".")]
    return [(r",(\d{3})", r"\1")] if is_decimal(".") else []


def to_ids(table: Table, position: int) -> tuple[pa.Array | pa.ChunkedArray, list[Fault]]:
    """A column's ids, and the rows that have none."""
    column = table.columns[position]
    if pa.types.is_integer(column.type) and not column.null_count:
        return column, []
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None)
    try:
        encoded = column.dictionary_encode().combine_chunks()
        ids = canonical_ids(encoded.dictionary)
    except (RecsysError, pa.ArrowException) as error:
        problem = error if isinstance(error, RecsysError) else f"values of type {column.type} are not ids"
        raise RecsysError(f"{table.origin}, column {table.label(position)}: {problem}") from error
    if pc.any(pc.match_substring_regex(ids, _EXPONENT)).as_py():
        ids = pa.array([_without_exponent(id) for id in ids.to_pylist()], pa.string())
    ids = pa.concat_arrays([ids, pa.array([""])])
    codes = encoded.indices.fill_null(len(ids) - 1).to_numpy()
    empty, rounded = np.asarray(pc.equal(ids, "").fill_null(False)), np.asarray(ids.is_null())
    faults = [table.fault(empty[codes], position, "the id is missing")]
    if rounded.any():
        faults.append(table.fault(rounded[codes], position, "the id has lost digits; save ids as text"))
    return pa.DictionaryArray.from_arrays(codes, ids.fill_null("")), faults


def _without_exponent(id: str) -> str | None:
    """NumPy writes 12 as 1.2e+01. A spreadsheet does so from 12 digits on, and drops some: that is None."""
    if not (match := re.match(_EXPONENT, id)):
        return id
    number, exponent = float(id), int(match[2])
    if abs(number) >= 2**53 or (exponent >= 11 and len(match[1] or "") < exponent):
        return None
    return str(int(number)) if number.is_integer() else id
