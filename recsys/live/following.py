"""Keeps a model up to date with a store."""

import logging
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.data.ids import Vocabulary
from recsys.data.times import Seconds
from recsys.live.biographer import Biographer
from recsys.runs.folder import version_name
from recsys.store import Erasures, RatingStore, StoreError, default_store
from recsys.store.erasures import Roster
from recsys.store.reading import Changes, Cursor

logger = logging.getLogger(__name__)


class Following:
    """Applies a store's changes to a model, and hands them all over to the next model. It is thread-safe."""

    def __init__(self, store: RatingStore, model: Biographer) -> None:
        self.cursor: Cursor | None = None
        """How far the store has been read, if at all."""
        self._store = store
        self._served = _Replica(model)
        self._next: _Replica | None = None
        self._backlog: list[Changes] | None = None
        self._reading = Lock()  # changes are applied in the order in which they were read
        self._applying = Lock()  # never held while waiting for the database

    def catch_up(self) -> None:
        with self._reading:
            if (changes := self._store.changes(self.cursor)) is None:
                return
            with self._applying:
                # In this order, because `switch` may run at any moment.
                for replica in dict.fromkeys([self._next, self._served]):
                    if replica is not None:
                        replica.apply(changes)
                if self._backlog is not None:
                    self._backlog.append(changes)
                self.cursor = changes.cursor

    def prepare(self, model: Biographer) -> None:
        """Gives `model` all that the served one has been given. Both then get each change, until `switch`.

        The copying may take seconds, so changes go on meanwhile, and are applied to `model` afterwards.
        """
        replica, backlog = _Replica(model), list[Changes]()
        with self._applying:
            self._backlog, cursor = backlog, self.cursor
        try:
            if cursor is not None:
                replica.apply(self._served.everything(cursor))
            with self._applying:
                for changes in backlog:
                    replica.apply(changes)
                self._next = replica
        finally:
            with self._applying:
                self._backlog = None

    def switch(self) -> None:
        """Lets go of the model that was served until now. It never waits."""
        self._served, self._next = self._next or self._served, None


class _Replica:
    """A model, and what it cannot tell of the changes that it was given."""

    def __init__(self, model: Biographer) -> None:
        self._model = model
        self._items: dict[str, dict[str, Any]] = {}
        self._erasures = Erasures()
        self._roster = Roster("", [])

    def everything(self, cursor: Cursor) -> Changes:
        return Changes(cursor, True, self._model.observed(), list(self._items.values()), self._erasures)

    def apply(self, changes: Changes) -> None:
        events, erased = changes.events, changes.erasures
        if changes.complete:
            self._start_over(changes)
        else:
            self._roster.add(events.users, events.items)
            if erased:
                self._erasures = replace(erased, by_digest=self._erasures.by_digest | erased.by_digest)
                self._model.forget(list(self._roster.ids(erased.by_digest).values()))
        self._retract(changes.deletions)
        if changes.items:
            self._items.update({item["item_id"]: item for item in changes.items})
            self._model.update_items(changes.items)
        if len(events):
            self._model.observe(events)

    def _start_over(self, changes: Changes) -> None:
        events, self._erasures, self._items = changes.events, changes.erasures, {}
        self._roster = Roster(self._erasures.key, [_users(self._model).extended(events.users), events.items])
        _forget(self._model, self._erasures, self._roster)
        if len(held := self._model.observed()):  # The store was restored from a backup.
            gone = held.take(~held.pairs_in(events))
            self._model.retract(gone.users.labels(gone.user_rows), gone.items.labels(gone.item_rows))

    def _retract(self, deletions: list[tuple[str, int | None]]) -> None:
        named = self._roster.ids(digest for _, digest in deletions if digest is not None)
        for user_id, digest in deletions:
            if digest is None:
                item_ids = self._model.stored(user_id)["item_id"].tolist()
            else:
                item_ids = [named[digest]] if digest in named else []
            if item_ids:
                self._model.retract([user_id] * len(item_ids), item_ids)


def forget_erased(model: Biographer, run: Path) -> None:
    """Makes strangers of the users who were erased in the run's default store, if there is one."""
    if not (file := default_store(run)).exists():
        return
    try:
        with closing(RatingStore(file)) as store:
            erasures = store.erasures()
    except StoreError as error:
        logger.warning("Users who were erased may still be known to this model. %s", error)
        return
    if erasures:
        _forget(model, erasures, Roster(erasures.key, [_users(model)]))


def _users(model: Biographer) -> Vocabulary:
    """All whom a version holds: a user may have test rows only."""
    return model.users if model.test_events is None else model.users.extended(model.test_events.users)


def _forget(model: Biographer, erasures: Erasures, roster: Roster) -> None:
    """A version keeps the history of a user who came back. One saved before the erasure cannot have it."""
    if not (named := roster.ids(erasures.by_digest)):
        return
    user_ids, strangers = list(named.values()), []
    for digest, user_id, earliest in zip(named, user_ids, _earliest_times(model, user_ids), strict=True):
        erased_at = erasures.by_digest[digest]
        # A version is named for the time of its saving. An event's own time may come from a wrong clock.
        saved_before = model.version < version_name(datetime.fromtimestamp(erased_at, UTC))
        came_back = earliest > erased_at
        if saved_before or not came_back:
            strangers.append(user_id)
    if strangers:
        model.forget(strangers)


def _earliest_times(model: Biographer, user_ids: list[str]) -> Seconds:
    """Over each user's fitted events and test rows. NaN if there are none, or if one has no time."""
    users = Vocabulary(pa.array(user_ids, pa.string()))
    fitted = model.fitted.histories.take(model.users.rows(users.ids))
    owners, times = fitted.owners().numpy(), fitted.times.numpy()
    if (test := model.test_events) is not None:
        test_owners = users.rows(test.users.ids)[test.user_rows]
        theirs = np.flatnonzero(test_owners < len(users))
        owners = np.append(owners, test_owners[theirs])
        times = np.append(times, np.full(len(theirs), np.nan) if test.times is None else test.times[theirs])
    earliest = np.full(len(users), np.inf)
    np.minimum.at(earliest, owners, np.where(np.isnan(times), -np.inf, times))
    return np.where(np.isfinite(earliest), earliest, np.nan)
