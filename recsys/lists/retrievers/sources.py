"""Which retrievers a log gets, and how much room each has among the candidates."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories
from recsys.compute.rows import Rows
from recsys.data.catalogue import Catalogue
from recsys.lists.feedback import Feedback
from recsys.lists.retrievers.base import Retriever
from recsys.lists.retrievers.ease import Ease
from recsys.lists.retrievers.factors import Factors
from recsys.lists.retrievers.neighbours import Neighbours, Together
from recsys.lists.retrievers.own import Own
from recsys.lists.retrievers.popular import Popular
from recsys.lists.retrievers.sequence import Sequence
from recsys.lists.retrievers.words import Words

MOST_EVENTS = 4_000_000  # beyond this, retrievers learn from the users who were active last
LOW_RATING = (
    0.4  # the strength of the worst rating: to have had an item at all says something of its audience
)
# The head is the most popular items, which are scored densely. Without an order, who had what is all there
# is to know, so larger sizes pay, as long as the catalogue is small.
HEAD, RANK, FINE_HEAD, FINE_RANK, FINE_UP_TO = 2000, 64, 3000, 128, 50_000
SEQUEL_RANK = 64


class Source(NamedTuple):
    kind: type
    quota: int  # its share of the candidates
    weights: dict[str, float]  # of its features in the retrieval score, until training finds better ones


# In this order they take their turns.
SOURCES = {
    "own": Source(Own, 100, {"score": 2.0}),
    "together": Source(Together, 10, {"score": 2.0}),
    "neighbours": Source(Neighbours, 70, {"score": 2.0}),
    "sequence": Source(Sequence, 20, {"score": 0.5}),
    "ease": Source(Ease, 20, {"score": 2.0}),
    "audiences": Source(Factors, 10, {"score": 2.0, "broad": 0.5}),
    "sequels": Source(Factors, 0, {"score": 0.5}),
    "words": Source(Words, 20, {"score": 1.5}),
    "features": Source(Factors, 10, {"score": 1.0, "agreement": 4.0}),
    "vectors": Source(Factors, 10, {"score": 1.0}),
    "popular": Source(Popular, 10, {"score": 0.3, "rejection": -2.0, "trend 1": 0.5}),
}
DESCRIBING = ("features", "vectors", "words")  # these need no events of an item


class Descriptions(NamedTuple):
    """What the catalogue says of some items. Features and vectors are centred, and may have no columns."""

    features: Array
    vectors: Array
    texts: pa.Array

    @classmethod
    def of(cls, catalogue: Catalogue, rows: Array) -> "Descriptions":
        return cls(catalogue.features(rows), catalogue.vectors(rows), catalogue.texts(rows))


def fit_retrievers(histories: Histories, feedback: Feedback, described: Descriptions) -> dict[str, Retriever]:
    """All but the sequence network, which the training loop fits."""
    items = len(described.texts)
    counts = np.bincount(histories.items.numpy()[feedback.encounters(histories)], minlength=items + 1)
    fans = np.bincount(histories.items.numpy()[feedback.targets(histories)], minlength=items + 1)
    order = np.lexsort((np.random.default_rng(0).random(items), -counts[:-1], -fans[:-1])).astype(np.int32)
    histories = _affordable(histories)
    found: dict[str, Retriever] = {"own": Own()} if feedback.repeats else {}
    if feedback.baskets:
        found["together"] = Together.of_baskets(histories, items, feedback)

    met = histories.where(feedback.encounters(histories))
    distinct = met.where(met.firsts(np.ones(len(met.items), bool)))
    strengths = LOW_RATING + (1 - LOW_RATING) * feedback.strengths(distinct).clip(max=1.5)
    by_user = Rows(distinct.starts, distinct.items, torch.from_numpy(strengths))
    audiences = np.bincount(distinct.items.numpy(), minlength=items + 1)
    fine = not feedback.ordered and items <= FINE_UP_TO
    head = order[np.argsort(-audiences[order], kind="stable")[: FINE_HEAD if fine else HEAD]]

    found["neighbours"] = neighbours = Neighbours.fit(
        met if feedback.ordered else distinct, items, feedback.ordered
    )
    found["ease"] = Ease.fit(by_user, head, items)
    found["audiences"] = Factors.of_audiences(by_user, head, items, FINE_RANK if fine else RANK)
    if feedback.ordered:
        found["sequels"] = Factors.of_neighbours(neighbours, audiences, SEQUEL_RANK)
    if words := Words.fit(described.texts, order):
        found["words"] = words
    for name, table in (("features", described.features), ("vectors", described.vectors)):
        if table.shape[1]:
            found[name] = Factors.of_descriptions(table, head)
    linked = np.log1p(audiences).astype(np.float32)
    found["popular"] = Popular(order, linked, _stages(distinct, audiences), _endings(met, items))
    return in_turn(found)


def in_turn(retrievers: dict[str, Retriever]) -> dict[str, Retriever]:
    return {name: retrievers[name] for name in SOURCES if name in retrievers}


def with_descriptions(
    retrievers: dict[str, Retriever], items: Array, described: Descriptions
) -> dict[str, Retriever]:
    """The same retrievers after these items were added or changed."""
    changed = dict(retrievers)
    for name, values in zip(DESCRIBING, described, strict=True):
        if isinstance(retriever := retrievers.get(name), Factors | Words):
            changed[name] = retriever.with_items(items, values)
    return changed


def popular_order(retrievers: dict[str, Retriever]) -> Array:
    popular = retrievers["popular"]
    assert isinstance(popular, Popular)
    return popular.order


def _affordable(histories: Histories) -> Histories:
    if len(histories.items) <= MOST_EVENTS:
        return histories
    last_times = histories.times[histories.starts[1:] - 1].nan_to_num(-torch.inf)
    users = torch.randperm(len(histories), generator=torch.Generator().manual_seed(0))
    users = users[last_times[users].argsort(descending=True, stable=True)]
    lengths = histories.lengths[users]
    return histories.take(users[lengths.cumsum(0) - lengths < MOST_EVENTS])


def _endings(histories: Histories, items: int) -> Array:
    is_last = histories.times == histories.times[histories.starts[1:][histories.owners()] - 1]
    return histories.items[is_last].bincount(minlength=items + 1).float().log1p().numpy()


def _stages(histories: Histories, counts: Array) -> Array:
    """Some items are what people start with, and others what they come to later."""
    logs = (torch.arange(len(histories.items)) - histories.starts[histories.owners()]).log1p()
    stages: Array = histories.items.bincount(logs - logs.mean(), len(counts)).numpy() / (counts + 3)
    return stages.astype(np.float32)
