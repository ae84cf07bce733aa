"""The cells of a side table as text, numbers, dates, vectors or lists of labels, from any format."""

import ast
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.options import DateOrder
from recsys.data.reader.cells import to_numbers
from recsys.data.reader.names import TAGS, is_code, normal
from recsys.data.reader.nested import is_list
from recsys.data.reader.table import HEAD_ROWS, is_text
from recsys.data.times import readable_seconds

_MISSING = pa.array(["", "-", "?", "na", "n/a", "nan", "none", "null", "\\n", "(no genres listed)"])
_AMOUNT = r"^(?P<currency>\p{Sc}?) ?(?P<amount>-?\d[\d.,]*) ?(?P<unit>[\pL\p{Sc}%]*)$"
_DATE = r"^(\d{4}[/.-]\d\d?[/.-]\d|\w+[/., -]+\w+[/., -]+\d{4}($|\s+\d))"
BRACKETED = r"^\s*(\[.*\]|\{[^:]*\}|\(['\"].*\))\s*$"
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""


def as_text(column: pa.Array) -> pa.Array:
    """Empty is null. So are nested records and raw bytes, which describe nothing that we can use."""
    try:
        text = pc.utf8_normalize(column.cast(pa.string()), "NFC")
    except pa.ArrowException:
        return pa.nulls(len(column), pa.string())
    # Control characters go too, since titles are shown in terminals.
    text = pc.utf8_trim(pc.replace_substring_regex(text, r"[\pZ\p{Cc}]+", " "), " ")
    return pc.if_else(pc.equal(text, ""), None, text)


def as_numbers(name: str, column: pa.Array) -> NDArray[np.float64] | None:
    """A column's numbers or amounts in one unit [rows], or its vectors [rows, length].

    None unless most cells are such.
    """
    if is_code(name) or normal(name) in TAGS:
        return None
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return to_numbers(column)
    if (vectors := _vectors(column)) is not None:
        return vectors
    if is_text(column) and np.isfinite(numbers := to_numbers(column)).mean() > 0.5:  # spares the tidying
        return numbers
    text = as_text(column)
    enough = pc.count(present(text)).as_py() // 2 + 1
    if np.isfinite(numbers := to_numbers(text)).sum() >= enough:
        return numbers
    currency, amounts, unit = pc.extract_regex(text, _AMOUNT).flatten()
    one_unit = pc.count_distinct(pc.binary_join_element_wise(currency, unit, "")).as_py() == 1
    if one_unit and np.isfinite(numbers := to_numbers(amounts)).sum() >= enough:
        return numbers
    return None


def as_dates(name: str, text: pa.Array) -> tuple[NDArray[np.float64], DateOrder] | None:
    """A column's Unix seconds, and how they were read. None unless most cells are dates."""
    if is_code(name) or normal(name) in TAGS or share(text := present(text), _DATE) <= 0.5:
        return None
    for order in ("month-first", "day-first"):
        times, _ = readable_seconds(text, order)
        if np.isfinite(times).sum() > pc.count(text).as_py() / 2:
            return times, order
    return None


def as_labels(name: str, column: pa.Array, *, posted: bool = False) -> pa.Array:
    """Each cell as a list of labels. `NA` is one among codes such as `EU`, and in a post, which has null."""
    lists = column if is_list(column) else _split(name, as_text(column))
    rows, labels = pc.list_parent_indices(lists), lists.flatten()
    while is_list(labels):  # paths in a tree of categories
        rows, labels = rows.take(pc.list_parent_indices(labels)), labels.flatten()
    if pa.types.is_struct(labels.type) and "name" in labels.type.names:
        labels = pc.struct_field(labels, "name")
    labels = present(text := as_text(labels))
    if posted or share(labels, "^[A-Z]{2,5}$") >= 0.5:
        labels = pc.if_else(pc.equal(text, "NA"), text, labels)
    offsets = np.searchsorted(rows.filter(labels.is_valid()), np.arange(len(column) + 1))
    return pa.ListArray.from_arrays(offsets.astype(np.int32), labels.drop_null())


def could_be_tags(name: str, column: pa.Array) -> bool:
    """Whether a column lists short labels, and so could be the tags although it has another name."""
    if not (is_list(column) or (is_text(column) and share(column, rf"\||{BRACKETED}"))):
        return False
    labels = as_labels(name, column).flatten() if _vectors(column) is None else pa.array([], pa.string())
    return len(labels) > 0 and pc.mean(pc.utf8_length(labels)).as_py() < 30


def separator(name: str, text: pa.Array) -> str:
    """`|` separates labels. So do spaces in RecBole's sequences, and `,` or `;` in genres or tags."""
    if share(text, r"\|"):
        return r"\|"
    if name.endswith(":token_seq") and not share(text, ","):
        return r"[ |]"
    return "[,;|]" if normal(name) in TAGS else r"\|"


def _split(name: str, text: pa.Array) -> pa.Array:
    if share(present(text), BRACKETED) > 0.5:
        encoded = text.dictionary_encode()
        lists = pa.array(map(written_list, encoded.dictionary.to_pylist()), pa.list_(pa.string()))
        return lists.take(encoded.indices)
    return pc.split_pattern_regex(text, separator(name, text))


def written_list(cell: str) -> list[str]:
    """As Python, NumPy, JSON or PostgreSQL print a list. Of a list of records, it takes the names."""
    if names := re.findall(rf"""['"]name['"]: ?({_QUOTED})""", cell):
        return list(map(_unquoted, names))
    return [_unquoted(label) for label in re.findall(rf"{_QUOTED}|[^\s,\[\]{{}}()][^,\[\]{{}}]*", cell)]


def _unquoted(label: str) -> str:
    if label[0] not in "'\"":
        return label
    with suppress(SyntaxError, ValueError):
        if "\\" in label:  # JSON writes an emoji as two escapes, which UTF-16 joins
            text = ast.literal_eval(label.replace("\\/", "/"))
            return str(text).encode("utf-16", "surrogatepass").decode("utf-16")
    return label[1:-1]


def _vectors(column: pa.Array) -> NDArray[np.float64] | None:
    """Lists of numbers with fractions, most of one length. A row of another length is NaN."""
    if is_text(column):
        top = column.filter(pc.not_equal(column, ""))[:HEAD_ROWS]
        if share(top, r"^[\s\[({]*([-+\d.eE]*\d\.?[\s,;|]+){2,}[-+\d.eE]+[\s\])}]*$") <= 0.5:
            return None
        spaced = pc.replace_substring_regex(pc.utf8_trim(column, "[](){}\t\r\n "), "[,;|]", " ")
        column = pc.utf8_split_whitespace(spaced)
    if not is_list(column):
        return None
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    length = np.bincount(lengths[lengths > 1], minlength=1).argmax()
    numbers = to_numbers(column.filter(lengths == length).flatten())
    if not length or np.isfinite(numbers).mean() <= 0.5 or not (numbers % 1 > 0).any():
        return None
    vectors = np.full((len(column), length), np.nan)
    vectors[lengths == length] = numbers.reshape(-1, length)
    return vectors


def share(text: pa.Array, pattern: str) -> float:
    return float(pc.mean(pc.match_substring_regex(text, pattern).cast(pa.int8())).as_py() or 0)


def present(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.utf8_lower(text), _MISSING), None, text)
