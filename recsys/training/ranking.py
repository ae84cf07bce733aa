"""Training the lists: the retrievers from some events, and the ranker on queries about the others."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow.compute as pc
import torch

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories
from recsys.compute.threads import side_by_side
from recsys.config import Config
from recsys.data.catalogue import Catalogue
from recsys.lists.candidates import Candidates, Eligible, Excluded, most_popular
from recsys.lists.feedback import Feedback
from recsys.lists.pipeline import Pipeline, stacked
from recsys.lists.popularity import Popularity, Votes
from recsys.lists.queries import Queries
from recsys.lists.ranker import Ranker
from recsys.lists.retrievers.base import END, Retriever
from recsys.lists.retrievers.sequence import Sequence, SequenceNetwork
from recsys.lists.retrievers.sources import HEAD, Descriptions, fit_retrievers, in_turn, popular_order
from recsys.lists.rules import Rules
from recsys.metrics import Curves, Hits, RankingEvaluation
from recsys.runs.model import Model
from recsys.significance import RowScores
from recsys.training.list_queries import Asked, HiddenEvents
from recsys.training.loop import EpochCallback, seeded
from recsys.training.newcomers import as_newcomers
from recsys.training.ranker import Examples, RankerTask
from recsys.training.sequence import REFIT_RATE, train_sequence

QUERIES, QUERIES_BESIDE_RATINGS = 20_000, 6_000  # without ratings, lists are the whole job, and get the time
SCORED, SCORED_BESIDE_RATINGS = 2000, 500  # validation queries
NEW_ITEM_SHARE, NO_HIT = 0.1, 0.9  # of the items; and the share of them, by audience, that are no hits
RANDOM_ITEMS = 6  # for each query, and as many new ones
PASSES_AT_ONCE = 16  # each may hold trends of its own
MUCH_VALIDATION = 0.15  # of the queries: with so many, it pays to train the ranker again on all
PACE = {"epochs", "batch_size", "optimizer", "betas", "learning_rate", "schedule"}


@dataclass(frozen=True)
class ListTrial:
    """`curves` are the sequence network's if there is one. There is no score without validation queries."""

    pipeline: Pipeline
    curves: Curves
    validation: RankingEvaluation | None
    by_row: RowScores | None
    refit: Callable[[], Ranker] | None
    """Trains the ranker again on the validation queries too, where that pays."""


class ListTraining:
    """Prepares the queries once, for any number of fits. All tensors are on the CPU."""

    def __init__(
        self, histories: Histories, feedback: Feedback, catalogue: Catalogue, config: Config, rated: bool
    ) -> None:
        self.histories, self.feedback, self.rated, self.seed = histories, feedback, rated, config.seed
        sizes = (QUERIES_BESIDE_RATINGS, SCORED_BESIDE_RATINGS) if rated else (QUERIES, SCORED)
        self.hidden = HiddenEvents.of(histories, feedback, *sizes, config.validation_fraction, config.seed)
        described = Descriptions.of(catalogue, np.arange(catalogue.unknown))
        self.as_new = _as_new(histories, described, config.seed)
        shuffled = np.random.default_rng(config.seed).permutation(len(self.as_new)).astype(np.int32)
        self.shuffled = shuffled, shuffled[self.as_new[shuffled]]  # all items, and the new ones
        known = ~self.as_new[histories.items.numpy()]
        self.retrievers = fit_retrievers(histories.where(known & ~self.hidden.hidden), feedback, described)
        order = popular_order(self.retrievers)
        self.eligible = Eligible(np.ones(len(order), bool), order, order.argsort().astype(np.int32))
        # With a clock, popularity is turned back to each query's moment, and so hides the targets by itself.
        counted = histories.where(known & (feedback.has_clock | ~self.hidden.hidden))
        self.popularity = Popularity.of(
            Votes.in_parts(counted, feedback), self.eligible.ranks, len(histories.items)
        )

    def fit(self, config: Config, on_epoch: EpochCallback | None = None) -> ListTrial:
        """The regularisers act on every network. The options of pace are the main one's."""
        retrievers, curves, plain = self.retrievers, None, config.epochs == 0
        is_sequential = config.embeddings == "learned" and not self.rated
        options = _at_usual_pace(config) if self.rated or plain or is_sequential else config
        with seeded(config.seed):
            if is_sequential:
                network, hidden = SequenceNetwork(len(self.as_new), config), self.hidden.hidden
                curves = train_sequence(network, self.histories, hidden, self.feedback, config, on_epoch)
                retrievers = in_turn(
                    retrievers | {"sequence": Sequence(network, self.eligible.everything[:HEAD])}
                )
            task = self._task(retrievers) if is_sequential else self.task
            ranker, own_curves = task.fit(options, plain, None if is_sequential else on_epoch)

        def refit() -> Ranker:
            kept = options.model_copy(update={"epochs": own_curves.kept_epoch or None})
            return task.with_validation().fit(kept, plain)[0]

        pays = len(task.validation.targets) > MUCH_VALIDATION * len(task)
        pipeline = Pipeline(self.feedback, retrievers, ranker)
        return ListTrial(pipeline, curves or own_curves, *self._validate(pipeline), refit if pays else None)

    def finish(
        self, trial: ListTrial, config: Config, histories: Histories, catalogue: Catalogue
    ) -> Pipeline:
        """The retrievers learn from all of `histories`. With `refit`, the networks learn what was hidden."""
        pipeline = trial.pipeline.refitted(histories, catalogue)
        if not config.refit:
            return pipeline
        retrievers = dict(pipeline.retrievers)
        with seeded(config.seed):
            if isinstance(sequence := retrievers.get("sequence"), Sequence):
                network, nothing = deepcopy(sequence.network), np.zeros(len(self.histories.items), bool)
                once = config.model_copy(update={"epochs": 1, "learning_rate": REFIT_RATE})
                train_sequence(network, self.histories, nothing, self.feedback, once)
                retrievers["sequence"] = replace(sequence, network=network)
            return Pipeline(self.feedback, retrievers, trial.refit() if trial.refit else pipeline.ranker)

    @cached_property
    def task(self) -> RankerTask:
        return self._task(self.retrievers)

    def _task(self, retrievers: dict[str, Retriever]) -> RankerTask:
        pipeline = Pipeline(self.feedback, retrievers, Ranker((), Config(), plain=True))
        hidden, random = self.hidden, np.random.default_rng(self.seed)
        names, nothing = self._examples(pipeline, *next(self._queries(iter([hidden.stranger()]))))

        def with_newcomers() -> Iterator[Asked]:
            for asked in hidden.passes(hidden.training, random):
                yield asked
                yield as_newcomers(asked, len(hidden.training), self.feedback, retrievers, random)

        def examples(passes: Iterator[Asked]) -> Examples:
            parts, waiting = [nothing], self._queries(passes)
            while some := list(islice(waiting, PASSES_AT_ONCE)):
                parts += side_by_side(lambda each: self._examples(pipeline, *each)[1], some)
            return Examples.joined(parts)

        train, validation = examples(with_newcomers()), examples(hidden.passes(hidden.validation))
        return RankerTask(names, train, validation, len(hidden.histories))

    def _queries(self, passes: Iterator[Asked]) -> Iterator[tuple[Asked, Queries]]:
        for asked in (asked for asked in passes if len(asked.users)):
            then, _ = next(self.popularity.at(asked.moments.min(keepdims=True)))
            clocks = self.popularity.clocks(asked.moments)
            yield asked, Queries.of(asked.histories, self.feedback, then, clocks, asked.current)

    def _examples(
        self, pipeline: Pipeline, asked: Asked, queries: Queries
    ) -> tuple[tuple[str, ...], Examples]:
        """The features' names, and the queries that have a target among their candidates."""
        found = pipeline.retrieve(queries)
        excluded = pipeline.excluded(queries, None)
        items = pipeline.candidates(queries, found, excluded, self.eligible)
        items = np.hstack([items, self._random_items(asked, excluded.plus_rows(items))])
        features, targets = pipeline.features(queries, found, items), asked.rightness(items)
        targets[self.as_new[items] & (queries.lengths == 0)[:, None]] = 0  # only a history can lead to them
        names, hit = tuple(features), targets.any(1)
        planes = torch.from_numpy(stacked(features, names, items.shape)[:, hit]).half().permute(1, 2, 0)
        return names, Examples(planes, torch.from_numpy(items[hit] == END), torch.from_numpy(targets[hit]))

    def _random_items(self, asked: Asked, excluded: Excluded) -> Array:
        """A filter or a boost brings the ranker items that no retriever would, so it must meet some here."""
        random, chosen = np.random.default_rng(asked.users), Candidates(excluded, 2 * RANDOM_ITEMS)
        for pool in filter(len, self.shuffled):
            places = random.integers(len(pool), size=(len(asked.users), 1)) + np.arange(RANDOM_ITEMS)
            items = pool[places[:, : len(pool)] % len(pool)]
            chosen.add_best(items, np.ones(items.shape, np.float32), RANDOM_ITEMS, self.eligible)
        return chosen.items

    def _validate(self, pipeline: Pipeline) -> tuple[RankingEvaluation | None, RowScores | None]:
        """Scores the very lists that would be served, beside the most popular items."""
        parts, first = [], 0
        for asked, queries in self._queries(self.hidden.passes(self.hidden.validation)):
            excluded, real = pipeline.excluded(queries, None), ~self.as_new[asked.targets]
            ours = pipeline.lists(queries, excluded, Rules(self.eligible), np.full(len(queries), 10))
            popular = most_popular(excluded, self.eligible, 10)
            listed = (
                ours.owners + first,
                ours.items,
                np.nonzero(popular != END)[0] + first,
                popular[popular != END],
            )
            parts.append((*listed, asked.owners[real] + first, asked.targets[real], asked.users))
            first += len(queries)
        if not any(len(part[4]) for part in parts):
            return None, None
        *lists, owners, targets, users = map(np.concatenate, zip(*parts, strict=True))
        ours_hits, popular_hits = (Hits.of(lists[n], lists[n + 1], owners, targets) for n in (0, 2))
        return RankingEvaluation.of(ours_hits, popular_hits, len(self.as_new)), ours_hits.by_list(
            users[np.unique(owners)]
        )


def fit_lists(model: Model) -> Pipeline:
    """For a model that was saved without lists. Every process fits the same ones."""
    config = model.record.config.model_copy(update={"embeddings": "solved"})
    training = ListTraining(model.histories, model.feedback, model.catalogue, config, model.rater is not None)
    return training.finish(training.fit(config), config, model.histories, model.catalogue)


def _as_new(histories: Histories, described: Descriptions, seed: int) -> Array:
    """New items reach lists only if training has some, so a few with words pass as new.

    None is a hit, or the ranker would learn that an item without events is as good as the average.
    """
    counts = np.bincount(histories.items.numpy(), minlength=len(described.texts))
    drawn = np.random.default_rng(seed).random(len(counts)) < NEW_ITEM_SHARE
    chosen: Array = (
        drawn & np.asarray(pc.not_equal(described.texts, "")) & (counts < np.quantile(counts, NO_HIT))
    )
    return chosen


def _at_usual_pace(config: Config) -> Config:
    return config.model_copy(update={name: Config.model_fields[name].default for name in PACE})
