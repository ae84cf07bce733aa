"""What the first cells of a column look like."""

import re
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.kinds import as_kinds
from recsys.data.options import DateOrder
from recsys.data.reader.cells import to_numbers
from recsys.data.reader.nested import is_list
from recsys.data.reader.table import is_blank, is_text
from recsys.data.times import YEAR_1980, is_given, readable_seconds

FEWEST_TO_JUDGE = 20
_MOST_KINDS = 40
_DATE = r"\d{4}[-/.] ?\d\d?[-/.] ?\d|\d[-/.] ?\d\d?[-/.] ?\d\d|\pL{3}\W+(\d+\W+)?\d{4}|\d:\d\d|\d-\pL{3}-\d"
_RATES = re.compile(r"(^|_)(rat(e[ds]?|ings?)|review(ed|s)?)($|_)")


def elements(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.list_flatten(column, recursive=True) if is_list(column) else column


def are_numbers(column: pa.ChunkedArray) -> bool:
    return bool(2 * np.isfinite(to_numbers(column, words=True)).sum() > (~is_blank(column)).sum())


def are_few(column: pa.ChunkedArray) -> bool:
    return not pa.types.is_nested(column.type) and len(pc.unique(column)) <= _MOST_KINDS


def like_ratings(column: pa.ChunkedArray) -> bool:
    distinct = np.unique(to_numbers(column))
    return 1 < len(distinct) <= min(11, len(column) / 4) and bool(np.nanmax(np.abs(distinct)) <= 10)


def like_times(column: pa.ChunkedArray, name: str = "") -> bool:
    readings = (readable_seconds(column, order, name)[0] for order in get_args(DateOrder))
    return any((times > YEAR_1980).sum() > 0.9 * is_given(column).sum() for times in readings)


def are_dates(column: pa.ChunkedArray) -> bool:
    """Written as dates. Unix times are not enough, since ids may be as large."""
    if is_text(column := elements(column)):
        return bool(pc.any(pc.match_substring_regex(column, _DATE)).as_py()) and like_times(column)
    return isinstance(column.type, pa.TimestampType) or bool(pa.types.is_date(column.type))


def rating_kinds(column: pa.ChunkedArray) -> list[str]:
    """The kinds of event whose names say that they bring a rating."""
    return [kind for kind in as_kinds(pc.unique(elements(column))).categories if _RATES.search(kind)]


def listed_in(column: pa.ChunkedArray, words: bool) -> tuple[str, str] | None:
    """A cell and its separator, if the cells are lists of ids. Ids without digits count only with `words`."""
    cells = [cell.strip() for cell in column.to_pylist() if cell] if is_text(column) else []
    for separator in ",|; ":
        rows = [[id.strip("[]{}'\" ") for id in cell.split(separator)] for cell in cells]
        if len(several := [row for row in rows if len(row) > 1]) < max(3, len(rows) / 5):
            continue
        firsts, others = {row[0] for row in rows}, [id for row in several for id in row[1:]]
        # The parts of one id, as in `shirt|red`, are few and keep their places.
        change_places = sum(id in firsts for id in others if id) > len(others) / 3 and max(map(len, rows)) > 2
        many = len(set(map(len, rows))) > 2 or max(map(len, rows)) > 4
        coded = all(re.fullmatch(r"\S*\d\S*", id) for row in several for id in row)
        if (many or change_places) if coded else (words and separator != " " and change_places):
            return max(cells, key=lambda cell: cell.count(separator)), separator
    return None
