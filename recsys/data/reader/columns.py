"""Which column holds the users, the items, the ratings, the times and the weights."""

from itertools import chain
from typing import get_args

import numpy as np
import pyarrow as pa

from recsys.data.options import DateOrder, ReadOptions
from recsys.data.reader.cells import to_numbers
from recsys.data.reader.header import WIDE_HINT
from recsys.data.reader.names import INDEX, TIERS, Role, normal
from recsys.data.reader.table import Table, counted, is_blank
from recsys.data.times import YEAR_1980, readable_seconds
from recsys.errors import RecsysError

_MOST_UNNAMED = 5
SAY_WHAT_IT_IS = (
    "Name ratings with --rating-column, and counts or durations with --weight-column, or give --no-ratings"
)


def find_columns(table: Table, options: ReadOptions, roles: tuple[Role, ...]) -> dict[Role, int]:
    """The position of each role's column, judged by the first rows. Only user and item must have one."""
    chosen: dict[Role, str | None] = {role: getattr(options, f"{role}_column") for role in roles}
    found = {role: position_of(table, name, f"--{role}-column") for role, name in chosen.items() if name}
    if len(set(found.values())) < len(found):
        raise RecsysError(f"{table.origin}: the same column is named for two purposes")
    for role in (role for role in roles if role not in found):
        free = [n for n in range(len(table.columns)) if n not in found.values()]
        position = _by_name(table, role, free) if table.names else _by_order(table, role, free, found)
        if position is not None:
            found[role] = position
    if missing := [role for role in ("user", "item") if role not in found]:
        flags = ", ".join(f"--{role}-column" for role in missing)
        raise RecsysError(
            f"{table.origin} has no {' or '.join(missing)} column; {_what_it_has(table)}. "
            f"Say which is which with {flags}" + (f"; {WIDE_HINT}" if len(table.columns) > 2 else "")
        )
    if "rating" in roles and not options.rating_column:
        _refuse_a_doubtful_rating(table, found)
    return {role: found[role] for role in roles if role in found}


def position_of(table: Table, name: str, flag: str) -> int:
    names = table.names or []
    if name in names:
        return names.index(name)
    if name.isdecimal() and 1 <= int(name) <= len(table.columns):
        return int(name) - 1
    if len(matches := [n for n, other in enumerate(names) if normal(other) == normal(name)]) == 1:
        return matches[0]
    raise RecsysError(f"{table.origin} has no column {name!r} for {flag}; {_what_it_has(table)}")


def _by_name(table: Table, role: Role, among: list[int]) -> int | None:
    names = [normal(name) for name in table.names or []]
    matches = next(filter(None, ([n for n in among if names[n] in tier] for tier in TIERS[role])), [])
    if len(matches) > 1 and role != "time":
        raise RecsysError(
            f"{table.origin}: columns {' and '.join(map(table.label, matches))} could each be the {role} "
            f"column; choose one with --{role}-column"
        )
    return matches[0] if matches else None


def _by_order(table: Table, role: Role, free: list[int], found: dict[Role, int]) -> int | None:
    """Without a header, the order is MovieLens's: user, item, rating, time."""
    if not free or len(table.columns) > _MOST_UNNAMED or role == "weight":
        return None
    if role == "rating":
        only_dates = len(free) == 1 and _like_dates(table.columns[free[0]])
        return None if only_dates or "weight" in found else free[0]
    if role != "time":
        return free[0]
    if (after := found.get("rating", 2) + 1) in free:  # there, times that are only an order will do
        column = table.columns[after]
        if str(column[0])[:1].isdigit() and not _like_ratings(column):
            return after
    return next((n for n in free if _like_dates(table.columns[n])), None)


def _refuse_a_doubtful_rating(table: Table, found: dict[Role, int]) -> None:
    free = [n for n in range(len(table.columns)) if n not in found.values()]
    if "rating" in found:
        rivals = [] if table.names else [n for n in free if _like_ratings(table.columns[n])]
        if rivals:
            raise RecsysError(
                f"{table.origin} has no header, and column {rivals[0] + 1} could be the rating as well as "
                f"column {found['rating'] + 1}; say which with --rating-column (and --time-column)"
            )
    elif "weight" not in found:
        if names := table.names:
            free = [n for n in free if normal(names[n]) not in (*INDEX, *chain(*TIERS["time"]))]
        if numeric := [table.label(n) for n in free if is_numeric(table.columns[n])]:
            raise RecsysError(
                f"{table.origin} has no known rating column, but has numbers or thumbs in column "
                f"{', '.join(numeric[:12])}. {SAY_WHAT_IT_IS}"
            )


def is_numeric(column: pa.ChunkedArray) -> bool:
    return bool(2 * np.isfinite(to_numbers(column, words=True)).sum() > (~is_blank(column)).sum())


def _like_ratings(column: pa.ChunkedArray) -> bool:
    distinct = np.unique(to_numbers(column))
    return 1 < len(distinct) <= min(11, len(column) / 4) and bool(np.nanmax(np.abs(distinct)) <= 10)


def _like_dates(column: pa.ChunkedArray) -> bool:
    readings = (readable_seconds(column, order)[0] for order in get_args(DateOrder))
    return any((times > YEAR_1980).mean() > 0.9 for times in readings)


def _what_it_has(table: Table) -> str:
    count = len(table.columns)
    if table.names is None:
        return f"it has {counted(count, 'column')} and no header"
    shown = ", ".join(table.label(n)[:40] for n in range(min(count, 12)))
    return f"its columns are {shown}" + (f" and {count - 12:,} more" if count > 12 else "")
