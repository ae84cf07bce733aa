"""The part of a model that takes in what happens after training: events, changed items and erasures."""

import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray

from recsys.config import validated
from recsys.data.catalogue import Catalogue
from recsys.data.dataset import Source, load_dataset
from recsys.data.events import Events, as_typed
from recsys.data.ids import Id, Ids, Vocabulary, canonical_ids
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError
from recsys.live import entries
from recsys.live.entries import ALREADY_FITTED, FRESH, OFF_SCALE, Entries, Index, pair_keys, rated
from recsys.model.fitted import Fitted
from recsys.runs.record import Record

Records = list[Mapping[str, Any]]

EVENTS_PER_PASS = 2**20  # bounds the working memory of a large `observe`
NEWS_DAMPING = 4  # ratings' worth of belief in an item's fitted bias, on top of the ratings that it had
MOST_DAMPING = 150  # opinions drift, so even a well-known item must follow its new ratings


class ItemTotals(NamedTuple):
    """One value for each row of the catalogue."""

    events: NDArray[np.int64]  # fitted and fresh
    new_ratings: NDArray[np.int64]
    surprises: NDArray[np.float64]  # the sum over the new ratings

    def news(self, items: Index) -> NDArray[np.float32]:
        """How far each item's bias has moved since training: the damped mean of its surprises."""
        new_ratings = self.new_ratings[items]
        damping = np.minimum(self.events[items] - new_ratings + NEWS_DAMPING, MOST_DAMPING)
        return (self.surprises[items] / (new_ratings + damping)).astype(np.float32)


class Observer:
    """Changes take turns on a lock. Questions take none, so they never wait for a change.

    What it holds depends on which events it has, not on their order, so all workers give the same answers.
    """

    def __init__(self, fitted: Fitted, record: Record, users: Vocabulary, catalogue: Catalogue) -> None:
        self.fitted, self.record, self.scale = fitted, record, record.scale
        self.users, self.items, self.catalogue = users, catalogue.fitted, catalogue
        self.user_counts = fitted.user_counts.numpy()
        counts = fitted.item_counts.numpy().astype(np.int64)
        self.totals = ItemTotals(counts, np.zeros_like(counts), np.zeros(len(counts)))
        self._observed: dict[str, bytes] = {}
        self._forgotten: set[str] = set()
        # By row of the user table: whether `_observed` or `_forgotten` may have an id of that row.
        self._touched = np.zeros(len(users) + 1, bool)
        self._off_scale = 0
        self._writing = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        """A lock cannot be pickled or copied."""
        return self.__dict__ | {"_writing": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _writing=threading.RLock())

    @property
    def item_counts(self) -> NDArray[np.int64]:
        """Each item's events. Of all the arrays by item this grows last, so it is never the longest."""
        return self.totals.events

    @property
    def unusable(self) -> dict[str, int]:
        """Observed ratings that are off the scale, and events of items that nothing else is known of."""
        counts, catalogue = self.item_counts, self.catalogue
        added = range(catalogue.unknown + 1, len(counts))
        nameless = [row for row in added if catalogue.ids[row] not in catalogue.updates]
        return {"off_scale": self._off_scale, "unknown_items": int(counts[nameless].sum())}

    def observe(self, events: Source | Events | Records, **reading: Any) -> None:
        """Takes in events at once: they move their users, their items and the trends. `save` leaves them out.

        A DataFrame, a list of dicts or a file is read as for training. Without a time column, the events
        happen now. The model keeps the last event of each pair, though only a rating replaces a rating,
        and the greater weight stays. `Events`, as the store gives them, replace whatever their pairs held.
        """
        exact = isinstance(events, Events)
        if not isinstance(events, Events):
            events = self.read(events, **reading)
            if events.times is None:
                events = replace(events, times=np.full(len(events), time.time()))
        order = events.user_rows.argsort()  # so that a user's history is looked up in one pass alone
        with self._writing:
            for first in range(0, len(events), EVENTS_PER_PASS):
                self._take_in(events.take(order[first : first + EVENTS_PER_PASS]), exact)

    def retract(self, user_ids: Ids, item_ids: Ids) -> None:
        """Takes back the observed events of these pairs."""
        users, owners = Vocabulary.encode(user_ids)
        ids = users.ids.to_pylist()
        with self._writing:
            old_owners, old = self._entries_of(ids)
            keys = pair_keys(owners, self.catalogue.rows(item_ids))
            stays = ~np.isin(pair_keys(old_owners, old["item"]), keys)
            self._count(old[~stays], -1)
            self._keep(ids, old_owners[stays], old[stays])

    def forget(self, user_ids: "Ids | Id") -> None:
        """Makes these users strangers."""
        ids = canonical_ids([user_ids] if np.isscalar(user_ids) else cast("Ids", user_ids)).to_pylist()
        with self._writing:
            self._count(self._entries_of(list(set(ids)))[1], -1)
            for id in ids:
                self._forgotten.add(id)
                self._touched[self.users.row(id)] = True
                self._observed.pop(id, None)

    def update_items(self, items: Iterable[Mapping[str, Any]] | pd.DataFrame) -> None:
        """Adds or changes items: each has `item_id`, and any of `title`, `tags`, `features`, `available`."""
        if isinstance(items, pd.DataFrame):
            items = [row.dropna().to_dict() for _, row in items.astype(object).iterrows()]  # type: ignore[misc]
        with self._writing:
            rows = self.catalogue.update(items)
            self._grow()
            self._on_items(rows)

    def observed(self) -> Events:
        """Every event that has been taken in, whether or not this model can use it."""
        with self._writing:
            ids, items = list(self._observed), list(self.catalogue.ids)
            owners, found = self._entries_of(ids)
        users = Vocabulary(pa.array(ids, pa.string()))
        columns = (found[name].copy() for name in ("item", "rating", "time", "weight"))
        return Events(users, Vocabulary(pa.array(items)), owners.astype(np.int32), *columns).compact()

    def read(self, data: Source | Records, **reading: Any) -> Events:
        """The events of a DataFrame, records or a file, on this model's scale. Options are as for `train`."""
        if isinstance(data, list) and data and isinstance(data[0], Mapping):
            data = pd.DataFrame(data)
        if self.scale is not None and self.scale.low < self.scale.high:  # a few ratings cannot show a scale
            reading = {"scale": (self.scale.low, self.scale.high)} | reading
        options = self.record.like_training(validated(ReadOptions, reading))
        events = load_dataset(cast(Source, data), options).events
        self.check_ratings(as_typed(np.unique(events.ratings[events.rated])))
        return events

    def check_ratings(self, values: Iterable[float]) -> None:
        for value in values:
            if self.scale is None:
                raise RecsysError("this model was trained without ratings, so it takes only unrated events")
            low, high = self.scale.low, self.scale.high
            if not low <= value <= high:
                raise RecsysError(f"the rating {value:g} is off this model's scale, {low:g} to {high:g}")

    def _on_events(self, fresh: Entries, sign: int) -> None:
        """Called with the lock held, when events that the model was not fitted on come (1) or go (-1)."""

    def _on_items(self, rows: Index) -> None:
        """Called with the lock held, when items have been added or described anew."""

    def _row(self, user_id: str) -> int:
        return len(self.users) if user_id in self._forgotten else self.users.row(user_id)

    def _entries_of(self, user_ids: list[str]) -> tuple[Index, Entries]:
        return entries.unpack([self._observed.get(id, b"") for id in user_ids])

    def _take_in(self, events: Events, exact: bool) -> None:
        users, owners = np.unique(events.user_rows, return_inverse=True)
        items, places = np.unique(events.item_rows, return_inverse=True)
        ids = events.users.labels(users).to_pylist()
        item_rows = self.catalogue.add(events.items.labels(items).to_pylist())[places]
        self._grow()
        new = entries.new_entries(item_rows, events.ratings, events.times, events.weights)
        self._judge(new, ids, owners)

        old_owners, old = self._entries_of(ids)
        if not exact:
            entries.keep_weights(old_owners, old, owners, new)
        keep_old, keep_new = entries.overlay(
            pair_keys(old_owners, old["item"]),
            rated(old["rating"]),
            pair_keys(owners, item_rows),
            events.rated | exact,
        )
        new = new.compress(keep_new)
        self._count(old.compress(~keep_old), -1)
        self._count(new, 1)
        everyone = np.concatenate([old_owners[keep_old], owners[keep_new]])
        self._keep(ids, everyone, entries.concatenate(old.compress(keep_old), new))

    def _judge(self, new: Entries, user_ids: list[str], owners: Index) -> None:
        """Fills in each entry's use, and how much a fresh rating surprises the model."""
        new["counted"][self._already_fitted(new, self.users.rows(user_ids), owners)] = True
        # A forgotten user's fitted history is not served, so to them even a counted event is fresh.
        user_rows = np.array([self._row(id) for id in user_ids])
        new["use"][new["counted"] & (user_rows[owners] < len(self.users))] = ALREADY_FITTED
        low, high = (np.inf, -np.inf) if self.scale is None else (self.scale.low, self.scale.high)
        new["use"][(new["rating"] < low) | (new["rating"] > high)] = OFF_SCALE
        news = rated(new["rating"]) & (new["use"] == FRESH) & ~new["counted"]
        if self.fitted.rater is not None and news.any():
            columns = user_rows[owners[news]], new["item"][news], new["rating"][news]
            new["surprise"][news] = self.fitted.rater.surprises(*map(torch.from_numpy, columns)).numpy()

    def _already_fitted(self, new: Entries, user_rows: Index, owners: Index) -> Index:
        """After a training with the store, most stored events are in the tables, and must not count twice."""
        if not self.user_counts[user_rows].any():
            return np.empty(0, np.int64)
        fitted = self.fitted.histories.take(user_rows)
        fitted_keys = pair_keys(fitted.owners().numpy(), fitted.items.numpy())
        in_fitted, in_new = entries.same_pairs(fitted_keys, pair_keys(owners, new["item"]))
        rivals = new.take(in_new)
        same_rating = ~rated(rivals["rating"]) | (rivals["rating"] == fitted.ratings.numpy()[in_fitted])
        later = rivals["time"] > fitted.times.numpy()[in_fitted]
        # Without a refit, a history also holds validation rows, which its user's row has not seen.
        wholly_fitted = fitted.lengths.numpy() == self.user_counts[user_rows]
        return in_new.compress(same_rating & ~later & wholly_fitted[owners[in_new]])

    def _count(self, changed: Entries, sign: int) -> None:
        if not len(changed):
            return
        self._off_scale += sign * int((changed["use"] == OFF_SCALE).sum())
        fresh = changed.compress((changed["use"] == FRESH) & ~changed["counted"])
        news = fresh.compress(rated(fresh["surprise"]))
        np.add.at(self.totals.events, fresh["item"], sign)
        np.add.at(self.totals.new_ratings, news["item"], sign)
        np.add.at(self.totals.surprises, news["item"], sign * news["surprise"].astype(np.float64))
        self.catalogue.offer_while_used(fresh["item"], self.totals.events)
        self._on_events(fresh, sign)

    def _keep(self, user_ids: list[str], owners: Index, kept: Entries) -> None:
        self._touched[self.users.rows(user_ids)] = True
        for id, packed in zip(user_ids, entries.pack(owners, kept, len(user_ids)), strict=True):
            if packed:
                self._observed[id] = packed
            else:
                self._observed.pop(id, None)

    def _grow(self) -> None:
        if more := len(self.catalogue) - len(self.totals.events):
            self.totals = ItemTotals._make(np.append(old, np.zeros(more, old.dtype)) for old in self.totals)
            self._on_items(np.arange(len(self.catalogue) - more, len(self.catalogue)))
