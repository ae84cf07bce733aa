"""The part of a model that knows each user's events: fitted, held out, observed, and given by a caller."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from recsys.data.events import Events, as_typed
from recsys.data.ids import Id, Vocabulary, canonical_id
from recsys.errors import RecsysError
from recsys.live import entries
from recsys.live.entries import FRESH, OFF_SCALE, Entries, Index, pair_keys, rated
from recsys.live.observer import Observer
from recsys.live.users import GivenEvents, GivenRatings, User, given_events
from recsys.model.histories import Histories

REMEMBERED_USERS = 20_000  # snapshots that keep their fold-in; about 6 kB each


class Biographer(Observer):
    version = "unsaved"
    test_events: Events | None = None
    scored: pa.Table | None = None
    """With `fit_test`: the test rows, and the answers that they got before they were fitted."""

    def user(
        self, user_id: Id | None, ratings: GivenRatings | None = None, events: GivenEvents | None = None
    ) -> User:
        """A user as of now. `ratings` and unrated `events` are laid over their history, and are not kept."""
        user = self._snapshot(None if user_id is None else canonical_id(user_id))
        if (ratings is None and events is None) or not (given := given_events(ratings, events)):
            return user
        ids, values, times, weights = zip(*given, strict=True)
        self.check_ratings(value for value in values if not np.isnan(value))
        rows, unknown = self.catalogue.rows(ids), self.catalogue.unknown
        rows[rows >= len(self.item_counts)] = unknown  # another thread is still adding it
        new = entries.new_entries(rows, values, times, weights)
        nameless = [id for id, row in zip(ids, rows, strict=True) if row == unknown]
        return User(
            user.id, user.row, True, True, self._token, user.observed, new.tobytes(), user.hidden, nameless
        )

    def histories(self, users: Sequence[User], undated_at: float = np.nan) -> Histories:
        """Each user's usable events. One that a caller gave without a time gets `undated_at`."""
        if any(user.model is not self._token for user in users):
            raise RecsysError("this user belongs to another model; make one with this model's `user`")
        fitted = self.fitted.histories.take(np.array([user.row for user in users], np.int64))
        if not any(user.changed for user in users):
            return fitted
        owners, observed = entries.unpack([user.observed for user in users])
        fresh = observed["use"] == FRESH
        owners, observed = owners[fresh], observed.compress(fresh)
        if any(user.given for user in users):
            given_owners, given = entries.unpack([user.given for user in users])
            keep_old, keep_new = entries.overlay(
                pair_keys(owners, observed["item"]), rated(observed["rating"]),
                pair_keys(given_owners, given["item"]), rated(given["rating"]),
            )  # fmt: skip
            given = given.compress(keep_new)
            entries.keep_weights(owners, observed, given_owners[keep_new], given)
            given["time"][np.isnan(given["time"])] = undated_at
            owners = np.concatenate([owners[keep_old], given_owners[keep_new]])
            observed = entries.concatenate(observed.compress(keep_old), given)
        return entries.laid_over(fitted, owners, observed)

    def held_out(self, user_ids: Sequence[str | None]) -> Histories:
        """These users' test rows without their times. An item that the tables lack has the unknown row."""
        tested, histories = self._test_histories
        nobody = len(tested)
        rows = [nobody if id is None or id in self._forgotten else tested.row(id) for id in user_ids]
        return histories.take(np.array(rows, np.int64))

    def user_ids(self) -> list[str]:
        """The fitted users, then those whose every event was held out, then those who have come since."""
        before = self.users.extended(self._test_histories[0]).ids.to_pylist()
        return list(
            dict.fromkeys([*(id for id in before if id not in self._forgotten), *list(self._observed)])
        )

    def history(self, user_id: Id) -> pd.DataFrame:
        """All of a user's events, oldest first. `source` is `fitted`, `held_out`, or `stored` if observed."""
        id = canonical_id(user_id)
        fitted = self.fitted.histories.take(np.array([self._row(id)]))
        parts = [self._frame(entries.new_entries(*(column.numpy() for column in fitted.columns)), "fitted")]
        if self.test_events is not None and id not in self._forgotten:
            test = self.test_events.take(self.test_events.user_rows == self.test_events.users.row(id))
            ids = test.items.labels(test.item_rows).to_pylist()
            held_out = entries.new_entries(self.catalogue.rows(ids), test.ratings, test.times, test.weights)
            parts.append(self._frame(held_out, "held_out").assign(item_id=pd.array(ids, "str")))
        events = pd.concat([*parts, self.stored(id)])
        unrated_first = events.sort_values("rating", key=pd.Series.notna, kind="stable")
        latest = unrated_first.drop_duplicates("item_id", keep="last")
        return latest.sort_values("time", na_position="first", kind="stable", ignore_index=True)

    def stored(self, user_id: Id) -> pd.DataFrame:
        """The user's events that have been observed since training."""
        return self._frame(self._entries_of([canonical_id(user_id)])[1], "stored")

    def fitted_events(self) -> Events:
        histories = self.fitted.histories
        rows = histories.owners().numpy(), histories.items.numpy()
        return Events(self.users, self.items, *rows, histories.ratings.numpy(), histories.times.numpy())

    def _snapshot(self, id: str | None) -> User:
        row, observed = (len(self.users), b"") if id is None else (self._row(id), self._observed.get(id, b""))
        if id is None or not observed:
            return User(id, row, bool(self.user_counts[row]), False, self._token)
        user = self._remembered.get(id)
        if user is None or user.observed is not observed or user.row != row:
            uses = entries.uses(observed)
            changed = FRESH in uses
            user = User(id, row, changed or bool(self.user_counts[row]), changed, self._token, observed)
            if OFF_SCALE in uses:
                found = entries.unpack([observed])[1]
                user.hidden = found["item"][found["use"] == OFF_SCALE].tolist()
            if len(self._remembered) >= REMEMBERED_USERS:
                self._remembered.clear()
            self._remembered[id] = user
        return user

    def _frame(self, found: Entries, source: str) -> pd.DataFrame:
        columns: dict[str, Any] = {
            "rating": as_typed(found["rating"]),
            "time": found["time"],
            "source": source,
        }
        return self._items_frame(found["item"], columns)

    def _items_frame(self, rows: Index, columns: dict[str, Any]) -> pd.DataFrame:
        names = {name: pd.array(texts, "str") for name, texts in self.catalogue.describe(rows).items()}
        return pd.DataFrame(names | columns)

    @cached_property
    def _remembered(self) -> dict[str, User]:
        return {}

    @property
    def _token(self) -> object:
        """Stands for this model in its users. The model itself would make a cycle, and outlive its use."""
        return self.catalogue

    @cached_property
    def _test_histories(self) -> tuple[Vocabulary, Histories]:
        test = self.test_events or Events.from_ids(pa.array([], pa.string()), pa.array([], pa.string()))
        items, ratings = (
            torch.tensor(self.items.rows(test.items.ids)[test.item_rows]),
            torch.tensor(test.ratings),
        )
        times, weights = torch.full_like(ratings, torch.nan).double(), torch.ones_like(ratings)
        users = torch.tensor(test.user_rows)
        return test.users, Histories.of(users, items, ratings, times, weights, len(test.users) + 1)
