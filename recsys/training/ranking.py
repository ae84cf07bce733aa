"""Training the lists: the retrievers from some events, and the ranker on queries about the others."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories
from recsys.compute.threads import side_by_side
from recsys.config import Config
from recsys.data.catalogue import Catalogue
from recsys.lists.candidates import Eligible, most_popular
from recsys.lists.feedback import Feedback
from recsys.lists.pipeline import Pipeline, stacked
from recsys.lists.popularity import Popularity, Votes
from recsys.lists.queries import Queries
from recsys.lists.ranker import Ranker
from recsys.lists.retrievers.base import END, Retriever
from recsys.lists.retrievers.factors import Factors, unit
from recsys.lists.retrievers.sequence import Sequence, SequenceNetwork
from recsys.lists.retrievers.sources import HEAD, Descriptions, fit_retrievers, in_turn, popular_order
from recsys.lists.rules import Rules
from recsys.metrics import Curves, Hits, RankingEvaluation
from recsys.runs.model import Model
from recsys.significance import RowScores
from recsys.training.list_queries import BY_AUDIENCE, BY_FEATURES, Asked, HiddenEvents, as_newcomers
from recsys.training.loop import LEAST_STEPS, EpochCallback, fit, seeded
from recsys.training.sequence import REFIT_RATE, train_sequence

QUERIES, QUERIES_BESIDE_RATINGS = 20_000, 6_000  # without ratings, lists are the whole job, and get the time
SCORED, SCORED_BESIDE_RATINGS = 2000, 500  # validation queries
NEW_ITEM_SHARE, NO_HIT = 0.1, 0.9  # of the items; and the share of them, by audience, that are no hits
LEAST_QUERIES = 30  # with a target among the candidates. Fewer would teach less than the usual weights know
ENOUGH_TO_STOP = 100
TRAINING_SAMPLE = 500  # enough to draw the training curve
PASSES_AT_ONCE = 16  # each may hold trends of its own
STEPS, EPOCHS, STEPS_PER_EPOCH, LARGEST_BATCH = 700, 8, 40, 128
LEARNING_RATE = 0.04
DECAY, FEW_TARGETS = 1.0, 20
PACE = {"epochs", "batch_size", "optimizer", "betas", "learning_rate", "schedule"}


class Examples(NamedTuple):
    """For each query, its candidates' features [queries, candidates, names], and how right each is."""

    features: Tensor  # in half precision, which saves a large training 300 MB
    padding: Tensor
    targets: Tensor

    @classmethod
    def joined(cls, parts: Iterable["Examples"]) -> "Examples":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, index: Tensor) -> "Examples":
        return Examples(*(part.index_select(0, index) for part in self))

    def loss(self, ranker: Ranker) -> Tensor:
        """The summed cross-entropy of the targets among the candidates."""
        logits = ranker(self.features.flatten(0, 1).float()).view_as(self.targets)
        return F.cross_entropy(logits.masked_fill(self.padding, -1e4), self.targets, reduction="sum")


class RankingTask:
    def __init__(self, names: tuple[str, ...], train: Examples, validation: Examples) -> None:
        self.names, self.train, self.validation = names, train, validation
        self.sample = train.take(torch.arange(0, len(self), len(self) // TRAINING_SAMPLE + 1))
        self.targets_per_query = float(train.targets.sum()) / max(len(self), 1)

    def __len__(self) -> int:
        return len(self.train.targets)

    def loss(self, network: Ranker, examples: Tensor) -> Tensor:
        return self.train.take(examples).loss(network) / (len(examples) * self.targets_per_query)

    def errors(self, network: Ranker) -> tuple[float, float | None]:
        train, validation = (
            float(part.loss(network) / part.targets.sum()) for part in (self.sample, self.validation)
        )
        return train, validation if len(self.validation.targets) >= ENOUGH_TO_STOP else None


@dataclass(frozen=True)
class ListTrial:
    """`curves` are the sequence network's if there is one. There is no score without validation queries."""

    pipeline: Pipeline
    curves: Curves
    validation: RankingEvaluation | None
    by_row: RowScores | None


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
        with seeded(config.seed):
            if config.embeddings == "learned" and not self.rated:
                network = SequenceNetwork(len(self.as_new), config)
                curves = train_sequence(
                    network, self.histories, self.hidden.hidden, self.feedback, config, on_epoch
                )
                retrievers = in_turn(
                    self.retrievers | {"sequence": Sequence(network, self.eligible.everything[:HEAD])}
                )
                ranker, _ = self._fit_ranker(self._task(retrievers), _at_usual_pace(config), None)
            else:
                own = _at_usual_pace(config) if self.rated or config.epochs == 0 else config
                retrievers, (ranker, curves) = (
                    self.retrievers,
                    self._fit_ranker(self.task, own, on_epoch, config.epochs == 0),
                )
        pipeline = Pipeline(self.feedback, retrievers, ranker)
        return ListTrial(pipeline, curves, *self._validate(pipeline))

    def finish(
        self, trial: ListTrial, config: Config, histories: Histories, catalogue: Catalogue
    ) -> Pipeline:
        """The retrievers learn from all of `histories`. A sequence network also takes in what was hidden from it."""
        pipeline = trial.pipeline.refitted(histories, catalogue)
        if isinstance(sequence := pipeline.retrievers.get("sequence"), Sequence) and config.refit:
            network, nothing = deepcopy(sequence.network), np.zeros(len(self.histories.items), bool)
            once = config.model_copy(update={"epochs": 1, "learning_rate": REFIT_RATE})
            with seeded(config.seed):
                train_sequence(network, self.histories, nothing, self.feedback, once)
            return replace(
                pipeline, retrievers=pipeline.retrievers | {"sequence": replace(sequence, network=network)}
            )
        return pipeline

    @cached_property
    def task(self) -> RankingTask:
        return self._task(self.retrievers)

    def _fit_ranker(
        self, task: RankingTask, config: Config, on_epoch: EpochCallback | None, plain: bool = False
    ) -> tuple[Ranker, Curves]:
        ranker, curves = Ranker(task.names, config, plain or len(task) < LEAST_QUERIES), Curves()
        if len(task) >= LEAST_QUERIES:
            ranker.standardise(task.sample.features[~task.sample.padding].float())
            batch = int(np.clip(len(task) // STEPS_PER_EPOCH, 16, LARGEST_BATCH))
            # One user's queries are much alike, and a few targets must not undo the retrieval score.
            users, targets = (
                min(len(self.hidden.histories), len(task)),
                int(task.train.targets.count_nonzero()),
            )
            defaults = {
                "epochs": int(np.clip(STEPS * batch // len(task), 3, max(EPOCHS, LEAST_STEPS * batch // len(task)))),
                "batch_size": batch,
                "learning_rate": LEARNING_RATE if config.optimizer == "adam" else None,
                "weight_decay": DECAY / users + (FEW_TARGETS / targets) ** 2,
            }
            curves = fit(ranker, task, config.with_defaults(defaults), on_epoch)
        return ranker.eval().requires_grad_(False), curves

    def _task(self, retrievers: dict[str, Retriever]) -> RankingTask:
        pipeline, random = (
            Pipeline(self.feedback, retrievers, Ranker((), Config(), plain=True)),
            np.random.default_rng(self.seed),
        )

        def with_newcomers() -> Iterator[Asked]:
            for asked in self.hidden.passes(self.hidden.training, random):
                yield asked
                yield as_newcomers(asked, self.feedback, self._likeness, random)

        def examples(passes: Iterator[Asked]) -> Examples:
            parts, waiting = [nothing], self._queries(passes)
            while some := list(islice(waiting, PASSES_AT_ONCE)):
                parts += side_by_side(lambda each: self._examples(pipeline, *each)[1], some)
            return Examples.joined(parts)

        names, nothing = self._examples(pipeline, *next(self._queries(iter([self.hidden.stranger()]))))
        return RankingTask(
            names, examples(with_newcomers()), examples(self.hidden.passes(self.hidden.validation))
        )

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
        items = pipeline.candidates(queries, found, pipeline.excluded(queries, None), self.eligible)
        features, targets = pipeline.features(queries, found, items), asked.rightness(items)
        names, hit = tuple(features), targets.any(1)
        planes = torch.from_numpy(stacked(features, names, items.shape)[:, hit]).half().permute(1, 2, 0)
        return names, Examples(planes, torch.from_numpy(items[hit] == END), torch.from_numpy(targets[hit]))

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

    def _likeness(self, items: Array, targets: Array) -> Array:
        total = np.zeros(len(items))
        for name, weight in (("audiences", BY_AUDIENCE), ("features", BY_FEATURES)):
            if isinstance(factors := self.retrievers.get(name), Factors):
                total += weight * (unit(factors.vectors[items]) * unit(factors.vectors[targets])).sum(1)
        return total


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
    chosen: Array = drawn & np.asarray(pc.not_equal(described.texts, "")) & (counts < np.quantile(counts, NO_HIT))
    return chosen


def _at_usual_pace(config: Config) -> Config:
    return config.model_copy(update={name: Config.model_fields[name].default for name in PACE})
