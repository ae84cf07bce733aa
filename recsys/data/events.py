"""The one kind of row: a user, an item, and perhaps a kind, a rating, a weight, a time and a session."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.util import hash_array

from recsys.data.ids import Ids, Vocabulary, as_arrow, canonical_ids
from recsys.data.kinds import as_kinds
from recsys.data.times import seconds

NO_SESSION = 0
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
    """How many, or how long. None if all are 1. A weight of 0 shows no interest."""
    kinds: "pd.Categorical | None" = None
    """What each event was, such as "view", or "" for one without a kind."""
    sessions: NDArray[np.int64] | None = None
    """The visit or order, as `session_numbers` gives it."""

    @classmethod
    def from_ids(
        cls, user_ids: Ids, item_ids: Ids, ratings: Any = None, times: Any = None, weights: Any = None,
        kinds: Any = None, session_ids: "Ids | None" = None,
    ) -> "Events":  # fmt: skip
        """`times` may be in any form that `seconds` reads. A time, kind or session may be None."""
        with ThreadPoolExecutor() as pool:
            each = map if len(user_ids) < _WORTH_THREADS else pool.map
            (users, user_rows), (items, item_rows) = each(Vocabulary.encode, (user_ids, item_ids))
        values = _values(len(user_rows), ratings, times, weights, kinds)
        sessions = None if session_ids is None else session_numbers(session_ids)
        return cls(users, items, user_rows, item_rows, *values, sessions)

    @classmethod
    def from_table(cls, table: pa.Table) -> "Events":
        """The inverse of `to_table`. A table with plain id columns is encoded afresh."""
        users, user_rows = _decode(table["user_id"])
        items, item_rows = _decode(table["item_id"])
        names = ("rating", "time", "weight", "kind", "session")
        *given, sessions = (table[name] if name in table.column_names else None for name in names)
        values = _values(len(table), *given)
        return cls(users, items, user_rows, item_rows, *values, sessions and np.array(sessions))

    def to_table(self) -> pa.Table:
        columns = {
            "user_id": pa.DictionaryArray.from_arrays(self.user_rows, self.users.ids),
            "item_id": pa.DictionaryArray.from_arrays(self.item_rows, self.items.ids),
            "rating": self.ratings,
            "time": self.times,
            "weight": self.weights,
            "kind": None if self.kinds is None else pa.array(self.kinds),
            "session": self.sessions,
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
        columns: list[Any] = [self.user_rows, self.item_rows, self.ratings]
        columns += [self.times, self.weights, self.kinds, self.sessions]
        taken: list[Any] = [None if column is None else column[at] for column in columns]
        return Events(self.users, self.items, *taken)

    def compact(self) -> "Events":
        """The same events, with the vocabularies cut to the ids that occur."""
        users, user_rows = _occurring(self.users, self.user_rows)
        items, item_rows = _occurring(self.items, self.item_rows)
        return replace(self, users=users, items=items, user_rows=user_rows, item_rows=item_rows)

    def pairs_in(self, other: "Events") -> NDArray[np.bool_]:
        """Which of these events have a pair of ids that `other` has too."""
        return _is_in(self._pair_keys(self.users, self.items), other._pair_keys(self.users, self.items))

    @staticmethod
    def joined(parts: Sequence["Events"]) -> "Events":
        """All the events of all the parts, in order. The first part's ids keep their rows."""
        users = reduce(Vocabulary.extended, (part.users for part in parts))
        items = reduce(Vocabulary.extended, (part.items for part in parts))

        def column(name: str, absent: np.number[Any]) -> Any:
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
            _joined_kinds(parts),
            column("sessions", np.int64(NO_SESSION)),
        )

    def fingerprints(self) -> NDArray[np.uint64]:
        """A hash of each event's user, item, rating, time and kind, which is the same in any table.

        Events that are alike in all of these are numbered, so that each copy has a hash of its own.
        """
        hashes = id_hashes(self.users)[self.user_rows]
        kinds = as_kinds([""]) if self.kinds is None else self.kinds
        times = np.round([np.nan] if self.times is None else self.times, 3)
        for part in (
            id_hashes(self.items)[self.item_rows],
            hash_array(np.nan_to_num(self.ratings, nan=np.inf)),
            hash_array(np.nan_to_num(times, nan=np.inf)),
            hash_array(kinds.categories.to_numpy(object))[kinds.codes],
        ):
            hashes = hash_array(hashes) + part
        return numbered_copies(hashes)

    def is_in(self, other: "Events") -> NDArray[np.bool_]:
        """Which of these events `other` has too."""
        shared, found = self.pairs_in(other), np.zeros(len(self), bool)
        if shared.any():
            ours, theirs = self.take(shared), other.take(other.pairs_in(self))
            found[shared] = _is_in(ours.compact().fingerprints(), theirs.compact().fingerprints())
        return found

    def with_latest_ratings(self) -> "Events":
        """The same events in the same order, less the ratings that a later one has replaced."""
        positions = self.repeated()
        rivals = self.take(positions)
        replaced = replaced_ratings(rivals._pair_keys(self.users, self.items), rivals.ratings, rivals.times)
        return self.take(np.delete(np.arange(len(self)), positions[replaced])) if replaced.any() else self

    def repeated(self) -> NDArray[np.int64]:
        """The positions of the events whose pair occurs more than once."""
        ordered = self._pair_keys(self.users, self.items)
        ordered.sort()
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if not len(repeated):
            return np.empty(0, np.int64)
        return np.flatnonzero(_is_in(self._pair_keys(self.users, self.items), repeated))

    def _pair_keys(self, users: Vocabulary, items: Vocabulary) -> NDArray[Any]:
        """One integer for each pair, in the rows of the given vocabularies. Narrow ones sort faster."""
        kind = np.min_scalar_type((len(users) + 1) * (len(items) + 1))
        keys: NDArray[Any] = _translated(self.user_rows, self.users, users).astype(kind)
        keys *= len(items) + 1
        np.add(keys, _translated(self.item_rows, self.items, items), out=keys, dtype=kind, casting="unsafe")
        return keys


def replaced_ratings(
    pairs: NDArray[Any], ratings: NDArray[Any], times: NDArray[Any] | None
) -> NDArray[np.bool_]:
    """The one rule for a pair that comes twice: only its latest rating counts. Other events all count.

    The events are in the order of the log. That decides if the times are equal, or if one is missing.
    """
    rated, replaced = np.flatnonzero(~np.isnan(ratings)), np.zeros(len(pairs), bool)
    pairs, times = pairs[rated], np.zeros(len(rated)) if times is None else times[rated]
    if (undated := np.isnan(times)).any():
        times = np.where(np.isin(pairs, pairs[undated]), 0, times)
    order = np.lexsort((times, pairs))
    replaced[rated[order[:-1]]] = pairs[order[:-1]] == pairs[order[1:]]
    return replaced


def id_hashes(ids: Vocabulary, key: str = "0123456789123456") -> NDArray[np.uint64]:
    """The SipHash of each id, under a key of 16 characters."""
    return hash_array(ids.ids.to_numpy(zero_copy_only=False), hash_key=key, categorize=False)


def numbered_copies(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The second copy of a hash becomes that hash plus 1, and so on."""
    earlier = pd.Series(hashes).groupby(hashes, sort=False).cumcount()
    return np.asarray(hashes + earlier.to_numpy(np.uint64), np.uint64)


def session_numbers(session_ids: Ids) -> NDArray[np.int64]:
    """Sessions are only ever compared, so a hash stands for each id. A missing or blank id is no session."""
    column = pa.array(session_ids, from_pandas=True) if isinstance(session_ids, pd.Series) else session_ids
    if isinstance(column, list | tuple):
        column = ["" if id is None else id for id in column]
    ids = as_arrow(column)
    given, numbers = np.asarray(ids.is_valid()), np.full(len(ids), NO_SESSION, np.int64)
    names, rows = Vocabulary.encode(canonical_ids(ids.drop_null()))
    hashes = np.where(np.asarray(pc.equal(names.ids, "")), NO_SESSION, id_hashes(names).view(np.int64))
    numbers[given] = hashes[rows]
    return numbers


def as_typed(values: NDArray[Any]) -> NDArray[np.float64]:
    """Single-precision numbers as they were written: 0.1, not 0.10000000149."""
    return np.array(pa.array(values).cast(pa.string()).cast(pa.float64()))


def _values(count: int, ratings: Any, times: Any, weights: Any, kinds: Any) -> tuple[Any, Any, Any, Any]:
    def floats(values: Any) -> NDArray[np.float32]:
        return np.require(values, np.float32, "W")  # torch warns of an array that is read-only

    return (
        np.full(count, np.nan, np.float32) if ratings is None else floats(ratings),
        None if times is None else np.require(seconds(times), requirements="W"),
        None if weights is None else floats(weights),
        None if kinds is None else as_kinds(kinds),
    )


def _joined_kinds(parts: Sequence[Events]) -> "pd.Categorical | None":
    if all(part.kinds is None for part in parts):
        return None
    none = as_kinds([""])
    each = [none[np.zeros(len(part), np.int8)] if part.kinds is None else part.kinds for part in parts]
    return pd.api.types.union_categoricals(each)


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
