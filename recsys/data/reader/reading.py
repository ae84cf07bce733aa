"""From a table to ratings or to pairs, with every row checked."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.events import Events
from recsys.data.ids import canonical_ids
from recsys.data.options import ReadOptions
from recsys.data.reader.cells import to_ids, to_numbers
from recsys.data.reader.columns import WIDE_HINT, find_columns
from recsys.data.reader.table import Fault, Table, counted
from recsys.data.times import is_given, readable_seconds, seconds
from recsys.errors import RecsysError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    """A table's good rows, repeated pairs included, and the label of the column used for each role."""

    ratings: Events
    skipped: int
    columns: dict[str, str]
    unread_times: str | None


def to_ratings(table: Table, options: ReadOptions) -> Reading:
    at = find_columns(table, options, ("user", "item", "rating", "time"))
    users, user_faults = to_ids(table, at["user"])
    items, item_faults = to_ids(table, at["item"])
    values = to_numbers(table.columns[at["rating"]], "float32")
    unrated = table.fault(~np.isfinite(values), at["rating"], "the rating is not a finite number")
    faults = [*user_faults, *item_faults, unrated, *_totals_row(table, at["rating"], values)]
    good = table.good_rows(faults, options.skip_bad_rows)

    ratings, unread = Events.from_ids(users, items, values), None
    if "time" in at:
        times, problem = readable_seconds(table.columns[at["time"]], options.date_order)
        if problem:
            unread = f"{table.origin}, column {table.label(at['time'])}: {problem}"
            if (np.isnan(times) & is_given(table.columns[at["time"]]))[ratings.repeated()].any():
                raise RecsysError(unread)
        ratings = replace(ratings, times=None if np.isnan(times).all() else times)
    if not good.all():
        ratings = ratings.take(good).compact()
    if table.names is None and options.rating_column is None and (doubt := _doubt(ratings)):
        raise RecsysError(
            f"{table.origin} has no header, and does not look like rows of user, item and rating: {doubt}. "
            "Add a header, or give positions with --user-column, --item-column and --rating-column"
        )
    return Reading(
        ratings, len(table) - len(ratings), {role: table.label(n) for role, n in at.items()}, unread
    )


def to_pairs(table: Table, options: ReadOptions) -> tuple[pa.Array, pa.Array, NDArray[np.float64] | None]:
    at = find_columns(table, options, ("user", "item", "time"))
    users, user_faults = to_ids(table, at["user"])
    items, item_faults = to_ids(table, at["item"])
    good = table.good_rows(user_faults + item_faults, options.skip_bad_rows)
    if not good.all():
        log.warning("Skipped %s of %s", counted((~good).sum(), "bad row"), table.origin)
    timed = "time" in at and (table.names is not None or options.time_column)
    times = seconds(table.columns[at["time"]].filter(good), options.date_order) if timed else None
    return canonical_ids(users.filter(good)), canonical_ids(items.filter(good)), times


def _totals_row(table: Table, position: int, values: NDArray[np.float32]) -> list[Fault]:
    """A spreadsheet's last row may sum the rest, and would stretch the scale."""
    if len(table) < 3 or not any("total" in str(column[-1]).lower() for column in table.columns):
        return []
    if not np.isclose(values[-1], np.nansum(values[:-1], dtype=np.float64)):
        return []
    return [table.fault(np.arange(len(table)) == len(table) - 1, position, "this is a row of totals")]


def _doubt(ratings: Events) -> str | None:
    """Why columns that were taken by their order alone are probably something else."""
    values = ratings.ratings
    if values.max() > 100 and (values == values.round()).all():
        return f"the ratings would reach {values.max():,.0f}, like ids, counts or times"
    for role, vocabulary in (("user", ratings.users), ("item", ratings.items)):
        if pc.all(pc.match_substring_regex(vocabulary.ids, r"^-?\d{1,3}([.,]\d+)?$")).as_py() and (
            fractions := vocabulary.ids.filter(pc.match_substring_regex(vocabulary.ids, "[.,]"))
        ):
            return f"the {role} ids would include {fractions[0]}, like ratings"
    if len(ratings) < 8:
        return None
    one_row_each = len(ratings.users) == len(ratings)
    if one_row_each and ratings.times is not None and ratings.users.ids[0].as_py() == "0":
        return "the user ids would count the rows from 0, like an index"
    mostly_repeats = len(ratings) > 2 * len(ratings.users) * len(ratings.items)
    few_items = len(ratings.items) <= 11
    if (
        few_items
        and (one_row_each or mostly_repeats)
        and np.isin(to_numbers(ratings.items.ids), values).all()
    ):
        return f"the item ids would be the same numbers as the ratings; {WIDE_HINT}"
    return None
