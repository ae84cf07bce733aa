"""What a store holds, or what has changed in it, as columns."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.data.events import Events
from recsys.data.ids import Vocabulary
from recsys.store.connection import StoreError, Transaction
from recsys.store.erasures import Erasures
from recsys.store.schema import ITEM_FIELDS, Bounds, scale_name

_VALUES = ("rating", "time_us", "nullif(weight, 1)")  # NULL is the quickest value to print
_PARTS, _THREADS = 32, 4  # so the text of only an eighth of the events is in memory at once


class State(NamedTuple):
    format_version: int
    revision: int
    digest_key: str = ""


class Cursor(NamedTuple):
    revision: int
    token: int | None


@dataclass(frozen=True)
class Changes:
    """To be applied in this order: erasures, deletions, items, events. Applying them again does no harm."""

    cursor: Cursor
    complete: bool
    """Whether this is all that the store holds, so that it replaces whatever was read before."""
    events: Events
    items: list[dict[str, Any]] = field(default_factory=list)
    erasures: Erasures = field(default_factory=Erasures)
    deletions: list[tuple[str, int | None]] = field(default_factory=list)
    """A user's id, and the digest of an item's, or None for all items."""


def changes(transaction: Transaction, state: State, since: Cursor | None) -> Changes | None:
    """If `since` is not in this store's past, the result is complete but for the events of `all_events`."""
    cursor = (
        Cursor(state.revision, None) if state.format_version == 1 else _cursor(transaction, state.revision)
    )
    if cursor == since:
        return None
    if since is None or None in (since.token, cursor.token) or since != _cursor(transaction, since.revision):
        return Changes(
            cursor, True, Events.from_ids([], []), items(transaction, state), erasures(transaction, state)
        )
    recent = f"revision BETWEEN {since.revision + 1} AND {cursor.revision}"
    user_id = "(SELECT user_id FROM recsys_users WHERE user_number = changed.user_number)"
    user_ids, item_ids, *values = transaction.columns(
        [user_id, "item_id"], _VALUES, f"recsys_events AS changed WHERE {recent}"
    )
    deletions = transaction.execute(
        "SELECT user_id, deleted_item FROM recsys_revisions JOIN recsys_users ON user_number = deleted_user "
        f"WHERE {recent} AND user_id IS NOT NULL"
    )
    return Changes(
        cursor,
        complete=False,
        deletions=[(user, item) for user, item in deletions],
        events=_events(Vocabulary.encode(user_ids), item_ids, *_converted(*values)),
        items=items(transaction, state, recent),
        erasures=erasures(transaction, state, recent),
    )


def all_events(read: Callable[[Callable[[Transaction, State], Any]], Any]) -> Events:
    """`read` runs a query in a transaction of its own.

    Parts are read side by side, and briefly, so a write that commits meanwhile may show in some of them.
    """
    found = read(lambda now, state: format_1_ratings(now) if state.format_version == 1 else _users(now))
    if isinstance(found, Events):
        return found
    users, row_of_number = found

    def part(bounds: tuple[int, int]) -> tuple[Any, ...]:
        source = f"recsys_events WHERE user_number >= {bounds[0]} AND user_number < {bounds[1]}"
        item_ids, numbers, *values = read(
            lambda now, _: now.columns(["item_id"], ["user_number", *_VALUES], source)
        )
        return item_ids.dictionary_encode(), row_of_number[numbers.astype(np.int64)], *_converted(*values)

    bounds = np.unique(np.linspace(0, len(row_of_number), _PARTS + 1).astype(int)).tolist()
    with ThreadPoolExecutor(_THREADS) as pool:
        item_ids, *others = zip(*pool.map(part, pairwise(bounds)), strict=True)
    user_rows, *values = map(np.concatenate, others)
    if (user_rows < 0).any():
        raise StoreError("The ratings store is damaged, or is being restored: some events have no user.")
    return _events((users, user_rows), pa.chunked_array(item_ids), *values).compact()


def format_1_ratings(transaction: Transaction) -> Events:
    return Events.from_ids(*transaction.columns(["user_id", "item_id"], ["rating"], "recsys_ratings"))


def items(transaction: Transaction, state: State, condition: str = "TRUE") -> list[dict[str, Any]]:
    if state.format_version == 1:
        return []
    rows = transaction.execute(
        f"SELECT item_id, {', '.join(ITEM_FIELDS)} FROM recsys_items WHERE {condition}"
    )
    found = []
    for item_id, *values in sorted(map(tuple, rows)):
        given = zip(ITEM_FIELDS, values, strict=True)
        found.append({"item_id": item_id} | {name: json.loads(value) for name, value in given if value})
    return found


def erasures(transaction: Transaction, state: State, condition: str = "TRUE") -> Erasures:
    if state.format_version == 1:
        return Erasures()
    rows = transaction.execute(f"SELECT digest, time_us FROM recsys_erasures WHERE {condition}")
    return Erasures(state.digest_key, {digest: time_us / 1e6 for digest, time_us in rows})


def count_of_other_scales(transaction: Transaction, state: State, scale: Bounds) -> int:
    if state.format_version == 1:
        return 0
    query = "SELECT count(*) FROM recsys_events WHERE scale <> :name AND rating BETWEEN :low AND :high"
    return int(transaction.execute(query, name=scale_name(scale), low=scale[0], high=scale[1]).scalar_one())


def _users(transaction: Transaction) -> tuple[Vocabulary, NDArray[np.int32]]:
    """The users, and the row of each user number, or -1 if it has no id."""
    ids, numbers = transaction.columns(["user_id"], ["user_number"], "recsys_users WHERE user_id IS NOT NULL")
    last = transaction.execute("SELECT coalesce(max(user_number), 0) FROM recsys_events").scalar_one()
    users, rows = Vocabulary.encode(ids)
    row_of_number = np.full(int(numbers.max(initial=last)) + 1, -1, np.int32)
    row_of_number[numbers.astype(np.int64)] = rows
    return users, row_of_number


def _cursor(transaction: Transaction, revision: int) -> Cursor:
    token = transaction.execute(f"SELECT token FROM recsys_revisions WHERE revision = {revision}").scalar()
    return Cursor(revision, token)


def _converted(ratings: Any, times_us: Any, weights: Any) -> tuple[Any, Any, Any]:
    weights = np.minimum(np.nan_to_num(weights, nan=1), np.finfo(np.float32).max)  # a sum may pass it
    return ratings.astype(np.float32), times_us / 1e6, weights.astype(np.float32)


def _events(users: tuple[Vocabulary, Any], item_ids: Any, ratings: Any, times: Any, weights: Any) -> Events:
    items, item_rows = Vocabulary.encode(item_ids)
    times = None if np.isnan(times).all() else times
    weights = None if (weights == 1).all() else weights
    return Events(users[0], items, users[1], item_rows, ratings, times, weights)
