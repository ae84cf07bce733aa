"""Whether an item can be had, from any of the ways in which shops say so."""

import math
import re
from contextlib import suppress
from typing import Any

import pyarrow as pa

from recsys.data.reader.names import normal
from recsys.data.side.attributes import as_text

_STOCK = (
    r"(is)?(available|instock)|availability(status)?|(stock|inventory)(quantity|qty|level|count|status)?"
    r"|(quantity|qty|units)(instock|available|onhand)|available(quantity|qty|stock)|variantinventoryqty"
)
_NO_STOCK = r"(is)?(outofstock|soldout|unavailable)"
_SOLD_OUT = r"outofstock|soldout|unavailable|discontinued|no(t|longer)?(instock|stock|available)"
_ON_SALE = r"instock|lowstock|availab|preorder|presale|backorder|madetoorder|onlineonly|instoreonly"
_ANSWERS = dict.fromkeys(("true", "t", "yes", "y"), 1) | dict.fromkeys(("false", "f", "no", "n"), 0)


def is_stock(name: str) -> bool:
    return bool(re.fullmatch(f"{_STOCK}|{_NO_STOCK}", normal(name)))


def in_stock(name: str, cell: Any) -> bool | None:
    """What a cell of a stock column says, if anything."""
    words = normal(str(cell))
    if re.search(f"{_SOLD_OUT}|{_ON_SALE}", words):
        return not re.search(_SOLD_OUT, words)
    with suppress(ValueError):
        if not math.isnan(count := float(_ANSWERS.get(words, str(cell).replace(",", "")))):
            return (count > 0) != bool(re.fullmatch(_NO_STOCK, normal(name)))
    return None


def stock_of(name: str, column: pa.Array) -> pa.Array | None:
    """1, 0 or null for each item. None unless the column is named for stock, and most cells are about it."""
    if not is_stock(name):
        return None
    text = as_text(column).dictionary_encode()
    said = pa.array([in_stock(name, cell) for cell in text.dictionary.to_pylist()], pa.bool_())
    flags = said.take(text.indices)
    return flags.cast(pa.int8()) if flags.null_count - text.null_count < len(column) / 2 else None
