"""The one kind of row: a user, an item, and perhaps a rating, a time and a weight."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.ids import Ids, Vocabulary
from recsys.data.times import seconds

_WORTH_THREADS = 100_000


@dataclass(frozen=True, eq=False)
class Events:
    """Event `n` is of `user_rows[n]` and `item_rows[n]`, with entry `n` of each other array."""

    users: Vocabulary
    items: Vocabulary
    user_rows: NDArray[np.int32]
    item_rows: NDArray[np.int32]
    ratings: NDArray[np.float32]
    """In the user's own units. NaN for a click, play or purchase."""
    times: NDArray[np.float64] | None = None
    """Unix seconds. NaN for an event without a time."""
    weights: NDArray[np.float32] | None = None
    """How many, or how long. None if all are 1."""

    @classmethod
    def from_ids(
        cls, user_ids: Ids, item_ids: Ids, ratings: Any = None, times: Any = None, weights: Any = None
    ) -> "Events":
        """`times` may be in any form that `seconds` reads."""
        with ThreadPoolExecutor() as pool:
            each = map if len(user_ids) < _WORTH_THREADS else pool.map
            (users, user_rows), (items, item_rows) = each(Vocabulary.encode, (user_ids, item_ids))
        return cls(users, items, user_rows, item_rows, *_values(len(user_rows), ratings, times, weights))

    @classmethod
    def from_table(cls, table: pa.Table) -> "Events":
        """The inverse of `to_table`. A table with plain id columns is encoded afresh."""
        users, user_rows = _decode(table["user_id"])
        items, item_rows = _decode(table["item_id"])
        given = (table[name] if name in table.column_names else None for name in ("rating", "time", "weight"))
        return cls(users, items, user_rows, item_rows, *_values(len(table), *given))

    def to_table(self) -> pa.Table:
        columns = {
            "user_id": pa.DictionaryArray.from_arrays(self.user_rows, self.users.ids),
            "item_id": pa.DictionaryArray.from_arrays(self.item_rows, self.items.ids),
            "rating": self.ratings,
            "time": self.times,
            "weight": self.weights,
        }
        return pa.table({name: column for name, column in columns.items() if column is not None})

    def __len__(self) -> int:
        return len(self.ratings)

    @property
    def rated(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.ratings)

    def take(self, index: NDArray[np.integer[Any]] | NDArray[np.bool_]) -> "Events":
        """The events at an index or a mask, with the same vocabularies."""
        at: NDArray[Any] = np.flatnonzero(index) if index.dtype == bool else index
        times = None if self.times is None else self.times[at]
        weights = None if self.weights is None else self.weights[at]
        rows = self.user_rows[at], self.item_rows[at]
        return Events(self.users, self.items, *rows, self.ratings[at], times, weights)

    def compact(self) -> "Events":
        """The same events, with the vocabularies cut to the ids that occur."""
        users, user_rows = _occurring(self.users, self.user_rows)
        items, item_rows = _occurring(self.items, self.item_rows)
        return replace(self, users=users, items=items, user_rows=user_rows, item_rows=item_rows)

    def pairs_in(self, other: "Events") -> NDArray[np.bool_]:
        """Which of these events have a pair of ids that `other` has too."""
        return _is_in(self._pair_keys(self.users, self.items), other._pair_keys(self.users, self.items))

    def overlaid(self, newer: "Events") -> "Events":
        """The events that `newer` does not replace, then its own.

        Only a rating replaces a rating. Of two unrated events, the greater weight stays.
        """
        if not newer.rated.all():
            newer = newer.take(newer.rated | ~newer.pairs_in(self.take(self.rated)))
            if self.weights is not None or newer.weights is not None:
                held = np.where(newer.rated, 0, self._weights_of(newer))
                newer = replace(
                    newer, weights=np.maximum(held, 1 if newer.weights is None else newer.weights)
                )
        return Events.joined([self.take(~self.pairs_in(newer)), newer])

    @staticmethod
    def joined(parts: Sequence["Events"]) -> "Events":
        """All the events of all the parts, in order. The first part's ids keep their rows."""
        users = reduce(Vocabulary.extended, (part.users for part in parts))
        items = reduce(Vocabulary.extended, (part.items for part in parts))

        def column(name: str, absent: np.floating[Any]) -> Any:
            given = [(getattr(part, name), len(part)) for part in parts]
            if all(values is None for values, _ in given):
                return None
            return np.concatenate([np.full(n, absent) if values is None else values for values, n in given])

        return Events(
            users,
            items,
            np.concatenate([_translated(part.user_rows, part.users, users) for part in parts]),
            np.concatenate([_translated(part.item_rows, part.items, items) for part in parts]),
            np.concatenate([part.ratings for part in parts]),
            column("times", np.float64("nan")),
            column("weights", np.float32(1)),
        )

    def repeated(self) -> NDArray[np.int64]:
        """The positions of the events whose pair occurs more than once."""
        ordered = self._pair_keys(self.users, self.items)
        ordered.sort()
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if not len(repeated):
            return np.empty(0, np.int64)
        return np.flatnonzero(_is_in(self._pair_keys(self.users, self.items), repeated))

    def without_repeats(self) -> "Events":
        """One event for each pair, in an order that is otherwise unchanged.

        It is the latest rating, or the last if one of them has no time. Without a rating, it is the latest
        event. The pair's unrated events add their weights to it.
        """
        if not len(positions := self.repeated()):
            return self
        rivals = self.take(positions)
        keys, rated = rivals._pair_keys(self.users, self.items), rivals.rated
        times = np.zeros(len(rivals)) if rivals.times is None else rivals.times
        undated = rated & _is_in(keys, keys[rated & np.isnan(times)])
        order = np.lexsort((np.where(undated | np.isnan(times), -np.inf, times), rated, keys))
        positions, keys, rated = positions[order], keys[order], rated[order]
        wins = np.append(keys[1:] != keys[:-1], True)

        weights = self.weights
        if not rated.all():
            weights = np.ones(len(self), np.float32) if weights is None else weights.copy()
            pairs = np.cumsum(wins) - wins
            weights[positions[wins]] = np.bincount(pairs, weights[positions] * (wins | ~rated))
        keep = np.ones(len(self), bool)
        keep[positions[~wins]] = False
        return replace(self, weights=weights).take(keep)

    def _weights_of(self, other: "Events") -> NDArray[np.float32]:
        """The weight that each of `other`'s pairs has here, or 0."""
        same = self.take(self.pairs_in(other))
        keys = (events._pair_keys(self.users, self.items) for events in (other, same))
        weights = np.ones(len(same), np.float32) if same.weights is None else same.weights
        return np.asarray(pa.array(weights).take(pc.index_in(*map(pa.array, keys))).fill_null(0))

    def _pair_keys(self, users: Vocabulary, items: Vocabulary) -> NDArray[Any]:
        """One integer for each pair, in the rows of the given vocabularies. Narrow ones sort faster."""
        kind = np.min_scalar_type((len(users) + 1) * (len(items) + 1))
        keys: NDArray[Any] = _translated(self.user_rows, self.users, users).astype(kind)
        keys *= len(items) + 1
        np.add(keys, _translated(self.item_rows, self.items, items), out=keys, dtype=kind, casting="unsafe")
        return keys


def as_typed(values: NDArray[Any]) -> NDArray[np.float64]:
    """Single-precision numbers as they were written: 0.1, not 0.10000000149."""
    return np.array(pa.array(values).cast(pa.string()).cast(pa.float64()))


def _values(count: int, ratings: Any, times: Any, weights: Any) -> tuple[Any, Any, Any]:
    def floats(values: Any) -> NDArray[np.float32]:
        return np.require(values, np.float32, "W")  # torch warns of an array that is read-only

    return (
        np.full(count, np.nan, np.float32) if ratings is None else floats(ratings),
        None if times is None else np.require(seconds(times), requirements="W"),
        None if weights is None else floats(weights),
    )


def _translated(rows: NDArray[np.int32], source: Vocabulary, target: Vocabulary) -> NDArray[np.int32]:
    """Rows of `source` as rows of `target`."""
    return rows if source is target else target.rows(source.ids).astype(np.int32)[rows]


def _is_in(keys: NDArray[Any], wanted: NDArray[Any]) -> NDArray[np.bool_]:
    """Hashes only the shorter side: `numpy.isin` would sort both."""
    if len(wanted) > len(keys):
        wanted = wanted[_is_in(wanted, keys)]
    return np.asarray(pc.is_in(keys, pa.array(wanted)))


def _occurring(vocabulary: Vocabulary, rows: NDArray[np.int32]) -> tuple[Vocabulary, NDArray[np.int32]]:
    occurs = np.zeros(len(vocabulary), bool)
    occurs[rows] = True
    if occurs.all():
        return vocabulary, rows
    return Vocabulary(vocabulary.ids.filter(occurs)), (np.cumsum(occurs, dtype=np.int32) - 1)[rows]


def _decode(column: pa.ChunkedArray) -> tuple[Vocabulary, NDArray[np.int32]]:
    if not pa.types.is_dictionary(column.type):
        return Vocabulary.encode(column)
    encoded = column.combine_chunks()
    return Vocabulary(encoded.dictionary), np.array(encoded.indices, np.int32)
