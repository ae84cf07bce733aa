"""Checks of the columns' roles against all of the rows. Where those contradict a guess, the user is asked."""

import shlex
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.events import Events
from recsys.data.ids import Vocabulary
from recsys.data.options import ReadOptions
from recsys.data.reader.cells import to_numbers
from recsys.data.reader.columns import SAY_WHAT_IT_IS, Roles, named_as
from recsys.data.reader.header import WIDE_HINT
from recsys.data.reader.names import ROLE_OF, TITLES, Role, is_code, normal
from recsys.data.reader.nested import is_list
from recsys.data.reader.table import HEAD_ROWS, Table, is_blank
from recsys.data.reader.values import FEWEST_TO_JUDGE, are_numbers
from recsys.errors import RecsysError

_MARKER = (
    r"(?i)^[(<\[#]?(n/?a|nan|nil|null|none|undefined|unknown|missing|not.?set|anon(ymous)?|guest|\\N|-1|[0?-]+)"
    r"[)>\]]?$"
)
_SAMPLE = 100_000


def rivals_of(head: Table, at: Roles, options: ReadOptions) -> dict[int, Role]:
    """The other columns that may hold the true ids of the users or the items."""
    rivals: dict[int, Role] = {}
    if names := head.names:
        free = [n for n in range(len(names)) if n not in at.values() and not is_list(head.columns[n])]
        ids = [n for n in free if is_code(names[n]) or normal(names[n]).endswith("email")]
        if not options.item_column:
            by_title = _holds_titles(head, at["item"])
            rivals |= dict.fromkeys(ids if by_title else named_as(head, "item", ids), "item")
        if not options.user_column:
            browsers = named_as(head, "visitor", ids)
            rivals |= {n: "user" for n in named_as(head, "user", ids) if n not in browsers}
    return rivals


def _holds_titles(table: Table, position: int) -> bool:
    name, cells = (table.names or [])[position], table.columns[position][:HEAD_ROWS].to_pylist()
    has_words = sum(" " in str(cell) for cell in cells) > len(cells) / 2
    return normal(name) in TITLES or (has_words and not is_code(name))


def refuse_a_wrong_id(table: Table, at: Roles, rival: int, role: Role) -> None:
    session = at.get("session") if role == "user" else None
    occasions = np.arange(len(table)) if session is None else table.columns[session]
    ours, theirs = table.columns[at[role]], table.columns[rival]
    rows = pa.table({"ours": ours, "theirs": theirs, "occasion": occasions})
    rows = rows.filter(~is_blank(ours) & ~is_blank(theirs))

    def distinct(*names: str) -> int:
        return len(rows.group_by(names).aggregate([]))

    ids, others, pairs = distinct("ours"), distinct("theirs"), distinct("ours", "theirs")
    if len(rows) < FEWEST_TO_JUDGE or others < 5:
        return
    if role == "item" and _holds_titles(table, at[role]):
        fault = "holds titles" if pairs < 1.1 * others and ids <= others < 0.9 * len(rows) else None
    elif others < ids and distinct("ours", "occasion") < 1.01 * ids:
        fault = f"is new for each {'row' if session is None else 'session or order'}"
    else:
        unrelated = others > 2 * ids and pairs > 1.2 * others
        fault = "may only number the lines of an order" if role == "item" and unrelated else None
    if fault:
        raise RecsysError(
            f"{table.origin}: column {table.label(at[role])} {fault}, with {ids:,} values, while column "
            f"{table.label(rival)} has {others:,}; say which holds the {role}s with --{role}-column"
        )


def refuse_markers(
    encoded: dict[str, tuple[Vocabulary, NDArray[Any]]], options: ReadOptions, name: str
) -> None:
    """An id such as NA or 0 is a marker if it has far more rows than any real one. `encoded` is by role."""
    markers: dict[str, str] = {}
    for role, (vocabulary, rows) in encoded.items():
        ids = vocabulary.ids
        suspect = np.asarray(pc.match_substring_regex(ids, _MARKER))
        if not suspect.any() or len(ids) <= 5:
            continue
        counts = np.bincount(rows[:: 1 + len(rows) // _SAMPLE], minlength=len(ids))
        real = np.where(suspect | np.asarray(pc.equal(ids, "")), 0, counts)
        for row in np.flatnonzero(suspect & (counts >= FEWEST_TO_JUDGE)):
            id = ids[row].as_py()
            ranked = (id, ids[real.argmax()].as_py()) == ("0", "1")  # ids may be numbered by popularity
            if counts[row] > (10 if ranked else 3) * real.max():
                markers.setdefault(id, f"the {role} {id!r} has {np.count_nonzero(rows == row):,} rows")
    if markers and "" not in (given := options.missing_id or ()):
        raise RecsysError(
            f"{name}: {' and '.join(markers.values())}, far more than any other. If that marks a missing id, "
            f"give --missing-id {shlex.quote(','.join([*given, *markers]))}; if it is a real one, "
            f"--missing-id {','.join([*given, ''])!r}"
        )


def refuse_other_data(head: Table, at: Roles, events: Events) -> None:
    """Checks the guess at the rating column against all of the data."""
    if head.names is None and (doubt := _doubt(events)):
        raise RecsysError(
            f"{head.origin} has no header, and does not look like rows of user, item and rating: {doubt}. "
            f"Give positions with --user-column and --item-column. {SAY_WHAT_IT_IS}"
        )
    named = [n for n, name in enumerate(head.names or ()) if ROLE_OF.get(normal(name)) == "rating"]
    rivals = [head.label(n) for n in named if n not in at.values() and are_numbers(head.columns[n])]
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
