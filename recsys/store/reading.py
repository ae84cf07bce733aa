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
    items: list[dict[str, Any]]
    erasures: Erasures
    deletions: list[tuple[str, int | None]] = field(default_factory=list)
    """A user's id, and the digest of an item's, or None for all items."""


@dataclass(frozen=True)
class Reader:
    """The store at one moment. The fields after the transaction are the row of recsys_store."""

    transaction: Transaction
    format_version: int
    revision: int
    digest_key: str = ""

    def changes(self, since: Cursor | None) -> Changes | None:
        """If `since` is not in this store's past, the result is complete but for `all_events`."""
        if (cursor := self._cursor(self.revision)) == since:
            return None
        if since is None or since.token is None or since != self._cursor(since.revision):
            return Changes(cursor, True, Events.from_ids([], []), self.items(), self.erasures())
        recent = f"revision BETWEEN {since.revision + 1} AND {cursor.revision}"
        user_id = "(SELECT user_id FROM recsys_users WHERE user_number = changed.user_number)"
        source = f"recsys_events AS changed WHERE {recent}"
        user_ids, item_ids, *values = self.transaction.columns([user_id, "item_id"], _VALUES, source)
        events = _events(Vocabulary.encode(user_ids), item_ids, *_converted(*values))
        deleted = self.transaction.execute(
            "SELECT user_id, deleted_item FROM recsys_revisions JOIN recsys_users "
            f"ON user_number = deleted_user WHERE {recent} AND user_id IS NOT NULL"
        )
        deletions = [(user, item) for user, item in deleted]
        return Changes(cursor, False, events, self.items(recent), self.erasures(recent), deletions)

    def format_1_ratings(self) -> Events:
        columns = self.transaction.columns(["user_id", "item_id"], ["rating"], "recsys_ratings")
        return Events.from_ids(*columns)

    def items(self, condition: str = "TRUE") -> list[dict[str, Any]]:
        rows = self._rows(f"SELECT item_id, {', '.join(ITEM_FIELDS)} FROM recsys_items WHERE {condition}")
        found = []
        for item_id, *values in sorted(rows):
            given = zip(ITEM_FIELDS, values, strict=True)
            found.append({"item_id": item_id} | {name: json.loads(value) for name, value in given if value})
        return found

    def erasures(self, condition: str = "TRUE") -> Erasures:
        rows = self._rows(f"SELECT digest, time_us FROM recsys_erasures WHERE {condition}")
        return Erasures(self.digest_key, {digest: time_us / 1e6 for digest, time_us in rows})

    def count_of_other_scales(self, scale: Bounds) -> int:
        query = "SELECT count(*) FROM recsys_events WHERE scale <> :name AND rating BETWEEN :low AND :high"
        rows = self._rows(query, name=scale_name(scale), low=scale[0], high=scale[1])
        return rows[0][0] if rows else 0

    def users(self) -> tuple[Vocabulary, NDArray[np.int32]]:
        """The users, and the row of each user number, or -1 if it has no id."""
        source = "recsys_users WHERE user_id IS NOT NULL"
        ids, numbers = self.transaction.columns(["user_id"], ["user_number"], source)
        [(last,)] = self._rows("SELECT coalesce(max(user_number), 0) FROM recsys_events")
        users, rows = Vocabulary.encode(ids)
        row_of_number = np.full(int(numbers.max(initial=last)) + 1, -1, np.int32)
        row_of_number[numbers.astype(np.int64)] = rows
        return users, row_of_number

    def _cursor(self, revision: int) -> Cursor:
        rows = self._rows(f"SELECT token FROM recsys_revisions WHERE revision = {revision}")
        return Cursor(revision, rows[0][0] if rows else None)

    def _rows(self, query: str, **values: Any) -> list[tuple[Any, ...]]:
        """Format 1 lacks these tables, and so reads as if they were empty."""
        return [] if self.format_version == 1 else list(map(tuple, self.transaction.execute(query, **values)))


def all_events(read: Callable[[Callable[[Reader], Any]], Any]) -> Events:
    """`read` runs a query in a transaction of its own.

    Parts are read side by side, and briefly, so a write that commits meanwhile may show in some of them.
    """
    found = read(lambda now: now.format_1_ratings() if now.format_version == 1 else now.users())
    if isinstance(found, Events):
        return found
    users, row_of_number = found

    def part(bounds: tuple[int, int]) -> tuple[Any, ...]:
        source = f"recsys_events WHERE user_number >= {bounds[0]} AND user_number < {bounds[1]}"
        texts, numeric = ["item_id"], ["user_number", *_VALUES]
        item_ids, numbers, *values = read(lambda now: now.transaction.columns(texts, numeric, source))
        return item_ids.dictionary_encode(), row_of_number[numbers.astype(np.int64)], *_converted(*values)

    bounds = np.unique(np.linspace(0, len(row_of_number), _PARTS + 1).astype(int)).tolist()
    with ThreadPoolExecutor(_THREADS) as pool:
        item_ids, *others = zip(*pool.map(part, pairwise(bounds)), strict=True)
    user_rows, *values = map(np.concatenate, others)
    if (user_rows < 0).any():
        raise StoreError("The ratings store is damaged, or is being restored: some events have no user.")
    return _events((users, user_rows), pa.chunked_array(item_ids), *values).compact()


def _converted(ratings: Any, times_us: Any, weights: Any) -> tuple[Any, Any, Any]:
    weights = np.minimum(np.nan_to_num(weights, nan=1), np.finfo(np.float32).max)  # a sum may pass it
    return ratings.astype(np.float32), times_us / 1e6, weights.astype(np.float32)


def _events(users: tuple[Vocabulary, Any], item_ids: Any, ratings: Any, times: Any, weights: Any) -> Events:
    items, item_rows = Vocabulary.encode(item_ids)
    times = None if np.isnan(times).all() else times
    weights = None if (weights == 1).all() else weights
    return Events(users[0], items, users[1], item_rows, ratings, times, weights)
