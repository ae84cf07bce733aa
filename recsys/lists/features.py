"""The features of the user. Those of a candidate come from the retrievers."""

import numpy as np

from recsys.compute.compiled import Array
from recsys.lists.popularity import AUDIENCE
from recsys.lists.queries import Queries
from recsys.lists.retrievers.base import Features, log1p

LONG_PAUSE = 20.0  # the log of the seconds that stand for a user who was never seen


def user_features(queries: Queries, candidates: Features) -> Features:
    """Each is [queries, 1], but for the one that sets a candidate against the user's habits."""
    feedback, lengths = queries.feedback, queries.lengths.astype(np.float32)
    usual = _usual_audience(queries)
    features = {"events": log1p(lengths), "liking": log1p(queries.totals), "usual audience": usual}
    if feedback.ordered:
        features["baskets"] = log1p(np.append(queries.ages, 0)[queries.starts[:-1]] * np.sign(lengths))
    if feedback.repeats:
        distinct = queries.histories.firsts(queries.strengths > 0)
        features["distinct"] = queries.sums(distinct) / (lengths + 1)
    if feedback.baskets:
        features["visit"] = log1p(queries.current)
    if feedback.timing == "dates":
        features["pause"] = _pause(queries)
    gap = np.abs(candidates["popular audience"] - usual[:, None]) * (usual[:, None] > 0)
    return {name: values[:, None] for name, values in features.items()} | {"unusual audience": gap}


def _usual_audience(queries: Queries) -> Array:
    """Whether the user has lately chosen popular items or obscure ones."""
    weights = queries.weights[queries.names.index("recent") if queries.feedback.ordered else 0]
    audiences = log1p(queries.popularity.totals[queries.items, AUDIENCE].astype(np.float32))
    means: Array = queries.sums(weights * audiences) / (queries.sums(weights) + 1e-6)
    return means


def _pause(queries: Queries) -> Array:
    """From the user's last event to anyone's, so that the clock alone never changes a list."""
    newest = np.append(queries.histories.times.numpy(), np.nan)[queries.starts[1:] - 1]
    pauses = log1p((queries.clocks - newest).clip(min=0) * (queries.current == 0))
    return np.where(np.isnan(pauses) | (queries.lengths == 0), LONG_PAUSE, pauses)
