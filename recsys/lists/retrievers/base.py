"""What every source of candidates provides."""

from typing import NamedTuple, Protocol

import numpy as np

from recsys.compute.compiled import Array
from recsys.lists.queries import Queries

Features = dict[str, Array]
"""By name, values [queries or 1, candidates or 1]."""
END = -1  # ends a row of items that is shorter than its table


class Retrieved(NamedTuple):
    """Items that may suit each query, in any order. Only those with a positive score are proposed."""

    items: Array  # int32 [queries or 1, any]
    scores: Array  # float32 [queries or 1, any]
    weights: Array  # [events]
    scales: Array  # [queries, 1]
    """The feature "score" is the sum of the events' weights times their similarities, divided by this."""
    state: Array | None = None
    """What `features` would otherwise have to compute again."""

    @classmethod
    def by_peak(cls, items: Array, scores: Array, weights: Array, queries: Queries) -> "Retrieved":
        """Measured against each query's best item."""
        peaks = scores.max(1, keepdims=True, initial=0) + np.float32(1e-6)
        return cls(items, scores, weights, peaks / queries.confidence)

    @classmethod
    def as_it_is(cls, items: Array, scores: Array, weights: Array, queries: int) -> "Retrieved":
        return cls(items, scores, weights, np.ones((queries, 1), np.float32))


class Retriever(Protocol):
    """A table has a last, blank row, which stands for every item that is newer than the table."""

    def retrieve(self, queries: Queries) -> Retrieved:
        """Its cost must not grow with the catalogue."""

    def features(self, queries: Queries, found: Retrieved, items: Array) -> Features:
        """Of any items [queries, candidates], whoever proposed them. The one named "score" sums them up."""

    def similarities(self, sources: Array, targets: Array) -> Array:
        """What an event with each source adds [sources, targets] to the score of each target."""


def rows_of(table: Array, items: Array) -> Array:
    return table.take(items, 0, mode="clip")


def log1p(values: Array) -> Array:
    logs: Array = np.log(1 + values)  # numpy has vector instructions for log, and takes a third of the time
    return logs
