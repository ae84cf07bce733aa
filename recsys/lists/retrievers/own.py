"""The items that the user has had: how often, how lately, and by which kinds of event."""

from dataclasses import dataclass

import numpy as np

from recsys.compute.compiled import Array, compiled
from recsys.compute.threads import scratch
from recsys.lists.feedback import FIRST_NAMED
from recsys.lists.queries import MOST_KINDS, Queries
from recsys.lists.retrievers.base import END, Features, Retrieved, log1p

MEMORIES = (2.0, 10.0, 50.0)  # in baskets
DAY = 86_400


@dataclass(frozen=True)
class Own:
    def retrieve(self, queries: Queries) -> Retrieved:
        shape = len(queries), int(queries.lengths.max()) + 1
        items, scores = np.empty(shape, np.int32), np.zeros(shape, np.float32)
        weights = queries.strengths * (0.2 + np.exp(queries.ages / np.float32(-MEMORIES[1])))
        _list(queries.starts, queries.items, weights, scratch(len(queries.popularity.totals)), items, scores)
        return Retrieved.as_it_is(items, scores, np.sign(queries.strengths), len(queries))

    def features(self, queries: Queries, found: Retrieved, items: Array) -> Features:
        feedback, histories, counted = queries.feedback, queries.histories, np.sign(queries.strengths)
        values = {"score": counted, "amount": queries.strengths}
        if feedback.ordered:
            values |= {f"within {m:g}": counted * np.exp(queries.ages / np.float32(-m)) for m in MEMORIES}
        for code, kind in enumerate(feedback.kinds.names[: 2 * MOST_KINDS], FIRST_NAMED):
            if not feedback.kinds.is_negative(kind):
                values[f"kind {kind}"] = counted * (queries.kinds == code)
        if feedback.baskets:
            values["visit"] = np.sign(queries.weights[queries.names.index("visit")])
        sums, latest = np.zeros((len(values), *items.shape), np.float32), np.full(items.shape, -1)
        places = scratch(len(queries.popularity.totals))
        _count(queries.starts, queries.items, np.stack(list(values.values())), items, places, sums, latest)
        had = latest >= 0
        features = dict(zip(values, log1p(sums), strict=True)) | {"had": had}
        if feedback.ordered:
            ages = np.append(queries.ages, 0).astype(np.float32)[latest]
            features |= {"baskets ago": log1p(ages), "recency": had / (1 + ages)}
        if feedback.timing == "dates":
            gaps = queries.clocks[:, None] - np.append(histories.times.numpy(), np.nan)[latest]
            features["days ago"] = log1p(np.fmax(gaps / DAY, 0).astype(np.float32))
        return features

    def similarities(self, sources: Array, targets: Array) -> Array:
        return np.equal.outer(sources, targets).astype(np.float32)


@compiled
def _list(starts: Array, own: Array, weights: Array, places: Array, items: Array, scores: Array) -> None:
    for query in range(len(items)):
        count = 0
        for event in range(starts[query], starts[query + 1]):
            if places[own[event]] == 0:
                items[query, count] = own[event]
                count += 1
                places[own[event]] = count
            scores[query, places[own[event]] - 1] += weights[event]
        for item in items[query, :count]:
            places[item] = 0
        items[query, count] = END


@compiled
def _count(
    starts: Array, own: Array, values: Array, items: Array, places: Array, sums: Array, latest: Array
) -> None:
    """Each candidate's sums of the `values` [names, events] of its events, and the last of those events."""
    for query in range(len(items)):
        for place, item in enumerate(items[query]):
            places[max(item, 0)] += (place + 1) * (item != END)
        for event in range(starts[query], starts[query + 1]):
            place = places[own[event]] - 1
            if place >= 0 and values[0, event] > 0:
                latest[query, place] = event
                for name in range(len(values)):
                    sums[name, query, place] += values[name, event]
        for item in items[query]:
            places[max(item, 0)] = 0
