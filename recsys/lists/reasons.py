"""Which of a user's items did most to bring an item into their list."""

from typing import NamedTuple

import numpy as np

from recsys.compute.compiled import Array
from recsys.lists.feedback import FIRST_NAMED
from recsys.lists.queries import Queries
from recsys.lists.retrievers.base import Retrieved, Retriever

MOST_EVENTS = 500  # of a history: those that weigh most. This bounds the memory
LEAST_SHARE = 0.25  # of what the strongest item adds
LEAST_TOTAL = 0.04  # of the weights: an item that is tied less to the history is listed for its popularity


class Reason(NamedTuple):
    item: int
    rating: float
    kind: str
    count: int  # type: ignore[assignment]  # a tuple has a method of this name
    contribution: float


def explain(
    sources: list[tuple[Retriever, Retrieved, float]], queries: Queries, query: int, items: Array, most: int
) -> list[list[Reason]]:
    """For each item, the user's liked items with the largest terms in its retrieval score.

    Each source is a retriever, what it found for these queries, and the weight of its score.
    """
    span, histories = slice(queries.starts[query], queries.starts[query + 1]), queries.histories
    weighed = [
        (retriever, weight * found.weights[span] / found.scales[query])
        for retriever, found, weight in sources
    ]
    by_event = np.sum([weights for _, weights in weighed], axis=0)
    events = np.argsort(-by_event, kind="stable")[:MOST_EVENTS]
    covered = by_event[events].sum() / max(by_event.sum(), 1e-9)
    own, owners = np.unique(queries.items[span][events], return_inverse=True)
    terms = np.zeros((len(own), len(items)), np.float32)
    for retriever, weights in weighed:
        terms += np.bincount(owners, weights[events], len(own))[:, None] * retriever.similarities(own, items)
    # Where a middling rating brought the item, a liked one that added a little is not the reason.
    strong = terms >= LEAST_SHARE * terms.max(0, initial=0)
    strong &= terms.sum(0) >= covered * LEAST_TOTAL * sum(weight for _, _, weight in sources)
    ratings, kinds = histories.ratings.numpy()[span], histories.kinds.numpy()[span]
    liked = (queries.strengths[span] > 0) & ~(ratings < queries.feedback.liked)
    terms *= strong & np.isin(own, queries.items[span][liked])[:, None]
    is_goal = queries.feedback.targets(histories)[span]
    names = ("",) * FIRST_NAMED + queries.feedback.kinds.names

    def described(item: int) -> tuple[int, float, str, int]:
        """By its latest goal event, if it has one: a purchase says more than the views around it."""
        of_item = np.flatnonzero(liked & (queries.items[span] == item))
        kind = kinds[of_item[np.argsort(is_goal[of_item], kind="stable")[-1]]]
        return item, float(np.fmax.reduce(ratings[of_item])), names[kind], int((kinds[of_item] == kind).sum())

    best = np.argsort(-terms, axis=0, kind="stable")[:most]
    named = np.unique(best[np.take_along_axis(terms, best, 0) > 0])
    about = {row: described(int(own[row])) for row in named.tolist()}
    return [
        [Reason(*about[row], float(terms[row, place])) for row in rows if terms[row, place] > 0]
        for place, rows in enumerate(best.T.tolist())
    ]
