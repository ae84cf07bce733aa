"""Every event that a model knows: those that it was fitted on, and after them those that came later."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories, pair_keys
from recsys.data.events import replaced_ratings
from recsys.errors import RecsysError
from recsys.runs.model import Model

# A user's later events are one immutable `bytes`, so ten million take 430 MB and no Python objects.
COLUMNS = {"item": "i4", "rating": "f4", "time": "f8", "weight": "f4", "kind": "i2", "session": "i8"}
ENTRY = np.dtype([*COLUMNS.items(), ("kind_name", "i4"), ("revision", "i8"), ("use", "u1")])
FRESH, FITTED, OFF_SCALE = range(3)  # the values of "use"
GIVEN = -1  # the "revision" of an event that a request has brought
EVENTS_PER_PASS, USERS_PER_PASS = 2**21, 2**13
MOST_NEWER = 2048  # users
REMEMBERED_USERS = 20_000  # who keep their fold-in; about 6 kB each


@dataclass(eq=False, slots=True)
class User:
    """A user at one position of the log. The first prediction folds them in, and keeps that as `taste`."""

    id: str | None
    row: int
    known: bool
    changed: bool
    """Whether their history differs from the one that the tables were fitted on."""
    fitted: Histories = field(repr=False)
    later: bytes = field(default=b"", repr=False)
    given: bytes = field(default=b"", repr=False)
    """The events that a request has brought."""
    unknown_items: list[str] | None = None
    taste: tuple[Array, ...] | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class EventLog:
    """It never changes. A write copies only the users who were written lately, and shares the `older`."""

    model: Model
    touched: Array
    """By row of the user table: whether an id of that row has later events, or was erased."""
    older: dict[str, bytes] = field(default_factory=dict)
    newer: dict[str, bytes] = field(default_factory=dict)
    erased: frozenset[str] = frozenset()
    kind_names: tuple[str, ...] = ("",)
    # All positions of a log share these. An entry is checked before it is used.
    remembered: dict[str, User] = field(default_factory=dict)
    derived: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model) -> "EventLog":
        return cls(model, np.zeros(len(model.users) + 1, bool))

    def later(self, user_id: str) -> bytes:
        return self.newer.get(user_id, self.older.get(user_id, b""))

    def later_users(self) -> list[str]:
        return [id for id, events in (self.older | self.newer).items() if events]

    def user(self, user_id: str | None) -> User:
        model = self.model
        row = len(model.users) if user_id is None or user_id in self.erased else model.users.row(user_id)
        known = bool(model.user_counts.numpy()[row])
        if user_id is None or not (later := self.later(user_id)):
            return User(user_id, row, known, False, model.histories)
        user = self.remembered.get(user_id)
        if user is None or user.later is not later or user.row != row:
            # "use" is each entry's last byte. This is a third quicker than with numpy.
            changed = FRESH in later[ENTRY.itemsize - 1 :: ENTRY.itemsize]
            if len(self.remembered) >= REMEMBERED_USERS:
                self.remembered.clear()
            user = self.remembered[user_id] = User(
                user_id, row, changed or known, changed, model.histories, later
            )
        return user

    def histories(self, users: Sequence[User], undated_at: float = np.nan) -> Histories:
        """Each user's usable events, with the latest rating of each item. A request's may be undated."""
        if any(user.fitted is not self.model.histories for user in users):
            raise RecsysError("this user belongs to another model; make one with this model's `user`")
        fitted = self.model.histories.take(np.array([user.row for user in users], np.int64))
        if not any(user.changed for user in users):
            return fitted
        owners, entries = unpack([user.later + user.given for user in users])
        usable = entries["use"] == FRESH
        owners, entries = np.append(fitted.owners().numpy(), owners[usable]), entries.compress(usable)
        columns = [
            np.append(old.numpy(), entries[name]) for old, name in zip(fitted.columns, COLUMNS, strict=True)
        ]
        items, ratings, times, *_ = columns
        kept = ~replaced_ratings(pair_keys(owners, items), ratings, times)
        kept |= items == self.model.catalogue.unknown  # a request's unknown items all share that row
        # Ratings say nothing of their order, but a request's events do, and they are the newest.
        undated = np.isnan(entries["time"]) & (entries["revision"] == GIVEN)
        times[len(fitted.items) :][undated] = undated_at + np.isnan(entries["rating"][undated])
        return Histories.of(owners[kept], [column[kept] for column in columns], len(users))

    def everyone(self) -> Iterator[tuple[Array, Histories]]:
        """All users' numbers and histories, in parts that bound memory."""
        ids = sorted({*self.later_users(), *self.erased})
        untouched = np.delete(np.arange(len(self.touched)), self.model.users.rows(ids))
        for rows in np.array_split(untouched, len(self.model.histories.items) // EVENTS_PER_PASS + 1):
            yield rows, self.model.histories.take(rows)
        for first in range(0, len(ids), USERS_PER_PASS):
            some = ids[first : first + USERS_PER_PASS]
            yield self.numbers(some), self.histories([self.user(id) for id in some])

    def numbers(self, user_ids: list[str]) -> Array:
        """What tells users apart: the row of a fitted one, and a hash for the others."""
        numbers = self.model.users.rows(user_ids)
        for at in np.flatnonzero(numbers == len(self.model.users)).tolist():
            numbers[at] = -1 - int.from_bytes(blake2b(user_ids[at].encode(), digest_size=7).digest())
        return numbers

    def with_later(self, user_ids: list[str], later: Iterable[bytes], **changes: Any) -> "EventLog":
        """With these users' later events replaced."""
        older, newer = self.older, self.newer | dict(zip(user_ids, later, strict=True))
        if len(newer) > MOST_NEWER:
            older, newer = older | newer, {}
        touched = self.touched.copy()
        touched[self.model.users.rows(user_ids)] = True
        return replace(self, older=older, newer=newer, touched=touched, **changes)


def unpack(packed: Sequence[bytes]) -> tuple[Array, Array]:
    """For each entry of several users, the position of its user; and the entries."""
    lengths = [len(one) // ENTRY.itemsize for one in packed]
    return np.arange(len(packed)).repeat(lengths), np.frombuffer(b"".join(packed), ENTRY)


def pack(owners: Array, entries: Array, count: int) -> list[bytes]:
    whole = entries.take(owners.argsort(kind="stable")).tobytes()
    ends = (np.bincount(owners, minlength=count).cumsum() * ENTRY.itemsize).tolist()
    return [whole[start:end] for start, end in zip([0, *ends], ends, strict=False)]
