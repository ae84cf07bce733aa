"""Training the lists: the retrievers from some events, and the ranker on queries about the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories
from recsys.compute.threads import side_by_side
from recsys.config import Config
from recsys.lists.candidates import Eligible
from recsys.lists.feedback import Feedback
from recsys.lists.pipeline import Pipeline, stacked
from recsys.lists.popularity import Popularity, Votes
from recsys.lists.queries import Queries
from recsys.lists.ranker import Ranker
from recsys.lists.retrievers.base import END, Retriever, rows_of
from recsys.lists.retrievers.factors import Factors, unit
from recsys.lists.retrievers.sources import Descriptions, fit_retrievers
from recsys.metrics import Curves
from recsys.training.list_queries import BY_AUDIENCE, BY_FEATURES, Asked, HiddenEvents, as_newcomers
from recsys.training.loop import EpochCallback, fit, seeded

QUERIES, QUERIES_BESIDE_RATINGS = 20_000, 6_000  # without ratings, lists are the whole job, and get the time
SCORED, SCORED_BESIDE_RATINGS = 2000, 500  # validation queries
NEW_ITEM_SHARE = 0.1
LEAST_QUERIES = 30  # with a target among the candidates. Fewer would teach less than the usual weights know
ENOUGH_TO_STOP = 100
TRAINING_SAMPLE = 500  # enough to draw the training curve
PASSES_AT_ONCE = 16  # each may hold trends of its own
EPOCHS, STEPS_PER_EPOCH, LARGEST_BATCH = 8, 40, 128
LEARNING_RATE = 0.02
DECAY = 2.0
PACE = {"epochs", "batch_size", "optimizer", "betas", "learning_rate", "schedule"}


class Examples(NamedTuple):
    """For each query, its candidates' features [queries, candidates, names], and how right each is."""

    features: Tensor  # in half precision, which saves a large training 300 MB
    padding: Tensor
    targets: Tensor

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, index: Tensor) -> "Examples":
        return Examples(*(part.index_select(0, index) for part in self))

    def loss(self, ranker: Ranker) -> Tensor:
        """The summed cross-entropy of the targets among the candidates."""
        logits = ranker(self.features.flatten(0, 1).float()).view_as(self.targets)
        return F.cross_entropy(logits.masked_fill(self.padding, -1e4), self.targets, reduction="sum")


class RankingTask:
    def __init__(self, train: Examples, validation: Examples) -> None:
        self.train, self.validation = train, validation
        self.sample = train.take(torch.arange(0, len(self), len(self) // TRAINING_SAMPLE + 1))
        self.targets_per_query = float(train.targets.sum()) / max(len(self), 1)

    def __len__(self) -> int:
        return len(self.train.targets)

    def loss(self, network: Ranker, examples: Tensor) -> Tensor:
        return self.train.take(examples).loss(network) / (len(examples) * self.targets_per_query)

    def errors(self, network: Ranker) -> tuple[float, float | None]:
        train, validation = (float(part.loss(network) / part.targets.sum()) for part in (self.sample, self.validation))
        return train, validation if len(self.validation.targets) >= ENOUGH_TO_STOP else None


class ListTraining:
    """Prepares the queries once, for any number of fits. All tensors are on the CPU."""

    def __init__(self, histories: Histories, feedback: Feedback, described: Descriptions, rated: bool, config: Config) -> None:
        self.histories, self.feedback, self.described, self.rated, self.config = histories, feedback, described, rated, config
        sizes = (QUERIES_BESIDE_RATINGS, SCORED_BESIDE_RATINGS) if rated else (QUERIES, SCORED)
        self.hidden = HiddenEvents.of(histories, feedback, *sizes, config.validation_fraction, config.seed)
        items = len(described.texts)
        self.random = np.random.default_rng(config.seed)
        new = self.random.random(items) < NEW_ITEM_SHARE * any(described.texts.to_pylist()[:1000])
        known = ~new[histories.items.numpy()]
        self.retrievers = fit_retrievers(histories.where(~self.hidden.hidden & known), feedback, described)
        counted = histories.where(known & (feedback.has_clock | ~self.hidden.hidden))
        order = self.retrievers["popular"].order
        self.eligible = Eligible(np.ones(items, bool), order, order.argsort().astype(np.int32))
        self.popularity = Popularity.of(Votes.in_parts(counted, feedback), self.eligible.ranks, len(histories.items))
        self.pipeline = Pipeline(feedback, self.retrievers, Ranker([], config))

    def fit(self, config: Config, on_epoch: EpochCallback | None = None) -> tuple[Ranker, Curves]:
        task, curves = self._task, Curves()
        with seeded(config.seed):
            ranker = Ranker(self.names, config)
            if len(task) >= LEAST_QUERIES:
                ranker.standardise(task.sample.features[~task.sample.padding].float())
                curves = fit(ranker, task, self._options(config, task), on_epoch)
        return ranker.eval().requires_grad_(False), curves

    def _options(self, config: Config, task: RankingTask) -> Config:
        """The regularisers always apply. The pace is the rating network's, where there is one."""
        if self.rated or config.epochs == 0:
            config = config.model_copy(update={name: Config.model_fields[name].default for name in PACE})
        batch = int(np.clip(len(task) // STEPS_PER_EPOCH, 16, LARGEST_BATCH))
        users = min(len(self.hidden.histories), len(task))
        defaults = {
            "epochs": max(min(EPOCHS, 500 * batch // len(task)), 3),
            "batch_size": batch,
            "learning_rate": LEARNING_RATE if config.optimizer == "adam" else None,
            "weight_decay": DECAY / users + (20 / int(task.train.targets.count_nonzero())) ** 2,
        }
        return config.model_copy(update={k: v for k, v in defaults.items() if getattr(config, k) is None})

    @cached_property
    def _task(self) -> RankingTask:
        def with_newcomers() -> Iterator[Asked]:
            for asked in self.hidden.passes(self.hidden.training, self.random):
                yield asked
                if len((extra := as_newcomers(asked, self.feedback, self._likeness, self.random)).histories):
                    yield extra

        parts = []
        for passes in with_newcomers(), self.hidden.passes(self.hidden.validation):
            found, queries = [], self._queries(passes)
            while some := list(islice(queries, PASSES_AT_ONCE)):
                found += side_by_side(lambda pair: self._examples(*pair), some)
            parts.append(Examples.joined(found))
        return RankingTask(*parts)

    def _queries(self, passes: Iterator[Asked]) -> Iterator[tuple[Asked, Queries]]:
        for asked in passes:
            then, _ = next(self.popularity.at(asked.moments.min(keepdims=True)))
            yield asked, Queries.of(asked.histories, self.feedback, then, self.popularity.clocks(asked.moments), asked.current)

    def _examples(self, asked: Asked, queries: Queries) -> Examples:
        pipeline = self.pipeline
        found = pipeline.retrieve(queries)
        items = pipeline.candidates(queries, found, pipeline.excluded(queries, None), self.eligible)
        features, targets = pipeline.features(queries, found, items), asked.rightness(items)
        self.names, hit = tuple(features), targets.any(1)
        planes = torch.from_numpy(stacked(features, self.names, items.shape)[:, hit])
        return Examples(planes.half().permute(1, 2, 0), torch.from_numpy(items[hit] == END), torch.from_numpy(targets[hit]))

    def _likeness(self, items: Array, targets: Array) -> Array:
        total = np.zeros(len(items))
        for name, weight in (("audiences", BY_AUDIENCE), ("features", BY_FEATURES)):
            if isinstance(factors := self.retrievers.get(name), Factors):
                total += weight * (unit(factors.vectors[items]) * unit(factors.vectors[targets])).sum(1)
        return total
