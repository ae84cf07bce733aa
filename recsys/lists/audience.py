"""A list turned around: how likely each user is to choose one item."""

import numpy as np

from recsys.compute.compiled import Array, compiled
from recsys.compute.histories import Histories
from recsys.lists.feedback import Feedback
from recsys.lists.pipeline import Pipeline
from recsys.lists.popularity import Popularity

ANY_EVENT = 0.01  # what an unrelated event adds, so that active users come first where nothing else is known
STEP = 0.97  # an event's weight against the next one's, where they have an order


def affinities(pipeline: Pipeline, item: int, items: int) -> Array:
    """What an event with each item says for this one, by the retrievers and their weights in the ranker."""
    found = np.zeros(items, np.float32)
    for name, weight in pipeline.score_weights.items():
        similarities = (
            pipeline.retrievers[name].similarities(np.arange(items), np.array([item]))[:, 0].clip(min=0)
        )
        similarities[item] *= name == "own"
        found += weight * np.square(similarities / max(similarities.max(), 1e-9))
    return found / max(found.max(), 1e-9) + ANY_EVENT


def audience_scores(
    histories: Histories,
    by_item: Array,
    item: int,
    feedback: Feedback,
    popularity: Popularity,
    seen: str | None,
) -> Array:
    """For each history, the sum of its events' affinities. NaN for one that `seen` rules out."""
    values = feedback.strengths(histories) * by_item[histories.items.numpy()]
    if feedback.timing == "dates" and len(recent := popularity.held.latest(popularity.window).times):
        # Someone who has not come for long is unlikely to choose anything.
        ages = np.nan_to_num(recent[-1] - histories.times.numpy(), nan=np.inf).clip(min=0)
        values = values / (1 + ages / (1 + recent[-1] - recent[int(0.9 * len(recent))]))
    scores = np.zeros(len(histories))
    _add_up(histories.starts, values.astype(np.float32), STEP if feedback.ordered else 1.0, scores)

    events = np.flatnonzero(histories.items.numpy() == item)
    owners = histories.starts.numpy().searchsorted(events, "right") - 1
    with_item = histories.where(histories.items == item)
    eligible = np.diff(histories.starts.numpy()) > 0
    if seen == "only":
        eligible[:] = False
        eligible[owners[feedback.targets(with_item)]] = True
    if seen == "exclude" or (seen is None and not feedback.repeats):
        eligible[owners] = False
    elif seen != "allow":
        eligible[owners[feedback.bans(with_item)]] = False
    return np.where(eligible, scores, np.nan)


@compiled
def _add_up(starts: Array, values: Array, step: float, scores: Array) -> None:
    for history in range(len(scores)):
        for event in range(starts[history], starts[history + 1]):
            scores[history] = step * scores[history] + values[event]
