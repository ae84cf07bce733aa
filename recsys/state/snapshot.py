"""All that a request reads, at one position of the log. It depends on the log alone, and never changes."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.compute.compiled import Array
from recsys.compute.histories import pair_keys
from recsys.data.catalogue import Catalogue
from recsys.data.events import Events, as_typed
from recsys.data.ids import Vocabulary
from recsys.data.kinds import as_kinds
from recsys.errors import RecsysError
from recsys.lists.candidates import Eligible
from recsys.lists.pipeline import Pipeline
from recsys.lists.popularity import WINDOW, Votes
from recsys.runs.model import Model
from recsys.state.biases import BiasUpdates
from recsys.state.lists import ListState
from recsys.state.log import COLUMNS, ENTRY, EVENTS_PER_PASS, FITTED, OFF_SCALE, EventLog, pack, unpack


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One writer makes the next from the last. A request keeps the one that it began with, without a lock."""

    log: EventLog
    catalogue: Catalogue
    item_counts: Array
    biases: BiasUpdates
    off_scale: int = 0
    """The later ratings that the model cannot use."""
    list_state: ListState | None = None
    filters: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, model: Model) -> "Snapshot":
        no_updates = BiasUpdates(np.zeros(1, np.int64), np.zeros(1))
        return cls(
            EventLog.of(model), model.catalogue, model.item_counts.numpy().astype(np.int64), no_updates
        )

    @property
    def model(self) -> Model:
        return self.log.model

    @property
    def lists(self) -> ListState:
        assert self.list_state is not None, "call with_lists first"
        return self.list_state

    @cached_property
    def eligible(self) -> Eligible:
        """An item that only events have named is there for as long as it has any."""
        mask = self.catalogue.available & (self.catalogue.described | (self.item_counts > 0))
        return Eligible(mask, self.lists.order, self.lists.popularity.ranks)

    def warmed(self) -> "Snapshot":
        """Computes now what the first list would, so that the writer spends that time and no request does."""
        if self.list_state:
            _ = self.eligible.leaders, self.list_state.popularity.trending
        return self

    def with_lists(self, pipeline: Pipeline | None = None, window: int = WINDOW) -> "Snapshot":
        pipeline = pipeline or self.model.pipeline
        assert pipeline is not None
        return replace(self, list_state=ListState.of(pipeline, self.log, self.catalogue, window))

    def with_items(self, changes: Iterable[Mapping[str, Any]]) -> "Snapshot":
        changes = list(changes)
        catalogue = self.catalogue.updated(changes)
        moved = self._moved(self.log, catalogue, [], np.inf)
        rows = np.unique(catalogue.rows([change["item_id"] for change in changes]))
        return replace(moved, list_state=moved.list_state and moved.list_state.with_items(catalogue, rows))

    def with_events(
        self, events: Events, revisions: Array | int = 0, fitted: Array | bool = False
    ) -> "Snapshot":
        """Appends events. Those under the mask `fitted` are in the model's histories already."""
        snapshot, order = self, events.user_rows.argsort(kind="stable")  # so that each user is in few passes
        for first in range(0, len(events), EVENTS_PER_PASS):
            some = order[first : first + EVENTS_PER_PASS]
            each = (np.broadcast_to(column, len(events))[some] for column in (revisions, fitted))
            snapshot = snapshot._appended(events.take(some), *each)
        return snapshot

    def without_events(self, user_id: str, item_ids: list[str] | None) -> "Snapshot":
        """Without a user's later events of these items, or of any."""
        _, entries = unpack([self.log.later(user_id)])
        gone = entries["item"] if item_ids is None else self.catalogue.rows(item_ids)
        kept = entries[~np.isin(entries["item"], gone)]
        return self._moved(self.log.with_later([user_id], [kept.tobytes()]), self.catalogue, [user_id])

    def without_users(self, user_ids: list[str]) -> "Snapshot":
        """Makes them strangers."""
        ids = list(set(user_ids))
        log = self.log.with_later(ids, [b""] * len(ids), erased=self.log.erased | set(ids))
        return self._moved(log, self.catalogue, ids)

    def later_events(self, user_ids: list[str] | None = None) -> tuple[Events, Array]:
        """These users' events since training, or everybody's, usable or not; and their revisions."""
        ids = self.log.later_users() if user_ids is None else user_ids
        owners, found = unpack([self.log.later(id) for id in ids])
        rows, items = np.unique(found["item"], return_inverse=True)
        users = Vocabulary(pa.array(ids, pa.string()))
        named = Vocabulary(pa.array(self.catalogue.describe(rows)["item_id"], pa.string()))
        ratings, times, weights, sessions = (found[n].copy() for n in ("rating", "time", "weight", "session"))
        kinds = as_kinds(self.log.kind_names)[found["kind_name"]]
        positions = owners.astype(np.int32), items.astype(np.int32)
        return Events(users, named, *positions, ratings, times, weights, kinds, sessions), found["revision"]

    def check_ratings(self, ratings: Array) -> None:
        scale = self.model.record.scale
        if (off := self._is_off_scale(ratings)).any():
            if scale is None:
                raise RecsysError("this model was trained without ratings, so it takes only unrated events")
            rating = as_typed(ratings[off][:1])[0]
            raise RecsysError(
                f"the rating {rating:g} is off this model's scale, {scale.low:g} to {scale.high:g}"
            )

    def _is_off_scale(self, ratings: Array) -> Array:
        scale = self.model.record.scale
        low, high = np.array([np.inf, -np.inf] if scale is None else [scale.low, scale.high], np.float32)
        off: Array = (ratings < low) | (ratings > high)
        return off

    def _appended(self, events: Events, revisions: Array, fitted: Array) -> "Snapshot":
        users, owners = np.unique(events.user_rows, return_inverse=True)
        items, places = np.unique(events.item_rows, return_inverse=True)
        ids, item_ids = events.users.labels(users).to_pylist(), events.items.labels(items).to_pylist()
        log, catalogue, new = self.log, self.catalogue.with_ids(item_ids), np.zeros(len(events), ENTRY)
        columns = self.model.feedback.columns(events, catalogue.rows(item_ids)[places])
        for name, column in zip(COLUMNS, columns, strict=True):
            new[name] = column
        names = log.kind_names
        if events.kinds is not None:
            names = tuple(dict.fromkeys([*names, *events.kinds.categories]))
            numbers = pd.Index(names).get_indexer(events.kinds.categories)
            new["kind_name"] = numbers[events.kinds.codes]
        new["revision"] = revisions
        new["use"][fitted | self._in_training_data(ids, owners, new)] = FITTED
        new["use"][self._is_off_scale(new["rating"])] = OFF_SCALE
        later = (log.later(id) + packed for id, packed in zip(ids, pack(owners, new, len(ids)), strict=True))
        since = np.nan_to_num(new["time"].min(), nan=-np.inf)
        return self._moved(log.with_later(ids, later, kind_names=names), catalogue, ids, since)

    def _in_training_data(self, user_ids: list[str], owners: Array, new: Array) -> Array:
        """An export may hold the very events that were also posted."""

        def keys(owners: Array, items: Array, ratings: Array, times: Array, kinds: Array) -> Array:
            return pair_keys(owners, items, np.nan_to_num(ratings, nan=np.inf), times.round(3), kinds)

        old = self.model.histories.take(np.array([self.log.user(id).row for id in user_ids]))
        held = keys(*(each.numpy() for each in (old.owners(), old.items, old.ratings, old.times, old.kinds)))
        given = keys(owners, new["item"], new["rating"], new["time"], new["kind"])
        found: Array = np.isfinite(new["time"]) & np.isin(given, held)
        return found

    def _moved(
        self, log: EventLog, catalogue: Catalogue, user_ids: list[str], since: float = -np.inf
    ) -> "Snapshot":
        """To a log that differs in these users from the time `since` on.

        It takes back what they counted for, and counts them again.
        """
        counts = np.append(self.item_counts, np.zeros(len(catalogue) - len(self.item_counts), np.int64))
        biases, off_scale, votes = self.biases, self.off_scale, []
        for sign, each in ((-1, self.log), (1, log)):
            users = [each.user(id) for id in user_ids]
            histories = each.histories(users)
            np.add.at(counts, histories.items.numpy(), sign)
            _, later = unpack([user.later for user in users])
            off_scale += sign * int((later["use"] == OFF_SCALE).sum())
            if any(user.changed for user in users):
                rows = np.array([user.row for user in users])
                biases = biases.plus(sign, self.model, rows, histories, len(catalogue))
            if self.list_state:
                votes.append(Votes.of(histories, log.numbers(user_ids), self.model.feedback))
        lists = self.list_state and self.list_state.with_votes(votes[0], votes[1], since, log, catalogue)
        return Snapshot(log, catalogue, counts, biases, off_scale, lists)
