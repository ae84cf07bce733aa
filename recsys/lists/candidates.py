"""Which items may be listed, and the picking of each query's candidates among them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsys.compute.compiled import Array, compiled
from recsys.compute.threads import scratch
from recsys.lists.retrievers.base import END

LEADERS = 64
NARROW = 20  # with under one item in so many, it is quicker to list the eligible ones than to skip the rest


@dataclass(frozen=True)
class Eligible:
    """The items that pass a filter. Requests with the same filter share one."""

    mask: Array  # [items]
    everything: Array  # [items]: all rows, the most popular first
    ranks: Array  # [items]: the place of each row in `everything`

    def narrowed(self, mask: Array) -> "Eligible":
        return Eligible(self.mask & mask, self.everything, self.ranks)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.mask))

    @cached_property
    def order(self) -> Array:
        """The most popular first. Under a wide filter, other rows are among them."""
        return self.everything if self.count > len(self.mask) / NARROW else self.rows

    @cached_property
    def leaders(self) -> Array:
        """The most popular few."""
        nothing = Excluded(np.zeros(2, np.int32), np.zeros(0, np.int32))
        leaders: Array = most_popular(nothing, self, min(LEADERS, self.count))[0]
        return leaders

    @cached_property
    def rows(self) -> Array:
        """The most popular first."""
        rows: Array = self.everything[np.sort(self.ranks[np.flatnonzero(self.mask)])]
        return rows


class Excluded(NamedTuple):
    """The items that each query must not get: those from `starts[q]` up to `starts[q + 1]`."""

    starts: Array
    items: Array

    @classmethod
    def of(cls, owners: Array, items: Array, queries: int) -> "Excluded":
        order = owners.argsort(kind="stable")
        starts = owners[order].searchsorted(np.arange(queries + 1))
        return cls(starts.astype(np.int32), items[order].astype(np.int32, copy=False))

    def plus(self, owners: Array, items: Array) -> "Excluded":
        if not len(items):
            return self
        count = len(self.starts) - 1
        own = np.arange(count).repeat(np.diff(self.starts))
        return self.of(np.append(own, owners), np.append(self.items, items), count)

    def plus_rows(self, items: Array) -> "Excluded":
        """With a row of items [queries, width] for each query."""
        owners, places = np.nonzero(items != END)
        return self.plus(owners, items[owners, places])

    def of_query(self, query: int) -> Array:
        return self.items[self.starts[query] : self.starts[query + 1]]


class Candidates:
    """A row of distinct items for each query, which retrievers fill in turn. Unfilled places hold END."""

    def __init__(self, excluded: Excluded, width: int) -> None:
        self.excluded = excluded
        self.items = np.full((len(excluded.starts) - 1, width), END, np.int32)
        self.counts = np.zeros(len(self.items), np.int64)

    def add_best(self, items: Array, scores: Array, quota: int, eligible: Eligible) -> None:
        if quota and items.shape[1]:
            marks = scratch(len(eligible.mask))
            _add_best(items, scores, quota, eligible.mask, *self.excluded, marks, self.items, self.counts)

    def fill(self, eligible: Eligible, width: int) -> None:
        """With the most popular items, up to `width` or until none is left."""
        marks = scratch(len(eligible.mask))
        _fill(eligible.order, width, eligible.mask, *self.excluded, marks, self.items, self.counts)


def most_popular(excluded: Excluded, eligible: Eligible, width: int) -> Array:
    chosen = Candidates(excluded, max(width, 1))
    chosen.fill(eligible, width)
    return chosen.items


@compiled
def _mark(excluded: Array, chosen: Array, marks: Array, value: int) -> None:
    for item in excluded:
        marks[item] = value
    for item in chosen:
        marks[item] = value


@compiled
def _add_best(
    items: Array, scores: Array, quota: int, mask: Array, starts: Array, excluded: Array, marks: Array,
    chosen: Array, counts: Array,
) -> None:  # fmt: skip
    """Keeps the best so far in order, so that most items take one comparison."""
    best = np.empty(quota, np.float32)
    for query in range(len(chosen)):
        own, count = excluded[starts[query] : starts[query + 1]], counts[query]
        offered, values = items[min(query, len(items) - 1)], scores[min(query, len(scores) - 1)]
        picks = chosen[query, count : count + quota]
        _mark(own, chosen[query, :count], marks, 1)
        found, least = 0, np.float32(0)
        for column in range(len(offered)):
            item, score = offered[column], values[column]
            if item == END or not len(picks):
                break
            if score > least and mask[item] and not marks[item]:
                found = min(found + 1, len(picks))
                place = found - 1
                while place > 0 and best[place - 1] < score:
                    best[place], picks[place] = best[place - 1], picks[place - 1]
                    place -= 1
                best[place], picks[place] = score, item
                if found == len(picks):
                    least = best[found - 1]
        _mark(own, chosen[query, :count], marks, 0)
        counts[query] += found


@compiled
def _fill(
    order: Array,
    width: int,
    mask: Array,
    starts: Array,
    excluded: Array,
    marks: Array,
    chosen: Array,
    counts: Array,
) -> None:
    for query in range(len(chosen)):
        own, count = excluded[starts[query] : starts[query + 1]], counts[query]
        _mark(own, chosen[query, :count], marks, 1)
        for item in order:
            if counts[query] >= width:
                break
            if mask[item] and not marks[item]:
                chosen[query, counts[query]] = item
                counts[query] += 1
        _mark(own, chosen[query, :count], marks, 0)
