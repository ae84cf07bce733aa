"""From tables to events or to pairs, with every row checked."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.events import Events, session_numbers
from recsys.data.ids import Vocabulary, canonical_ids
from recsys.data.kinds import RETURN, Kinds
from recsys.data.odd_ratings import odd_values, tally
from recsys.data.options import ReadOptions
from recsys.data.reader import checks
from recsys.data.reader.cells import to_numbers
from recsys.data.reader.columns import Roles, find_columns
from recsys.data.reader.names import INDEX, TIERS, Role, normal
from recsys.data.reader.nested import flattened, is_list
from recsys.data.reader.parts import joined
from recsys.data.reader.rows import event_rows, good_rows
from recsys.data.reader.table import Mask, Table, counted
from recsys.data.reader.values import rating_kinds
from recsys.data.summary import Dataset
from recsys.data.times import MOST_AHEAD, Seconds, is_given, readable_seconds
from recsys.errors import RecsysError

log = logging.getLogger(__name__)

Keep = Callable[[pa.Array], Mask]
_WORTH_FREEING = 500_000  # rows of a file, which `_Read.dated` would keep in memory


@dataclass
class _Read:
    """The good rows of all parts, with the first part's head and roles."""

    head: Table
    at: Roles
    options: ReadOptions
    columns: dict[Role, pa.ChunkedArray] = field(default_factory=dict)
    tallies: list[Any] = field(default_factory=list)
    skipped: int = 0
    without_ids: int = 0
    dated: Table | None = None
    """The times of a source of one small part, as they were in it, to say where one of them is."""


def to_events(tables: Iterable[Table], options: ReadOptions, name: str, keep: Keep | None) -> Dataset:
    read = _read(tables, options, [role for role in TIERS if role != "rating" or options.ratings], keep)
    head, at, columns = read.head, read.at, read.columns
    if read.without_ids and keep is None and not len(columns["user"]):
        raise RecsysError(f"{name} has no row with both a user and an item")
    times, unread = _times(read, name)
    undated = np.isnan(times) & is_given(columns["time"]) if unread and times is not None else None
    times, future = _until_now(read, times, name)
    read.dated = None  # lets go of the file
    columns.pop("time", None)

    rating, weight, kind = columns.get("rating"), columns.get("weight"), columns.get("kind")
    events = Events.from_ids(columns["user"], columns["item"], rating, weights=weight, kinds=kind)
    events = _with_returns(replace(events, times=times), options)
    encoded = {"user": (events.users, events.user_rows), "item": (events.items, events.item_rows)}
    if "session" in at:
        sessions, rows = encoded["session"] = Vocabulary.encode(columns["session"])
        events = replace(events, sessions=session_numbers(sessions.ids)[rows])
    checks.refuse_markers(encoded, options, name)
    columns.clear()
    del rating, weight, kind, encoded
    if undated is not None and undated[events.rated][events.take(events.rated).repeated()].any():
        raise RecsysError(unread)  # which of a pair's ratings is the latest depends on it

    if "rating" in at:
        if len(events) and not options.rating_column:
            checks.refuse_other_data(head, at, events)
        values, counts = (np.concatenate(arrays) for arrays in zip(*read.tallies, strict=True))
        distinct, position = np.unique(values, return_inverse=True)
        totals = np.bincount(position, counts).astype(np.int64)
        if len(odd := odd_values(distinct, totals, options, f"{name}, column {head.label(at['rating'])}")):
            events = events.take(~np.isin(events.ratings, odd)).compact()
            read.skipped += int(totals[np.isin(distinct, odd)].sum())

    latest = events.with_latest_ratings()
    names = head.names or [str(n + 1) for n in range(len(head.columns))]
    unused = [other for n, other in enumerate(names) if n not in at.values() and normal(other) not in INDEX]
    return Dataset(
        latest,
        name=name,
        reading=read.options,
        duplicates=len(events) - len(latest),
        skipped=read.skipped,
        without_ids=read.without_ids,
        unread_times=unread,
        future=future,
        columns={role: names[n] or str(n + 1) for role, n in at.items()},
        unused=unused,
        order_assumed=head.names is None and not (options.user_column or options.item_column),
    )


def to_pairs(tables: Iterable[Table], options: ReadOptions) -> tuple[pa.Array, pa.Array, Seconds | None]:
    read = _read(tables, options, ["user", "item", "time", "session", "visitor"], None)
    times, unread = _times(read, read.head.origin)
    if unread:
        log.warning("Left out times of %s", unread)
    if read.without_ids:
        log.warning("Left out %s without a user or an item", counted(read.without_ids, "row"))
    return canonical_ids(read.columns["user"]), canonical_ids(read.columns["item"]), times


def to_lists(tables: Iterator[Table]) -> tuple[list[str], list[str]]:
    first = flattened(next(tables))
    names = {normal(name.rpartition(".")[2]): name for name in first.names or ()}
    by = next((name for name in ("rank", "position", "score") if name in names), "")
    # The column that orders the rows takes the role of the time, whose cells come back as they were.
    roles: list[Role] = ["user", "item", "session", "time"] if by else ["user", "item", "session"]
    columns = _read(chain([first], tables), ReadOptions(time_column=names.get(by)), roles, None).columns
    keys = to_numbers(columns["time"]) if by else np.zeros(len(columns["user"]))
    if np.isnan(keys).any():
        raise RecsysError(f"{first.origin}: every row needs a number for its {by}")
    order = np.argsort(-keys if by == "score" else keys, kind="stable")
    users, items = (canonical_ids(columns[role]).take(order).to_pylist() for role in roles[:2])
    return users, items


def _read(tables: Iterable[Table], options: ReadOptions, roles: list[Role], keep: Keep | None) -> _Read:
    parts: list[pa.Table] = []
    pinned = options
    for head in map(flattened, tables):
        at = find_columns(head, pinned, roles)
        if not parts:
            # Cells decide the lesser roles too, and a later part's must not decide otherwise.
            lesser = {role: n for role, n in at.items() if role not in ("user", "item", "rating")}
            named = {f"{role}_column": head.names[n] for role, n in lesser.items() if head.names}
            pinned = options.model_copy(update=named)
            read = _Read(Table(head.origin, head.names, head.columns), at, options)  # lets go of the file
        elif list(map(head.label, at.values())) != list(map(read.head.label, read.at.values())):
            raise RecsysError(f"{head.origin} does not have the same columns as {read.head.origin}")
        rivals = {} if parts else checks.rivals_of(head, at, options)
        table = event_rows(head, at, options, list(rivals))
        for rival, role in rivals.items():
            checks.refuse_a_wrong_id(table, at, rival, role)
        if "rating" in at and "kind" in at and not parts and options.rating_kind is None:
            rates = tuple(rating_kinds(table.columns[at["kind"]]))
            read.options = options.model_copy(update={"rating_kind": rates})
        listed = is_list(head.columns[at["item"]]) or bool(options.item_separator)
        part, skipped, without_ids = good_rows(table, at, read.options, listed)
        read.skipped += skipped
        read.without_ids += without_ids
        if "rating" in at:  # of all users, so that every process judges the ratings alike
            read.tallies.append(tally(np.asarray(part["rating"])))
        only_part = "time" in at and not parts and len(table) < _WORTH_FREEING
        read.dated = replace(table, columns=[table.columns[at["time"]]]) if only_part else None
        del table
        parts.append(part if keep is None else _kept(part, keep))
    read.columns = {role: joined([part[role] for part in parts]) for role in parts[0].column_names}
    return read


def _kept(part: pa.Table, keep: Keep) -> pa.Table:
    part = part.filter(np.asarray(keep(canonical_ids(part["user"]))))
    for n, column in enumerate(part.columns):  # a dictionary would hold on to the ids of the rows that went
        if pa.types.is_dictionary(column.type):
            part = part.set_column(n, part.column_names[n], column.cast(pa.string()).dictionary_encode())
    return part


def _times(read: _Read, name: str) -> tuple[Seconds | None, str | None]:
    if "time" not in read.at:
        return None, None
    label = read.head.label(read.at["time"])
    times, problem = readable_seconds(read.columns["time"], read.options.date_order, label)
    return times, problem and f"{name}, column {label}: {problem}"


def _until_now(read: _Read, times: Seconds | None, name: str) -> tuple[Seconds | None, str | None]:
    """A time a little ahead is a local clock's, and counts as now. One far ahead is no time."""
    now, future = time.time(), None
    if times is not None and (times > now).any():
        if (ahead := times > now + MOST_AHEAD).any():
            cell, user, item = (read.columns[role][ahead.argmax()] for role in ("time", "user", "item"))
            place = read.dated.where(pc.index(read.dated.columns[0], cell).as_py()) if read.dated else name
            future = (
                f"{place}: the time {str(cell)!r} of user {str(user)!r} and item {str(item)!r} is in the "
                f"future ({counted(ahead.sum(), 'such row')})"
            )
        times = np.where(ahead, np.nan, np.minimum(times, now))
    return None if times is None or np.isnan(times).all() else times, future


def _with_returns(events: Events, options: ReadOptions) -> Events:
    """A negative quantity is a return, unless its kind already speaks against the item."""
    if events.weights is None or not (returned := events.weights < 0).any():
        return events
    kinds = pd.Categorical.from_codes(np.zeros(len(events), np.int8), pd.Index([""], dtype="str"))
    kinds = kinds if events.kinds is None else events.kinds
    kinds = kinds.set_categories(kinds.categories.union([RETURN]))
    negative = filter(Kinds.stated(options.goal, options.negative).is_negative, kinds.categories)
    kinds[returned & ~kinds.isin(list(negative))] = RETURN
    return replace(events, kinds=kinds, weights=np.abs(events.weights))
