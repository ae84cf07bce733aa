"""Ratings as parallel arrays of row numbers and ratings."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.ids import Ids, Vocabulary
from recsys.data.reader.times import Times


@dataclass(frozen=True, eq=False)
class Events:
    """Rating `n` is `ratings[n]`, in the user's own units, from `user_rows[n]` for `item_rows[n]`."""

    users: Vocabulary
    items: Vocabulary
    user_rows: NDArray[np.int32]
    item_rows: NDArray[np.int32]
    ratings: NDArray[np.float32]
    times: Times | None = None

    @classmethod
    def from_ids(cls, user_ids: Ids, item_ids: Ids, ratings: Any, times: Times | None = None) -> "Events":
        with ThreadPoolExecutor() as pool:
            (users, user_rows), (items, item_rows) = pool.map(Vocabulary.encode, (user_ids, item_ids))
        return cls(users, items, user_rows, item_rows, np.asarray(ratings, np.float32), times)

    @classmethod
    def from_table(cls, table: pa.Table) -> "Events":
        """The inverse of `to_table`. A table with plain id columns is encoded afresh."""
        users, user_rows = _decode(table["user_id"])
        items, item_rows = _decode(table["item_id"])
        return cls(users, items, user_rows, item_rows, np.array(table["rating"], np.float32))

    def to_table(self) -> pa.Table:
        return pa.table(
            {
                "user_id": pa.DictionaryArray.from_arrays(self.user_rows, self.users.ids),
                "item_id": pa.DictionaryArray.from_arrays(self.item_rows, self.items.ids),
                "rating": self.ratings,
            }
        )

    def __len__(self) -> int:
        return len(self.ratings)

    def take(self, index: NDArray[np.integer[Any]] | NDArray[np.bool_]) -> "Events":
        """The ratings at an index or a mask, with the same vocabularies."""
        at: NDArray[Any] = np.flatnonzero(index) if index.dtype == bool else index
        times = None if self.times is None else self.times.take(at)
        return Events(self.users, self.items, self.user_rows[at], self.item_rows[at], self.ratings[at], times)

    def compact(self) -> "Events":
        """The same ratings, with the vocabularies cut to the ids that occur."""
        users, user_rows = _occurring(self.users, self.user_rows)
        items, item_rows = _occurring(self.items, self.item_rows)
        return replace(self, users=users, items=items, user_rows=user_rows, item_rows=item_rows)

    def pairs_in(self, other: "Events") -> NDArray[np.bool_]:
        """Which of these ratings have a pair of ids that `other` has too."""
        return _is_in(self._pair_keys(self.users, self.items), other._pair_keys(self.users, self.items))

    def overlaid(self, newer: "Events") -> "Events":
        """The ratings whose pair is not in `newer`, then all of `newer`. The result has no times."""
        kept = ~self.pairs_in(newer)
        users, items = self.users.extended(newer.users), self.items.extended(newer.items)
        return Events(
            users,
            items,
            np.concatenate([self.user_rows[kept], _translated(newer.user_rows, newer.users, users)]),
            np.concatenate([self.item_rows[kept], _translated(newer.item_rows, newer.items, items)]),
            np.concatenate([self.ratings[kept], newer.ratings]),
        )

    def without_repeats(self) -> "Events":
        """One rating for each pair: the latest, or else the last. The order is otherwise unchanged."""
        ordered = self._pair_keys(self.users, self.items)
        ordered.sort()
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if not len(repeated):
            return self
        keys = self._pair_keys(self.users, self.items)
        rivals = np.flatnonzero(_is_in(keys, repeated))
        instants: NDArray[Any] = np.zeros(len(rivals))
        if self.times is not None:
            instants, missing = self.times.instants_at(rivals)
            undated = _is_in(keys[rivals], keys[rivals[missing]])  # such a pair goes by file order
            instants = np.where(undated, 0, instants)
        rivals = rivals[np.lexsort((instants, keys[rivals]))]
        keep = np.ones(len(self), bool)
        keep[rivals[:-1][keys[rivals[:-1]] == keys[rivals[1:]]]] = False
        return self.take(keep)

    def _pair_keys(self, users: Vocabulary, items: Vocabulary) -> NDArray[Any]:
        """One integer for each pair, in the rows of the given vocabularies. Narrow ones sort faster."""
        kind = np.min_scalar_type((len(users) + 1) * (len(items) + 1))
        keys: NDArray[Any] = _translated(self.user_rows, self.users, users).astype(kind)
        keys *= len(items) + 1
        np.add(keys, _translated(self.item_rows, self.items, items), out=keys, dtype=kind, casting="unsafe")
        return keys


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
