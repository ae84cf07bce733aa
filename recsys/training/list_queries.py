"""The queries that the ranker learns from: a history at some moment, and the targets hidden from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories
from recsys.lists.feedback import Feedback
from recsys.lists.popularity import WINDOW

HIDDEN_SHARE = 0.12  # of the events
LEAST_SCORED = 200  # validation queries, if that is no more than a third of all
VISIT_SHARE = 0.3  # of the queries give a part of an order or a visit, as a cart does, and ask for more of it
MOMENTS = 128  # queries that are close in time share the trends of the first
QUERIES_PER_PASS = 128


class Asked(NamedTuple):
    """Some queries. Target `n` belongs to query `owners[n]`. A query has each target once."""

    histories: Histories
    moments: Array
    current: Array
    owners: Array
    targets: Array
    users: Array

    def rightness(self, items: Array) -> Array:
        """How right each of the items [queries, candidates] is. A basket counts by the root of its size."""
        right = np.zeros(items.shape, np.float32)
        targets, places = np.nonzero(items[self.owners] == self.targets[:, None])
        right[self.owners[targets], places] = np.bincount(self.owners)[self.owners[targets]] ** -0.5
        return right


@dataclass(frozen=True)
class HiddenEvents:
    """Each history ends in hidden events, which no retriever may learn from. A query asks for a basket."""

    histories: Histories
    feedback: Feedback
    hidden: Array  # [events]
    targets: Array  # [events]
    baskets: Array  # [baskets + 1]: where each starts. Its events have one time, and a random order
    training: Array
    validation: Array
    """The baskets that are asked for."""

    @classmethod
    def of(
        cls,
        histories: Histories,
        feedback: Feedback,
        most: int,
        most_scored: int,
        validation_share: float,
        seed: int,
    ) -> "HiddenEvents":
        random = np.random.default_rng(seed)
        hide = _latest if feedback.has_clock else _last_of_each_user if feedback.ordered else _at_random
        hidden = hide(histories, feedback, most + most_scored, random)
        # Only users with hidden events are asked about, which on large data saves most of the memory.
        owners = histories.owners().numpy()
        events = np.flatnonzero(np.isin(owners, owners[hidden], kind="table"))
        moments = histories.times.numpy()[events] if feedback.ordered else hidden[events].astype(float)
        moments = np.where(np.isnan(moments), -np.inf, moments)
        if feedback.baskets and not feedback.ordered:
            moments *= feedback.visit_starts(histories).cumsum()[events]
        order = np.lexsort((random.random(len(events)), moments, owners[events]))
        events, moments = events[order], moments[order]
        is_first, is_owners_first = _changes(owners[events]) | _changes(moments), _changes(owners[events])
        starts = torch.from_numpy(np.append(np.flatnonzero(is_owners_first), len(events))).int()
        asked, baskets = histories.gather(starts, torch.from_numpy(events)), is_first.cumsum() - 1

        targets = feedback.targets(asked) & hidden[events]
        bounds = np.append(np.flatnonzero(is_first), len(events))
        if feedback.repeats:
            targets = Histories(torch.from_numpy(bounds).int(), *asked.columns).firsts(targets)
        else:
            targets &= asked.firsts(np.ones(len(events), bool))
        askable = random.permutation(np.unique(baskets[targets]))
        scored = askable[
            : int(np.clip(validation_share * len(askable), min(LEAST_SCORED, len(askable) // 3), most_scored))
        ]
        taught = askable[len(scored) :][:most]
        return cls(asked, feedback, hidden, targets, bounds, taught, scored)

    def passes(self, baskets: Array, random: np.random.Generator | None = None) -> Iterator[Asked]:
        """The latest first. With `random`, the queries are to train on, and some of them are of visits."""
        times = self.histories.times.numpy()[self.baskets[baskets]]
        baskets = baskets[np.argsort(-times, kind="stable")] if self.feedback.has_clock else baskets
        size = int(np.clip(len(baskets) // MOMENTS, 32, QUERIES_PER_PASS))
        for first in range(0, len(baskets), size):
            yield self._asked(baskets[first : first + size], random)

    def stranger(self) -> Asked:
        """One query with no history and no target."""
        none, one = np.zeros(0, np.int64), np.zeros(1, np.int64)
        return Asked(
            Histories.whole([column[:0].numpy() for column in self.histories.columns]),
            one * np.nan,
            one,
            none,
            none,
            one,
        )

    def _asked(self, baskets: Array, random: np.random.Generator | None) -> Asked:
        starts, firsts, ends = self.histories.starts.numpy(), self.baskets[baskets], self.baskets[baskets + 1]
        users, current = starts.searchsorted(firsts, "right") - 1, np.zeros(len(baskets), np.int64)
        if random:  # a list is asked for at any time, and not only after the views that lead to a purchase
            firsts = self.baskets[random.integers(self._since_last_target[baskets], baskets + 1)]
        times = self.histories.times.numpy()[firsts]
        if random and self.feedback.baskets:
            visits = self._visits.searchsorted(self.baskets[baskets], "right") - 1
            is_visit = random.random(len(users)) < VISIT_SHARE
            firsts = np.where(is_visit, random.integers(self.baskets[baskets], ends), firsts)
            ends = np.where(is_visit, self._visits[visits + 1], ends)
            current = (firsts - self._visits[visits]) * is_visit
        owners = np.arange(len(users)).repeat(ends - firsts)
        events = firsts[owners] + np.arange(len(owners)) - owners.searchsorted(owners)
        events, owners = events[self.targets[events]], owners[self.targets[events]]
        before = self.histories.take(users, firsts - starts[users])
        moments = times if self.feedback.has_clock else np.full(len(users), np.nan)
        return Asked(before, moments, current, owners, self.histories.items.numpy()[events], users)

    @cached_property
    def _visits(self) -> Array:
        """Where each visit starts, and where the last one ends."""
        is_start = self.feedback.visit_starts(self.histories)[self.baskets[:-1]] | (not self.feedback.ordered)
        return np.append(self.baskets[:-1][is_start], self.baskets[-1])

    @cached_property
    def _since_last_target(self) -> Array:
        """For each basket, the first of the same visit that follows every earlier target."""
        firsts = self.baskets[:-1]
        after_target = np.append(
            True, np.add.reduceat(self.feedback.targets(self.histories), firsts)[:-1] > 0
        )
        is_start = after_target | np.isin(firsts, self._visits) | (not self.feedback.baskets)
        since: Array = np.maximum.accumulate(np.where(is_start, np.arange(len(firsts)), 0))
        return since


def _changes(values: Array) -> Array:
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def _latest(histories: Histories, feedback: Feedback, most: int, random: np.random.Generator) -> Array:
    times = np.nan_to_num(histories.times.numpy(), nan=-np.inf)
    count = max(min(int(HIDDEN_SHARE * len(times)), WINDOW // 2), 1)
    hidden: Array = times >= np.partition(times, -count)[-count]
    return hidden if hidden.mean() < 0.5 else times > times[hidden].min()


def _last_of_each_user(
    histories: Histories, feedback: Feedback, most: int, random: np.random.Generator
) -> Array:
    """Where times are only places in each history, the latest of all are the tails of a few long ones."""
    owners, starts = histories.owners().numpy(), histories.starts.numpy()
    baskets = (_changes(owners) | _changes(histories.times.numpy())).cumsum()
    firsts, lasts = baskets[starts[owners]], baskets[starts[owners + 1] - 1]
    each = np.clip(HIDDEN_SHARE * (lasts - firsts + 1), 1, max(most // len(histories), 1))
    hidden: Array = (baskets > lasts - each.astype(int)) & (baskets > firsts)
    return hidden & _some_users(owners, hidden, most, random)


def _at_random(histories: Histories, feedback: Feedback, most: int, random: np.random.Generator) -> Array:
    visits = feedback.visit_starts(histories).cumsum()
    hidden: Array = (random.random(len(visits) + 1)[visits] < HIDDEN_SHARE) & feedback.targets(histories)
    return hidden & _some_users(histories.owners().numpy(), hidden, most, random)


def _some_users(owners: Array, hidden: Array, most: int, random: np.random.Generator) -> Array:
    """Hiding makes the retrievers poorer than the final ones, so only what is asked for is hidden."""
    return np.isin(owners, random.permutation(np.unique(owners[hidden]))[:most], kind="table")
