"""How a list is made, in training, evaluation and serving alike: filter, retrieve, rank, apply the rules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import NamedTuple

import numpy as np
import torch

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories
from recsys.data.catalogue import Catalogue
from recsys.lists.candidates import Candidates, Eligible, Excluded, most_popular
from recsys.lists.features import user_features
from recsys.lists.feedback import Feedback
from recsys.lists.popularity import AUDIENCE
from recsys.lists.queries import Queries
from recsys.lists.ranker import Ranker
from recsys.lists.reasons import explain
from recsys.lists.retrievers.base import END, Features, Retrieved, Retriever
from recsys.lists.retrievers.sources import DESCRIBING, SOURCES, Descriptions, fit_retrievers, popular_order
from recsys.lists.rules import Rules, Stretch, arranged

POPULAR = 10  # places among the candidates that are kept for the most popular items
FEW_ITEMS = 256  # so few eligible items are all ranked
DEEPER = 8  # a long list goes on with so many times the candidates, and then with the most popular items
FEW_EVENTS = 5  # below this audience, only its description places an item
NEW_ITEMS = 2000  # the most whose descriptions are compared with one history


class Lists(NamedTuple):
    """One entry for each listed item, query by query, best first."""

    owners: Array
    items: Array
    scores: Array
    explored: Array
    reasons: Array


@dataclass(frozen=True)
class Pipeline:
    feedback: Feedback
    retrievers: dict[str, Retriever]
    ranker: Ranker

    def lists(
        self, queries: Queries, excluded: Excluded, rules: Rules, lengths: Array, reasons: Sequence[int] = (),
        ratings_of: Callable[[int, Array], Array] | None = None,
    ) -> Lists:  # fmt: skip
        """Each query's first `lengths` items, with so many `reasons`. `ratings_of` replaces the ranker."""
        found = self.retrieve(queries)
        items, scores = self._ranked(queries, found, excluded, rules, rules.eligible)
        if (
            rules.rearranges
            or ratings_of
            or not (_has_all(rules, rules.eligible) or ((items != END).sum(1) >= lengths).all())
        ):
            owners, items, scores, explored = self._arranged(
                queries, found, excluded, rules, lengths, (items, scores), ratings_of
            )
        else:
            owners, places = np.nonzero((np.arange(items.shape[1]) < lengths[:, None]) & (items != END))
            items, scores, explored = (
                items[owners, places],
                scores[owners, places],
                np.zeros(len(owners), bool),
            )

        why = np.full(len(owners), None)
        for query in np.flatnonzero(reasons).tolist():
            sources = [
                (self.retrievers[name], found[name], weight) for name, weight in self.score_weights.items()
            ]
            entries = np.flatnonzero(owners == query)
            for entry, own in zip(
                entries, explain(sources, queries, query, items[entries], reasons[query]), strict=True
            ):
                why[entry] = own
        return Lists(owners, items, scores, explored, why)

    def refitted(self, histories: Histories, catalogue: Catalogue) -> "Pipeline":
        """With retrievers that have learned from these events. The networks stay as they are."""
        retrievers = fit_retrievers(
            histories, self.feedback, Descriptions.of(catalogue, np.arange(catalogue.unknown))
        )
        return replace(
            self, retrievers={name: retrievers.get(name, old) for name, old in self.retrievers.items()}
        )

    def excluded(self, queries: Queries, seen: str | None) -> Excluded:
        """The filter on each user's own items."""
        if seen == "exclude" or (seen is None and not self.feedback.repeats):
            return Excluded(queries.starts, queries.items)
        events = np.flatnonzero(queries.rejected & (seen != "allow"))
        return Excluded(events.searchsorted(queries.starts).astype(np.int32), queries.items[events])

    def retrieve(self, queries: Queries) -> dict[str, Retrieved]:
        return {name: retriever.retrieve(queries) for name, retriever in self.retrievers.items()}

    def candidates(
        self,
        queries: Queries,
        found: dict[str, Retrieved],
        excluded: Excluded,
        eligible: Eligible,
        depth: int = 1,
    ) -> Array:
        """Each retriever's best eligible items in turn, and then the most popular: [queries, width]."""
        if eligible.count <= FEW_ITEMS:
            return most_popular(excluded, eligible, eligible.count)
        chosen = Candidates(excluded, depth * self.width)
        for name, retrieved in found.items():
            chosen.add_best(retrieved.items, retrieved.scores, depth * SOURCES[name].quota, eligible)
        if queries.popularity.totals[eligible.leaders[-1], AUDIENCE] < FEW_EVENTS:
            chosen.add_best(
                *self._by_description(queries, found, eligible), depth * self.width // 4, eligible
            )
        chosen.fill(eligible, depth * self.width)
        return chosen.items

    def features(self, queries: Queries, found: dict[str, Retrieved], items: Array) -> Features:
        features = {
            f"{name} {feature}": values
            for name, retriever in self.retrievers.items()
            for feature, values in retriever.features(queries, found[name], items).items()
        }
        return features | user_features(queries, features)

    @cached_property
    def width(self) -> int:
        return POPULAR + sum(SOURCES[name].quota for name in self.retrievers)

    @cached_property
    def score_weights(self) -> dict[str, float]:
        """Of each retriever's own score in the retrieval score."""
        weights = dict(zip(self.ranker.names, self.ranker.weights.tolist(), strict=True))
        return {name: weights[f"{name} score"] for name in self.retrievers}

    def _ranked(
        self,
        queries: Queries,
        found: dict[str, Retrieved],
        excluded: Excluded,
        rules: Rules,
        eligible: Eligible,
        depth: int = 1,
    ) -> tuple[Array, Array]:
        """The candidates and their scores [queries, width], best first.

        A score is the item's share of the chance to be chosen next, among the candidates of the plain list.
        """
        if rules.seen == "only":
            items = _own_goals(queries, excluded, eligible)
        elif rules.rank_all:
            items = most_popular(excluded, eligible, eligible.count)
        else:
            items = self.candidates(queries, found, excluded, eligible, depth)
        plain = items.shape[1]
        for boost in rules.boosts if not _has_all(rules, eligible) else ():
            favoured = (
                boost.favoured if eligible is rules.eligible else eligible.narrowed(boost.favoured.mask)
            )
            items = np.hstack([items, self.candidates(queries, found, excluded.plus_rows(items), favoured)])

        features = stacked(self.features(queries, found, items), self.ranker.names, items.shape)
        with torch.inference_mode():
            logits = self.ranker(torch.from_numpy(features).flatten(1).T).view(items.shape).double().numpy()
        # Rounding hides the last bits, which differ between batches. Equal items then keep their order.
        logits = np.where(items == END, -1e4, logits.round(4))
        scores = np.exp((logits - logits[:, :plain].max(1, keepdims=True)).clip(-200, 200))
        scores /= scores[:, :plain].sum(1, keepdims=True)
        scores = np.where(items == END, 0, rules.boosted(items, _with_surges(queries, items, scores)))
        cells = np.argsort(-scores, axis=1, kind="stable") + items.shape[1] * np.arange(len(items))[:, None]
        return items.take(cells), scores.take(cells)

    def _arranged(
        self, queries: Queries, found: dict[str, Retrieved], excluded: Excluded, rules: Rules, lengths: Array,
        first: Stretch, ratings_of: Callable[[int, Array], Array] | None,
    ) -> Iterator[Array]:  # fmt: skip
        """Long lists and those with rules, one query at a time: owners, items, scores and what explores."""
        new, parts = rules.new and self._ranked(queries, found, excluded, rules, rules.new), []
        for query, length in enumerate(lengths.tolist()):
            continued = partial(self._continued, queries, query, excluded, rules)
            ranked = continued(rules.eligible, first)
            if ratings_of:
                items = next(ranked)[0] if rules.seen == "only" else rules.eligible.rows
                items = items[~np.isin(items, excluded.of_query(query))]
                ratings = rules.boosted(items, ratings_of(query, items))
                order = np.argsort(-ratings, kind="stable")
                ranked = iter([(items[order], ratings[order])])
            listed = arranged(
                ranked, continued(rules.new, new) if new and rules.new else iter(()), rules, length
            )
            parts.append((np.full(len(listed[0]), query), *listed))
        return map(np.concatenate, zip(*parts, strict=True))

    def _continued(
        self,
        queries: Queries,
        query: int,
        excluded: Excluded,
        rules: Rules,
        eligible: Eligible,
        first: Stretch,
    ) -> Iterator[Stretch]:
        """All of one query's eligible items, from its ranked candidates on. Scores go on falling."""
        items, scores, own = first[0][query], first[1][query], excluded.of_query(query)
        excluded = Excluded.of(np.zeros_like(own), own, 1)
        for number in count():
            items, scores = items[items != END], scores[items != END]
            yield items, scores
            if not len(items) or _has_all(rules, eligible):
                return
            excluded, lowest = excluded.plus_rows(items[None]), scores[-1]
            if number == 0:
                alone = queries.take(query)
                (items,), (shares,) = self._ranked(
                    alone, self.retrieve(alone), excluded, rules, eligible, DEEPER
                )
                scores = 0.99 * lowest * shares / max(shares[0], 1e-300)
            else:
                (items,) = most_popular(excluded, eligible, 4 * len(items))
                scores = lowest / np.arange(2, len(items) + 2)

    def _by_description(self, queries: Queries, found: dict[str, Retrieved], eligible: Eligible) -> Stretch:
        """For a filter that leaves little but new items. Each history meets another stretch of them."""
        fitted = len(popular_order(self.retrievers))  # the ranks of later items differ between workers
        offsets = queries.sums(queries.popularity.ranks[queries.items].clip(max=fitted)).astype(np.int64)
        places = np.arange(min(NEW_ITEMS, eligible.count))
        items = eligible.rows[(offsets[:, None] * (NEW_ITEMS + 1) + places) % eligible.count]
        scores = np.ones(items.shape, np.float32)
        for name in filter(found.__contains__, DESCRIBING):
            scores += self.retrievers[name].features(queries, found[name], items)["score"]
        return items, scores.clip(min=1e-3)


def stacked(features: Features, names: tuple[str, ...], shape: tuple[int, ...]) -> Array:
    """The named features as one array [names, queries, candidates]."""
    planes = np.empty((len(names), *shape), np.float32)
    for plane, name in zip(planes, names, strict=True):
        plane[:] = features[name]
    return planes


def _has_all(rules: Rules, eligible: Eligible) -> bool:
    """Whether the first candidates are all that a list could hold."""
    return rules.seen == "only" or rules.rank_all or eligible.count <= FEW_ITEMS


def _with_surges(queries: Queries, items: Array, scores: Array) -> Array:
    """An item that takes off has at least its share of the latest events. Few logs have one to learn from."""
    trends = queries.popularity.trends
    raised: Array = (
        np.maximum(scores, trends.surges.take(trends.rows.take(items))) if trends.surges.any() else scores
    )
    return raised


def _own_goals(queries: Queries, excluded: Excluded, eligible: Eligible) -> Array:
    """Every item that the user has chosen: [queries, width]."""
    events = np.flatnonzero(queries.histories.firsts(queries.feedback.targets(queries.histories)))
    owners = queries.starts.searchsorted(events, "right") - 1
    places = np.arange(len(events)) - owners.searchsorted(owners)
    items = np.full((len(queries), places.max(initial=0) + 1), END, np.int32)
    items[owners, places] = queries.items[events]
    chosen = Candidates(excluded, items.shape[1])
    chosen.add_best(items, np.ones(items.shape, np.float32), items.shape[1], eligible)
    return chosen.items
