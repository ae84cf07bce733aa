"""Scoring lists by the targets that a model was not fitted on: the liked or chosen events of a goal kind."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recsys.answers.lists import ListRequest, choose, queries_of
from recsys.answers.requests import ListOptions
from recsys.compute.compiled import Array
from recsys.compute.histories import Histories, pair_keys
from recsys.data.events import Events
from recsys.errors import RecsysError
from recsys.lists.candidates import Eligible, most_popular
from recsys.lists.popularity import FANS, WINDOW
from recsys.lists.retrievers.base import END
from recsys.metrics import Hits, RankingEvaluation
from recsys.state.snapshot import Snapshot

REQUESTS_PER_PASS = 1024
FOLLOWING = 0.9  # of the users: if so many have their targets after their history, the split was by time


def targets(snapshot: Snapshot, events: Events) -> Array:
    """A mask. Without ratings, every event of a goal kind counts."""
    if snapshot.model.rater is None:
        events = replace(events, ratings=np.full(len(events), np.nan, np.float32))
    feedback = snapshot.model.feedback
    return feedback.targets(Histories.whole(feedback.columns(events, events.item_rows)))


@dataclass(frozen=True)
class ListTest:
    """One list for each user with a target, asked for in the way that the ranker was trained."""

    snapshot: Snapshot
    targets: Events
    """Each pair once."""
    moments: Array
    """For each of their users, when the list is asked for. NaN is now."""
    scattered: bool
    """Whether the events lie all over their users' past. Only each user's last is then a target."""
    test_users: int

    @classmethod
    def of(
        cls, snapshot: Snapshot, events: Events, most_users: int | None = None, *, any_event: bool = False
    ) -> "ListTest":
        test_users, model = len(events.compact().users), snapshot.model
        events = events if any_event else events.take(targets(snapshot, events))
        if not len(events):
            raise RecsysError("no test event is liked and of a goal kind, so there are no lists to score")
        timed = model.feedback.ordered and events.times is not None and bool(np.isfinite(events.times).any())
        scattered = timed and not _follow_histories(snapshot, events)
        if scattered:
            events = _last_of_each_user(snapshot, events)
        events = events.take(_firsts(events.user_rows, events.item_rows)).compact()
        if most_users is not None and len(events.users) > most_users:
            sampled = np.random.default_rng(0).permutation(len(events.users)) < most_users
            events = events.take(sampled[events.user_rows]).compact()
        at_their_time = scattered or (timed and model.feedback.has_clock)
        moments = _first_times(events) if at_their_time else np.full(len(events.users), np.nan)
        return cls(snapshot, events, moments, scattered, test_users).of_another(snapshot)

    def of_another(self, snapshot: Snapshot) -> "ListTest":
        """The same test of this model, whose trends are made to reach back to the earliest moment."""
        later = int((snapshot.model.histories.times >= np.fmin.reduce(self.moments)).sum())
        if snapshot.model.feedback.has_clock and later > WINDOW / 2:
            snapshot = snapshot.with_lists(snapshot.lists.pipeline, WINDOW + later)
        return replace(self, snapshot=snapshot)

    def ours(self, n: int) -> Hits:
        found = choose(self.snapshot, self._requests(n), scoring=True, cut=self.scattered)
        return self.hits(found.owners, found.items)

    def popular(self, n: int) -> Hits:
        """The items with the most fans, under the same filters."""
        snapshot, requests, parts = self.snapshot, self._requests(n), []
        popularity, ranks = snapshot.lists.popularity, snapshot.eligible.ranks
        order = np.lexsort((ranks, -popularity.totals[:, FANS])).astype(np.int32)
        eligible = Eligible(snapshot.eligible.mask, order, order.argsort())
        for first in range(0, len(requests), REQUESTS_PER_PASS):
            some = requests[first : first + REQUESTS_PER_PASS]
            _, excluded = queries_of(snapshot, some, popularity, np.zeros(len(some)), True, self.scattered)
            parts.append(most_popular(excluded, eligible, n))
        items = np.concatenate(parts)
        return self.hits(np.nonzero(items != END)[0], items[items != END])

    def theirs(self, user_ids: Sequence[str], item_ids: Sequence[str]) -> Hits:
        """Of somebody else's lists, best first. A user who has none there scores 0."""
        owners = self.targets.users.rows(list(user_ids))
        items, names = pd.factorize(pd.Series(item_ids, dtype="str"))
        entries = np.flatnonzero((owners < len(self.targets.users)) & _firsts(owners, items))
        entries = entries[owners[entries].argsort(kind="stable")]
        wanted = names.get_indexer(pd.Index(self._target_ids))
        return Hits.of(owners[entries], items[entries], self.targets.user_rows, wanted)

    def hits(self, owners: Array, items: Array) -> Hits:
        return Hits.of(owners, items, self.targets.user_rows, self.snapshot.catalogue.rows(self._target_ids))

    def evaluate(self, lengths: Sequence[int] = ()) -> tuple[RankingEvaluation, Hits]:
        longest, items = max([10, *lengths]), len(self.snapshot.catalogue) - 1
        ours = self.ours(longest)
        found = RankingEvaluation.of(ours, self.popular(longest), items, lengths)
        return found.model_copy(update={"test_users": self.test_users, "scattered": self.scattered}), ours

    @cached_property
    def _target_ids(self) -> list[str]:
        return list(self.targets.items.labels(self.targets.item_rows).to_pylist())

    def _requests(self, n: int) -> list[ListRequest]:
        users, now = map(self.snapshot.log.user, self.targets.users.ids.to_pylist()), ListOptions(n=n)
        options = (
            now if np.isnan(time) else now.model_copy(update={"time": time}) for time in self.moments.tolist()
        )
        return list(map(ListRequest, users, options))


def _firsts(users: Array, items: Array) -> Array:
    """A mask of each pair's first occurrence."""
    return ~pd.Series(pair_keys(users, items)).duplicated().to_numpy()


def _first_times(events: Events) -> Array:
    moments = np.full(len(events.users), np.nan)
    np.fmin.at(moments, events.user_rows, np.nan if events.times is None else events.times)
    return moments


def _follow_histories(snapshot: Snapshot, events: Events) -> bool:
    histories, rows = snapshot.model.histories, snapshot.model.users.rows(events.users.ids)
    starts, moments = histories.starts.numpy(), _first_times(events)
    known = (starts[rows + 1] > starts[rows]) & np.isfinite(moments)
    too_early = known & (moments < histories.times.numpy()[starts[rows + 1] - 1])
    return bool(too_early.sum() <= (1 - FOLLOWING) * known.sum())


def _last_of_each_user(snapshot: Snapshot, events: Events) -> Events:
    """Each user's events of their latest time, where the trends of that time are still held."""
    assert events.times is not None
    latest = np.full(len(events.users), -np.inf)
    np.fmax.at(latest, events.user_rows, events.times)
    is_last = events.times == latest[events.user_rows]
    recent = is_last & (events.times >= snapshot.lists.popularity.held_from)
    return events.take(recent if recent.any() else is_last)
