"""Some users' histories, with how much each event counts. Retrievers and features read only these."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from recsys.compute.compiled import Array, compiled
from recsys.compute.histories import Histories, pair_keys
from recsys.compute.rows import Rows
from recsys.lists.feedback import FIRST_NAMED, Feedback
from recsys.lists.popularity import Popularity

DECAYS = {"last": 0.7, "recent": 3.0, "longer": 16.0}  # in events: how far back each reaches
FADED = 0.02  # below this an event is left out, which saves most of the work on a long history
MOST_KINDS = 4  # the commonest ones get features of their own
MOST_EVENTS = 3000  # of a history: older ones only keep their items out of lists


@dataclass(frozen=True)
class Queries:
    """Query `q` has the events from `starts[q]` up to `starts[q + 1]`, oldest first."""

    feedback: Feedback
    popularity: Popularity
    histories: Histories
    starts: Array
    lengths: Array
    items: Array
    kinds: Array  # [events]
    strengths: Array  # [events]: 0 for every event of an item that the user has rejected
    rejected: Array  # [events]
    ages: Array  # [events]: how many baskets have followed
    names: tuple[str, ...]
    by_way: Rows  # [names × queries]: the items that have a weight, and that weight
    weights: Array  # [names, events]: each way of weighing a history. In each, a query's add up to at most 1
    totals: Array  # [queries]: the sum of the strengths
    confidence: Array  # [queries, 1]: below 1 for a history of little but a middling rating
    clocks: Array  # [queries]: the time of anyone's latest event
    current: Array  # [queries]: how many of the last events are the visit that is going on, such as a cart

    @classmethod
    def of(
        cls, histories: Histories, feedback: Feedback, popularity: Popularity, clocks: Array, current: Array
    ) -> "Queries":
        starts, items = histories.starts.numpy(), histories.items.numpy()
        lengths = starts[1:] - starts[:-1]
        kinds, confidence = feedback.kinds_as_evidence(histories), np.zeros(len(lengths), np.float32)
        _sum(starts, feedback.degrees(histories), confidence)
        strengths, rejected = feedback.strengths(histories), feedback.bans(histories)
        if rejected.any() and histories.ratings.isnan().any():  # a refund undoes its purchase
            pairs = pair_keys(histories.owners().numpy(), items)
            rejected = np.isin(pairs, pairs[rejected])
            strengths[rejected] = 0
        parts = {"whole": strengths}
        if len(feedback.kinds.names) > 1:
            for code, kind in enumerate(feedback.kinds.names[:MOST_KINDS], FIRST_NAMED):
                if not feedback.kinds.is_negative(kind):
                    parts[f"kind {kind}"] = strengths * (kinds == code)
        if feedback.baskets:
            is_current = np.arange(len(items)) >= (starts[1:] - current).repeat(lengths)
            parts["visit"] = strengths * (is_current & feedback.targets(histories))
        decays = DECAYS if feedback.ordered else {}
        weights, ages = np.zeros((len(parts) + len(decays), len(items)), np.float32), np.zeros_like(items)
        weights[: len(parts)], totals = list(parts.values()), np.zeros(len(histories), np.float32)
        _share(starts, weights[: len(parts)], totals)
        if decays:
            times, steps = histories.times.contiguous(), np.exp(-1 / np.array(list(decays.values())))
            _decay(starts, times, current, strengths, steps, weights[len(parts) :], ages)
        return cls(
            feedback, popularity, histories, starts, lengths, items, kinds, strengths, rejected, ages,
            (*parts, *decays), _sparse(starts, items, weights), weights, totals,
            confidence.clip(1e-3, 1)[:, None], clocks, current,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.totals)

    def take(self, query: int) -> "Queries":
        one = np.array([query])
        return self.of(
            self.histories.take(one), self.feedback, self.popularity, self.clocks[one], self.current[one]
        )

    def mix(self, *names: str) -> Array:
        """Ones [names] at these ways of weighing. A log without order has the whole history instead."""
        return _mix(self.names, names if self.feedback.ordered else ("whole", *names))

    def sums(self, values: Array) -> Array:
        """Of a value for each event, over each query."""
        sums = np.zeros(len(self), np.float32)
        _sum(self.starts, values.astype(np.float32, copy=False), sums)
        return sums


def _sparse(starts: Array, items: Array, weights: Array) -> Rows:
    cells = np.flatnonzero(weights)
    firsts = (starts[:-1] + len(items) * np.arange(len(weights))[:, None]).ravel()
    bounds = np.append(cells.searchsorted(firsts), len(cells)).astype(np.int32)
    return Rows(*map(torch.from_numpy, (bounds, np.tile(items, len(weights))[cells], weights.take(cells))))


@cache
def _mix(names: tuple[str, ...], chosen: tuple[str, ...]) -> Array:
    return np.array([name in chosen for name in names], np.float32)


@compiled
def _sum(starts: Array, values: Array, sums: Array) -> None:
    for query in range(len(sums)):
        sums[query] = values[starts[query] : starts[query + 1]].sum()


@compiled
def _share(starts: Array, weights: Array, totals: Array) -> None:
    """Turns strengths into shares. The half keeps one weak event from counting as much as a strong one."""
    for query in range(len(totals)):
        first, end = max(starts[query], starts[query + 1] - MOST_EVENTS), starts[query + 1]
        weights[:, starts[query] : first] = 0
        totals[query] = weights[0, first:end].sum()
        for row in weights:
            row[first:end] /= row[first:end].sum() + 0.5


@compiled
def _decay(
    starts: Array, times: Array, current: Array, strengths: Array, steps: Array, weights: Array, ages: Array
) -> None:
    """Weights that fade with the number of later events. Events of one time are equally old."""
    for query in range(len(current)):
        first, end = starts[query], starts[query + 1]
        for event in range(end - 2, first - 1, -1):
            is_older = times[event] < times[event + 1] or event + 1 >= end - current[query]
            ages[event] = ages[event + 1] + is_older
        for decay, step in enumerate(steps):
            fade, by_place, total, oldest = 1.0, 1.0, 1e-6, end
            while oldest > max(first, end - MOST_EVENTS):
                if oldest < end and ages[oldest - 1] > ages[oldest]:
                    fade = by_place
                if fade < FADED:
                    break
                oldest -= 1
                weights[decay, oldest] = fade * strengths[oldest]
                total, by_place = total + fade, by_place * step
            weights[decay, oldest:end] /= total
