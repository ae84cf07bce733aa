"""From tables to events or to pairs, with every row checked."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.events import Events
from recsys.data.ids import PADDING, canonical_ids
from recsys.data.odd_ratings import odd_values, tally
from recsys.data.options import ReadOptions
from recsys.data.reader.cells import to_ids, to_numbers
from recsys.data.reader.columns import SAY_WHAT_IT_IS, find_columns, is_numeric
from recsys.data.reader.header import WIDE_HINT
from recsys.data.reader.names import INDEX, ROLE_OF, TIERS, Role, normal
from recsys.data.reader.parts import joined
from recsys.data.reader.table import BadRows, Mask, Table, is_blank, is_text
from recsys.data.summary import Dataset
from recsys.data.times import Seconds, is_given, readable_seconds
from recsys.errors import RecsysError

log = logging.getLogger(__name__)

Keep = Callable[[pa.Array], Mask]
Columns = dict[Role, pa.ChunkedArray]


def to_events(tables: Iterable[Table], options: ReadOptions, name: str, keep: Keep | None) -> Dataset:
    roles: list[Role] = [role for role in TIERS if role != "rating" or options.ratings]
    head, at, columns, tallies, skipped = _read(tables, options, tuple(roles), keep)
    ratings, weights = columns.get("rating"), columns.get("weight")
    events = Events.from_ids(columns["user"], columns["item"], ratings, weights=weights)
    unread = None
    if "time" in at:
        times, problem = readable_seconds(columns["time"], options.date_order, head.label(at["time"]))
        if problem:
            unread = f"{name}, column {head.label(at['time'])}: {problem}"
            if (np.isnan(times) & is_given(columns["time"]) & events.rated)[events.repeated()].any():
                raise RecsysError(unread)  # which of a pair's ratings is the latest depends on it
        events = replace(events, times=None if np.isnan(times).all() else times)
    del columns, ratings, weights

    if "rating" in at and len(events) and not options.rating_column:
        _refuse_other_data(head, at, events)
    if tallies:
        values, counts = (np.concatenate(arrays) for arrays in zip(*tallies, strict=True))
        distinct, position = np.unique(values, return_inverse=True)
        totals = np.bincount(position, counts).astype(np.int64)
        if len(odd := odd_values(distinct, totals, options, f"{name}, column {head.label(at['rating'])}")):
            events = events.take(~np.isin(events.ratings, odd)).compact()
            skipped += int(totals[np.isin(distinct, odd)].sum())

    single = events.without_repeats()
    names = head.names or [str(n + 1) for n in range(len(head.columns))]
    labels: dict[str, str] = {role: names[n] or str(n + 1) for role, n in at.items()}
    return Dataset(
        single,
        name=name,
        duplicates=len(events) - len(single),
        skipped=skipped,
        unread_times=unread,
        columns=labels,
        unused=[
            other for n, other in enumerate(names) if n not in at.values() and normal(other) not in INDEX
        ],
        order_assumed=head.names is None and not (options.user_column or options.item_column),
    )


def to_pairs(tables: Iterable[Table], options: ReadOptions) -> tuple[pa.Array, pa.Array, Seconds | None]:
    head, at, columns, _, _ = _read(tables, options, ("user", "item", "time"), None)
    times = None
    if "time" in at:
        times, problem = readable_seconds(columns["time"], options.date_order, head.label(at["time"]))
        if problem:
            log.warning("Left out times of %s: %s", head.origin, problem)
    return canonical_ids(columns["user"]), canonical_ids(columns["item"]), times


def _read(
    tables: Iterable[Table], options: ReadOptions, roles: tuple[Role, ...], keep: Keep | None
) -> tuple[Table, dict[Role, int], Columns, list[Any], int]:
    """The first part's head and roles, all good rows, each part's tally, and the count of bad rows."""
    parts: list[pa.Table] = []
    tallies, skipped = [], 0
    for head in tables:
        at = find_columns(head, options, roles)
        if not parts:
            first, first_at = Table(head.origin, head.names, head.columns), at  # lets go of the file
        elif list(map(head.label, at.values())) != list(map(first.label, first_at.values())):
            raise RecsysError(f"{head.origin} does not have the same columns as {first.origin}")
        part, bad = _good_rows(head.whole(at.values()), at, options)
        skipped += bad
        if "rating" in at:  # of all users, so that every process judges the ratings alike
            tallies.append(tally(np.asarray(part["rating"])))
        parts.append(part if keep is None else _kept(part, keep))
    return first, first_at, {role: joined([part[role] for part in parts]) for role in at}, tallies, skipped


def _kept(part: pa.Table, keep: Keep) -> pa.Table:
    part = part.filter(np.asarray(keep(canonical_ids(part["user"]))))
    for n in (0, 1):  # a dictionary would hold on to the ids of the rows that went
        if pa.types.is_dictionary(part[n].type):
            part = part.set_column(n, part.column_names[n], part[n].cast(pa.string()).dictionary_encode())
    return part


def _good_rows(table: Table, at: dict[Role, int], options: ReadOptions) -> tuple[pa.Table, int]:
    columns: Columns = {}
    bad = []
    for role, position in at.items():
        if role in ("user", "item"):
            columns[role], found = to_ids(table, position)
        elif role == "rating":
            columns[role], found = _to_ratings(table, position, options.unrated)
        elif role == "weight":
            columns[role], found = _to_weights(table, position)
        else:
            columns[role], found = table.columns[position], []
        bad += found
    good, skipped = table.good_rows(bad, options.skip_bad_rows)
    return (pa.table(columns) if good.all() else pa.table(columns).filter(good)), skipped


def _to_ratings(table: Table, position: int, marker: str | None) -> tuple[NDArray[Any], list[BadRows]]:
    """An empty cell, or the marker, is NaN: an event without a rating."""
    cells = table.columns[position]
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
        problem += "; events without ratings need --no-ratings"
    bad = [table.bad_cells(unread, position, problem)]
    # A spreadsheet's last row may sum the rest, and would stretch the scale.
    says_total = len(table) > 2 and any("total" in str(column[-1]).lower() for column in table.columns)
    if says_total and np.isclose(values[-1], np.nansum(values[:-1], dtype=np.float64)):
        last_row = np.arange(len(table)) == len(table) - 1
        bad.append(table.bad_cells(last_row, position, "this is a row of totals"))
    return values, bad


def _to_weights(table: Table, position: int) -> tuple[NDArray[Any], list[BadRows]]:
    values = np.where(is_blank(table.columns[position]), 1, to_numbers(table.columns[position], "float32"))
    unread = ~(np.isfinite(values) & (values >= 0))
    return values, [table.bad_cells(unread, position, "the weight is not a number of 0 or more")]


def _refuse_other_data(head: Table, at: dict[Role, int], events: Events) -> None:
    """Checks the guess at the rating column against all of the data."""
    if head.names is None and (doubt := _doubt(events)):
        raise RecsysError(
            f"{head.origin} has no header, and does not look like rows of user, item and rating: {doubt}. "
            f"Give positions with --user-column and --item-column. {SAY_WHAT_IT_IS}"
        )
    named = [n for n, name in enumerate(head.names or ()) if ROLE_OF.get(normal(name)) == "rating"]
    rivals = [head.label(n) for n in named if n not in at.values() and is_numeric(head.columns[n])]
    if rivals and len(events) > 2 * len(events.items):
        of_item = np.empty(len(events.items), np.float32)
        of_item[events.item_rows] = events.ratings
        if np.array_equal(of_item[events.item_rows], events.ratings, equal_nan=True):
            raise RecsysError(
                f"{head.origin}: column {head.label(at['rating'])} is the same throughout each item, like "
                f"an average; choose it or {rivals[0]} with --rating-column"
            )


def _doubt(events: Events) -> str | None:
    """Why columns that were taken by their order alone are probably something else."""
    values = events.ratings[events.rated]
    if values.max(initial=0) > 100 and (values > 100).mean() > 0.05 and (values == values.round()).all():
        return f"the ratings would reach {values.max():,.0f}, like ids, counts or times"
    for role, vocabulary in (("user", events.users), ("item", events.items)):
        fractions = vocabulary.ids.filter(pc.match_substring_regex(vocabulary.ids, "[.,]"))
        if fractions and pc.all(pc.match_substring_regex(vocabulary.ids, r"^-?\d{1,3}([.,]\d+)?$")).as_py():
            return f"the {role} ids would include {fractions[0]}, like ratings"
    if len(events) < 8:
        return None
    one_row_each = len(events.users) == len(events)
    if one_row_each and events.times is not None and events.users.ids[0].as_py() == "0":
        return "the user ids would count the rows from 0, like an index"
    mostly_repeats = len(events) > 2 * len(events.users) * len(events.items)
    few_items = len(events.items) <= 11 and (one_row_each or mostly_repeats)
    if few_items and np.isin(to_numbers(events.items.ids), values).all():
        return f"the item ids would be the same numbers as the ratings; {WIDE_HINT}"
    return None
