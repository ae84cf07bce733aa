"""What everybody chooses, over all time and lately."""

from dataclasses import dataclass

import numpy as np

from recsys.compute.compiled import Array
from recsys.lists.popularity import AUDIENCE, CRITICS, FANS, REPEATS
from recsys.lists.queries import Queries
from recsys.lists.retrievers.base import Features, Retrieved, log1p, rows_of


@dataclass(frozen=True)
class Popular:
    order: Array  # [items]: the most popular first, as they were in training
    linked: Array  # [items + 1]: the log of the audience that the other retrievers learned from
    stages: Array  # [items + 1]: how late in a history an item comes, against the average
    endings: Array  # [items + 1]: the log of how many histories end in it. Without a clock, that is its trend

    def retrieve(self, queries: Queries) -> Retrieved:
        """The trending items. Those that are always popular fill up the candidates afterwards."""
        items, scores = queries.popularity.trending
        return Retrieved.as_it_is(items[None], scores[None], 0 * queries.strengths, len(queries))

    def features(self, queries: Queries, found: Retrieved, items: Array) -> Features:
        totals = queries.popularity.totals.take(items, 0).astype(np.float32)
        audience, fans, critics, repeats = (totals[..., n] for n in (AUDIENCE, FANS, CRITICS, REPEATS))
        features = {"score": log1p(fans), "audience": log1p(audience), "linked": rows_of(self.linked, items)}
        features["approval"] = (fans + 2) / (audience + critics + 4)
        features["rejection"] = critics / (audience + critics + 4)
        if queries.feedback.repeats:
            features["returns"] = log1p(repeats / (audience + 2))
        if queries.feedback.has_clock:
            trends = queries.popularity.trends
            newcomers = log1p(trends.newcomers.take(trends.rows.take(items), 0))
            features |= {f"trend {n}": newcomers[..., n] for n in range(newcomers.shape[2])}
        if queries.feedback.ordered:
            features["stage"] = rows_of(self.stages, items)
        if queries.feedback.timing == "places":
            features["ending"] = rows_of(self.endings, items)
        return features

    def similarities(self, sources: Array, targets: Array) -> Array:
        return np.zeros((len(sources), len(targets)), np.float32)
