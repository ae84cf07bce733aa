"""Answers as DataFrames. For a list of ten items, pandas' usual constructor costs as much as the ranking."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

_TEXT: Any = pd.StringDtype("pyarrow", na_value=np.nan)


def frame(columns: Mapping[str, Any], unknown_items: list[str] | None = None) -> pd.DataFrame:
    """From numpy arrays, Arrow arrays and lists. `attrs` notes rated items that the model does not know."""
    blocks = [(_block(column), np.array([position])) for position, column in enumerate(columns.values())]
    rows = pd.RangeIndex(len(next(iter(columns.values()))))
    answer: pd.DataFrame = create_dataframe_from_blocks(blocks, rows, _header(*columns).view())
    answer.attrs["unknown_items"] = unknown_items or []
    return answer


@cache
def _header(*names: str) -> "pd.Index[str]":
    return pd.Index(names)


def _block(column: Any) -> Any:
    if isinstance(column, list):
        return np.fromiter(column, object, len(column))[None]
    if isinstance(column, np.ndarray):
        return column[None]
    if pa.types.is_integer(column.type):
        return np.array(column)[None]
    return _TEXT.__from_arrow__(column)
