"""The cells of a table as ids, ratings, weights and kinds, less the rows that are no events."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.ids import GUEST, PADDING
from recsys.data.kinds import as_kinds, canonical_kind
from recsys.data.options import ReadOptions
from recsys.data.reader.cells import to_ids, to_numbers
from recsys.data.reader.columns import Roles
from recsys.data.reader.names import Role
from recsys.data.reader.nested import exploded, is_list
from recsys.data.reader.table import BadRows, Table, is_blank, is_text

_OF_GUESTS: tuple[Role, ...] = ("visitor", "session")
_GROUPED = r"^-?[1-9]\d{0,2}\.\d{3}$"


def event_rows(head: Table, at: Roles, options: ReadOptions, more: list[int]) -> Table:
    """One row for each event, with the columns that have a role and `more`."""
    table = head.whole(wanted := {*at.values(), *more})
    unread = pa.chunked_array([pa.nulls(len(table))])  # some sources give all columns, and lists among them
    columns = [
        cells if n in wanted or not is_list(cells) else unread for n, cells in enumerate(table.columns)
    ]
    if options.item_separator and is_text(items := columns[at["item"]]):
        bare = pc.replace_substring_regex(items, r"""^\s*[\[{]|[\]}]\s*$|["']\B|\B["']""", "")
        columns[at["item"]] = pc.split_pattern(bare, options.item_separator)
    return exploded(replace(table, columns=columns))


def good_rows(table: Table, at: Roles, options: ReadOptions, listed: bool) -> tuple[pa.Table, int, int]:
    """A column for each role, how many rows are bad, and how many others are without an id."""
    columns = {role: table.columns[position] for role, position in at.items() if role != "visitor"}
    missing = options.missing_id or ()
    columns["user"], [no_user, *bad] = to_ids(table, at["user"], missing)
    columns["item"], [no_item, *rounded] = to_ids(table, at["item"], missing)
    bad += rounded
    for role in (role for role in _OF_GUESTS if role in at):
        visits, unusable = to_ids(table, at[role], missing)
        if role == "session":
            columns[role] = visits
        if (guests := no_user.rows & ~np.logical_or.reduce([cells.rows for cells in unusable])).any():
            made = pc.binary_join_element_wise(GUEST, visits.cast(pa.string()), "")
            columns["user"] = pc.if_else(guests, made, columns["user"].cast(pa.string())).dictionary_encode()
            no_user = no_user._replace(rows=no_user.rows & ~guests)
    if "rating" in at:
        columns["rating"], found = _to_ratings(table, at, options)
        bad += found
    if "weight" in at:
        columns["weight"], found = _to_weights(table, at["weight"])
        bad += found

    expected = None
    if no_user.rows.any() or no_item.rows.any():
        # An id that was likely to be missing is no fault: a log's page views have no item.
        expected = no_user.rows | no_item.rows if missing else no_item.rows & ("kind" in at or listed)
        expected &= ~np.logical_and.reduce([is_blank(table.columns[n]) for n in at.values()])
        bad = [lacking._replace(rows=lacking.rows & ~expected) for lacking in (no_user, no_item)] + bad
    good, skipped = table.good_rows(bad, options.skip_bad_rows)
    kept = good if expected is None else good & ~expected
    without_ids = np.count_nonzero(good) - np.count_nonzero(kept)
    return (pa.table(columns) if kept.all() else pa.table(columns).filter(kept)), skipped, int(without_ids)


def _to_weights(table: Table, position: int) -> tuple[NDArray[Any], list[BadRows]]:
    cells, bad = table.columns[position], []
    if is_text(cells):
        cells = pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")  # as accountants write -1
        pointed = cells.filter(pc.match_substring(cells, "."))
        if len(pointed) < len(cells) / 2 and pc.all(pc.match_substring_regex(pointed, _GROUPED)).as_py():
            grouped = np.asarray(pc.match_substring_regex(cells, r"\.\d\d0$").fill_null(False))
            bad.append(table.bad_cells(grouped, position, "the point may mark thousands; leave it out"))
    values = np.where(is_blank(cells), 1, to_numbers(cells, "float32"))
    return values, [table.bad_cells(~np.isfinite(values), position, "the weight is not a number"), *bad]


def _to_ratings(table: Table, at: Roles, options: ReadOptions) -> tuple[NDArray[Any], list[BadRows]]:
    """An empty cell, or the marker, is NaN: an event without a rating."""
    position, marker = at["rating"], options.unrated
    cells = table.columns[position]
    if options.rating_kind and any(options.rating_kind):
        rates = as_kinds(table.columns[at["kind"]]).isin(list(map(canonical_kind, options.rating_kind)))
        cells = pc.if_else(rates, cells, None)
    values = to_numbers(cells, "float32", words=True)
    unread = ~np.isfinite(values)
    if unread.any():
        unread &= ~is_blank(cells)
        if marker and is_text(cells):
            spelled = pc.utf8_lower(pc.utf8_trim(cells, PADDING))
            unread &= np.asarray(pc.not_equal(spelled, marker.lower()).fill_null(True))
    if marker:
        values = np.where(values == to_numbers(pa.array([marker]), "float32"), np.nan, values)
    problem = "the rating is neither a finite number nor the --unrated mark"
    if unread.all():
        problem += "; events without ratings need --no-ratings, and their kinds --kind-column"
    bad = [table.bad_cells(unread, position, problem)]
    # A spreadsheet's last row may sum the rest, and would stretch the scale.
    says_total = len(table) > 2 and any("total" in str(column[-1]).lower() for column in table.columns)
    if says_total and np.isclose(values[-1], np.nansum(values[:-1], dtype=np.float64)):
        last_row = np.arange(len(table)) == len(table) - 1
        bad.append(table.bad_cells(last_row, position, "this is a row of totals"))
    return values, bad
