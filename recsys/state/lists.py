"""The part of a snapshot that lists need. A model that only predicts never builds it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from pandas.util import hash_array

from recsys.compute.compiled import Array
from recsys.data.catalogue import Catalogue
from recsys.lists.pipeline import Pipeline
from recsys.lists.popularity import WINDOW, Popularity, Votes
from recsys.lists.retrievers.sources import Descriptions, popular_order, with_descriptions
from recsys.state.log import EventLog

Value = TypeVar("Value")
MOST_CACHED = 64  # a filter takes about a byte for each item


@dataclass(frozen=True)
class ListState:
    pipeline: Pipeline
    """With the items as they are described now."""
    order: Array
    """Every row of the catalogue: the fitted ones by popularity, then the others by a hash of their ids."""
    popularity: Popularity
    by_items: dict[Hashable, Any] = field(default_factory=dict)
    """What has been derived from the items' descriptions, and holds until one of them changes."""

    @classmethod
    def of(cls, pipeline: Pipeline, log: EventLog, catalogue: Catalogue, window: int = WINDOW) -> "ListState":
        order, ranks = _in_order(pipeline, catalogue)
        votes = (Votes.of(histories, users, pipeline.feedback) for users, histories in log.everyone())
        popularity = Popularity.of(votes, ranks, len(log.model.histories.items), window)
        return cls(pipeline, order, popularity).with_items(catalogue, catalogue.rows(list(catalogue.updates)))

    def with_items(self, catalogue: Catalogue, rows: Array) -> "ListState":
        if not len(rows):
            return self
        retrievers = with_descriptions(self.pipeline.retrievers, rows, Descriptions.of(catalogue, rows))
        return replace(self, pipeline=replace(self.pipeline, retrievers=retrievers), by_items={})

    def with_votes(
        self, before: Votes, after: Votes, since: float, log: EventLog, catalogue: Catalogue
    ) -> "ListState":
        order, ranks = self.order, self.popularity.ranks
        if len(order) < len(catalogue):
            order, ranks = _in_order(self.pipeline, catalogue)
        popularity = self.popularity.changed(before, after, since, ranks)
        if popularity.is_short:
            return self.of(self.pipeline, log, catalogue)
        return replace(self, order=order, popularity=popularity)


def cached(cache: dict[Hashable, Any], key: Hashable, make: Callable[[], Value]) -> Value:
    """Two threads may both make a value. That is cheaper than a lock, and either result is right."""
    found: Value | None = cache.get(key)
    if found is None:
        if len(cache) >= MOST_CACHED:
            cache.clear()
        found = cache[key] = make()
    return found


def _in_order(pipeline: Pipeline, catalogue: Catalogue) -> tuple[Array, Array]:
    """The rows in order, and the place of each row."""
    added = np.arange(catalogue.unknown, len(catalogue))
    hashes = hash_array(np.array(catalogue.describe(added)["item_id"], object), categorize=False)
    order = np.append(popular_order(pipeline.retrievers), added[hashes.argsort()]).astype(np.int32)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return order, ranks
