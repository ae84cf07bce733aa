"""Cells as numbers and as ids. Each distinct spelling is worked out once."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.ids import PADDING, canonical_ids
from recsys.data.reader.table import HEAD_ROWS, BadRows, Table, is_text
from recsys.errors import RecsysError

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_PLAIN_SPELLINGS = (("−", "-"), ("^true$", "1"), ("^false$", "0"), (r"\b[ '](\d{3})\b", r"\1"))
_YES_AND_NO = (
    ("^((thumbs?.?)?up|yes|y|t|liked?|👍)$", "1"),
    ("^((thumbs?.?)?down|no|n|f|disliked?|👎)$", "0"),
)
_EXPONENT = r"^-?\d(?:\.(\d+))?[eE]\+(\d+)$"


def cast(column: pa.Array | pa.ChunkedArray, kind: pa.DataType | str) -> pa.Array | pa.ChunkedArray:
    """Arrow's cast, on every core. Failing is slow, so the first rows are tried first."""
    column[:HEAD_ROWS].cast(kind, safe=False)
    if isinstance(column, pa.Array) or column.num_chunks < 8:
        return column.cast(kind, safe=False)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return pa.chunked_array(pool.map(lambda chunk: chunk.cast(kind, safe=False), column.chunks))


def to_numbers(
    column: pa.Array | pa.ChunkedArray, kind: str = "float64", words: bool = False
) -> NDArray[Any]:
    """Each cell's number, or NaN. A decimal mark may be a comma.

    True and False are 1 and 0. With `words`, so are up and down, and yes and no.
    """
    with suppress(pa.ArrowException):
        return np.asarray(cast(column, kind))
    if not is_text(column):
        return np.full(len(column), np.nan, kind)
    distinct = pc.unique(column)
    text = pc.utf8_lower(pc.utf8_trim(pc.utf8_normalize(distinct, "NFKC"), PADDING))
    words = words and not pc.any(pc.match_substring_regex(text, r"^[2-9]$|\d\.[1-9]")).as_py()  # not stars
    for old, new in (*_PLAIN_SPELLINGS, *_decimal_marks(text), *(_YES_AND_NO if words else ())):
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


def to_ids(
    table: Table, position: int, missing: tuple[str, ...] = ()
) -> tuple[pa.Array | pa.ChunkedArray, list[BadRows]]:
    """A column's ids, the rows that have none or a `missing` one, and then any that have lost digits."""
    column = table.columns[position]
    with suppress(pa.ArrowInvalid):  # integers are encoded without hashing, but 007 is not the id 7
        if is_text(column) and not column.null_count:
            numbers = cast(column, pa.int64())
            has_sign_or_zero = pc.not_equal(column.filter(pc.less(column, "1")), "0")
            column = column if pc.any(has_sign_or_zero).as_py() else numbers
    if pa.types.is_integer(column.type) and not column.null_count and not missing:
        return column, [BadRows(np.broadcast_to(False, len(column)), "the id is missing")]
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
    ids = pa.concat_arrays([pc.if_else(pc.is_in(ids, canonical_ids(missing)), "", ids), pa.array([""])])
    codes = encoded.indices.fill_null(len(ids) - 1).to_numpy()
    empty, rounded = np.asarray(pc.equal(ids, "").fill_null(False)), np.asarray(ids.is_null())
    bad = [table.bad_cells(empty[codes], position, "the id is missing")]
    if rounded.any():
        bad.append(table.bad_cells(rounded[codes], position, "the id has lost digits; save ids as text"))
    return pa.DictionaryArray.from_arrays(codes, ids.fill_null("")), bad


def _without_exponent(id: str) -> str | None:
    """NumPy writes 12 as 1.2e+01. A spreadsheet does so from 12 digits on, and drops some: that is None."""
    if not (match := re.match(_EXPONENT, id)):
        return id
    number, exponent = float(id), int(match[2])
    if abs(number) >= 2**53 or (exponent >= 11 and len(match[1] or "") < exponent):
        return None
    return str(int(number)) if number.is_integer() else id
