"""For each item, the few items that are most often near it in a history, or with it in a basket."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from recsys.compute.compiled import Array, compiled
from recsys.compute.histories import Histories
from recsys.compute.rows import row_starts
from recsys.compute.threads import scratch, side_by_side
from recsys.lists.feedback import Feedback
from recsys.lists.queries import Queries
from recsys.lists.retrievers.base import END, Features, Retrieved, log1p, rows_of

NEIGHBOURS_RANGE, MOST_LINKS = (24, 64), 8_000_000  # a large catalogue has fewer for each item
ORDERED_WINDOW, UNORDERED_WINDOW = 12, 40  # in events, on each side
GAP_POWER = 0.8
ORDERED_LENGTH_POWER, UNORDERED_LENGTH_POWER = 0.2, 0.6  # a long history's events count for less
DAMPING = 4  # events, below which an item's pairs are mostly chance
SOURCE_POWER, TARGET_POWER = 0.6, 0.4  # how far popularity is discounted
SOURCES = 40  # the most events of a history whose neighbours are looked up
GAIN = 1000  # brings a sum of similarities to where its logarithm bends
PARTS = 8  # of the items, for threads to share


@dataclass(frozen=True)
class Neighbours:
    """Tables of [items + 1, neighbours], strongest first, and padded with similarities of 0."""

    items: Array
    near: Array  # how often the two are close together, with popularity discounted
    after: Array  # the part of `near` in which the neighbour came later

    @classmethod
    def fit(cls, histories: Histories, items: int, ordered: bool) -> "Neighbours":
        owners = histories.owners()
        times = histories.times.contiguous() if ordered else torch.zeros(len(owners), dtype=torch.float64)
        # Events of one time have no order, so theirs in the file must not count.
        is_new = torch.cat([torch.ones(1, dtype=torch.bool), (owners.diff() != 0) | (times.diff() > 0)])
        draws = torch.randint(2**31, (len(owners),), generator=torch.Generator().manual_seed(0))
        shuffled = histories.items[(is_new[: len(owners)].cumsum(0) << 31 | draws).argsort()]
        counts = shuffled.bincount(minlength=items + 1)
        shape = len(counts), int(np.clip(MOST_LINKS // len(counts), *NEIGHBOURS_RANGE))
        found = cls(np.zeros(shape, np.int32), np.zeros(shape, np.float32), np.zeros(shape, np.float32))
        by_gap = (
            torch.arange(ORDERED_WINDOW + 1.0) ** -GAP_POWER if ordered else torch.ones(UNORDERED_WINDOW + 1)
        )
        shares = (histories.lengths + 3.0) ** -(ORDERED_LENGTH_POWER if ordered else UNORDERED_LENGTH_POWER)
        events = histories.starts, owners, shuffled, times, row_starts(counts), shuffled.argsort(stable=True)
        damped = counts.numpy().astype(np.float32) + DAMPING
        weights = by_gap, shares, damped**-TARGET_POWER
        side_by_side(partial(_link, *events, *weights, found.items, found.near, found.after), range(PARTS))
        for table in (found.near, found.after):
            table *= damped[:, None] ** -SOURCE_POWER
        return found

    def retrieve(self, queries: Queries) -> Retrieved:
        weights = queries.mix("recent", "longer", "visit") @ queries.weights
        return self._spread(queries, weights)

    def features(self, queries: Queries, found: Retrieved, items: Array) -> Features:
        names = [name for name in queries.names if name != "whole" or not queries.feedback.ordered]
        weights = queries.weights[len(queries.names) - len(names) :]
        near, after = self._sums(queries, weights, items)
        score = queries.mix("recent", "longer", "visit")[-len(names) :] @ near.reshape(len(names), -1)
        features = {"score": score.reshape(items.shape) / found.scales}
        features |= {f"near {name}": values for name, values in zip(names, log1p(GAIN * near), strict=True)}
        if queries.feedback.ordered:
            features |= {
                f"after {name}": log1p(GAIN * after[names.index(name)]) for name in ("last", "recent")
            }
        return features

    def similarities(self, sources: Array, targets: Array) -> Array:
        found = np.zeros((len(sources), len(targets)), np.float32)
        places = scratch(max(len(self.items), targets.max(initial=0) + 1))
        _look_up(rows_of(self.items, sources), rows_of(self.near, sources), targets, places, found)
        return found

    def _spread(self, queries: Queries, weights: Array) -> Retrieved:
        """Passes each event's weight on to its item's neighbours."""
        shape = len(queries), self.items.shape[1] * min(SOURCES, int(queries.lengths.max())) + 1
        items, scores = np.empty(shape, np.int32), np.zeros(shape, np.float32)
        events = queries.starts, queries.items, queries.feedback.ordered, weights
        _spread(*events, self.items, self.near, scratch(len(self.items)), items, scores)
        return Retrieved.by_peak(items, scores, weights, queries)

    def _sums(self, queries: Queries, weights: Array, items: Array) -> tuple[Array, Array]:
        near, after = np.zeros((2, len(weights), *items.shape), np.float32)
        places = scratch(max(len(self.items), len(queries.popularity.totals)))
        tables = self.items, self.near, self.after
        _gather(
            queries.starts,
            queries.items,
            queries.feedback.ordered,
            weights,
            *tables,
            items,
            places,
            near,
            after,
        )
        return near, after


@dataclass(frozen=True)
class Together(Neighbours):
    """The same over baskets in place of histories, and asked only about the visit that is going on."""

    @classmethod
    def of_baskets(cls, histories: Histories, items: int, feedback: Feedback) -> "Together":
        starts = np.append(np.flatnonzero(feedback.visit_starts(histories)), len(histories.items))
        baskets = Histories(torch.from_numpy(starts).int(), *histories.columns)
        found = Neighbours.fit(baskets.where(baskets.firsts(feedback.targets(baskets))), items, ordered=False)
        return cls(found.items, found.near, found.after)

    def retrieve(self, queries: Queries) -> Retrieved:
        weights = queries.weights[queries.names.index("visit")]
        return self._spread(queries, weights)

    def features(self, queries: Queries, found: Retrieved, items: Array) -> Features:
        (near,), _ = self._sums(queries, queries.weights[[queries.names.index("visit")]], items)
        return {"score": near / found.scales, "near": log1p(GAIN * near)}


@compiled
def _sample(weights: Array, first: int, end: int, ordered: bool) -> Array:
    """Of the events that have a weight, the latest or, without an order, an even sample."""
    events = first + np.flatnonzero(weights[first:end])
    if ordered or len(events) <= SOURCES:
        return events[-SOURCES:]
    sample: Array = events[np.arange(SOURCES) * len(events) // SOURCES]
    return sample


@compiled
def _spread(
    starts: Array, sources: Array, ordered: bool, weights: Array, targets: Array, similarities: Array,
    places: Array, items: Array, scores: Array,
) -> None:  # fmt: skip
    for query in range(len(items)):
        count, met, sums = np.uint32(0), items[query], scores[query]
        for event in _sample(weights, starts[query], starts[query + 1], ordered):
            row, weight = min(sources[event], len(targets) - 1), weights[event]
            linked, strengths = targets[row].view(np.uint32), similarities[row]
            for link in range(np.count_nonzero(strengths)):
                place = np.uint32(places[linked[link]])
                met[count] = linked[link]
                count += np.uint32(place == 0)  # an `if` would take twice as long
                place = place if place else count
                places[linked[link]] = place
                sums[np.uint32(place - 1)] += weight * strengths[link]
        for target in met[:count].view(np.uint32):
            places[target] = 0
        met[count] = END


@compiled
def _gather(
    starts: Array, sources: Array, ordered: bool, weights: Array, targets: Array, near: Array, after: Array,
    items: Array, places: Array, near_sums: Array, after_sums: Array,
) -> None:  # fmt: skip
    """As `_spread`, for each row of `weights`, and for the candidates `items` alone."""
    any_weight, hits = weights.sum(0), np.empty(targets.shape[1] + 1, np.uint32)
    for query in range(len(items)):
        for place, item in enumerate(items[query]):
            places[max(item, 0)] += (place + 1) * (item != END)
        for event in _sample(any_weight, starts[query], starts[query + 1], ordered):
            row, count = min(sources[event], len(targets) - 1), np.uint32(0)
            linked = targets[row].view(np.uint32)
            for link in range(len(linked)):
                hits[count] = link
                count += np.uint32(places[linked[link]] > 0)  # an `if` would take twice as long
            for way in range(len(weights)):
                for link in hits[: count * (weights[way, event] > 0)]:
                    column = np.uint32(places[linked[link]] - 1)
                    near_sums[way, query, column] += weights[way, event] * near[row, link]
                    after_sums[way, query, column] += weights[way, event] * after[row, link]
        for item in items[query]:
            places[max(item, 0)] = 0


@compiled
def _look_up(linked: Array, near: Array, targets: Array, places: Array, found: Array) -> None:
    for place, target in enumerate(targets):
        places[target] = place + 1
    for source in range(len(linked)):
        for link, target in enumerate(linked[source]):
            if places[target]:
                found[source, places[target] - 1] += near[source, link]
    for target in targets:
        places[target] = 0


@compiled
def _link(
    starts: Array, owners: Array, items: Array, times: Array, item_starts: Array, events_by_item: Array,
    by_gap: Array, shares: Array, discounts: Array, linked: Array, near: Array, after: Array, part: int,
) -> None:  # fmt: skip
    """For one item at a time, adds up the windows around its events, and keeps the strongest sums."""
    sums, met = np.zeros((len(linked), 2), np.float32), np.zeros(len(linked), np.int32)
    reach, last = len(by_gap) - 1, linked.shape[1] - 1
    for item in range(part, len(linked), PARTS):
        count = 0
        for event in events_by_item[item_starts[item] : item_starts[item + 1]]:
            owner = owners[event]
            for other in range(max(event - reach, starts[owner]), min(event + reach + 1, starts[owner + 1])):
                neighbour = items[other]
                if neighbour == item:
                    continue
                if sums[neighbour, 0] == 0:
                    met[count] = neighbour
                    count += 1
                weight = shares[owner] * by_gap[abs(other - event)]
                sums[neighbour, 0] += weight
                sums[neighbour, 1] += weight * (times[other] > times[event])
        for neighbour in met[:count]:
            strength, place = sums[neighbour, 0] * discounts[neighbour], last
            if strength > near[item, last]:
                while place > 0 and near[item, place - 1] < strength:
                    linked[item, place], near[item, place] = linked[item, place - 1], near[item, place - 1]
                    place -= 1
                linked[item, place], near[item, place] = neighbour, strength
        for place in range(min(count, last + 1)):
            after[item, place] = sums[linked[item, place], 1] * discounts[linked[item, place]]
        for neighbour in met[:count]:
            sums[neighbour, 0] = sums[neighbour, 1] = 0
