"""Training the ranker of lists, on questions whose answers were hidden from the links."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.config import Config
from recsys.metrics import Curves, RankingEvaluation, RankingScores, ndcg_by_user, ranking_scores
from recsys.model.histories import Histories
from recsys.model.lists.candidates import Candidates, leading
from recsys.model.lists.evidence import Evidence
from recsys.model.lists.questions import Questions, Quiz
from recsys.model.lists.ranker import Lists, Ranker
from recsys.model.lists.trends import Liking, Trends
from recsys.model.lists.weights import best_weights
from recsys.model.scale import Scale
from recsys.model.threads import side_by_side
from recsys.significance import RowScores
from recsys.training.loop import EpochCallback, fit, seeded

LEAST_EXAMPLES = 100  # fewer would teach the ranker less than the rough score knows
SCORED, SCORED_BESIDE_RATINGS = 1000, 250  # validation questions; without ratings, selection goes by them
TRAINING_SAMPLE = 300  # enough to draw the training curve
PASSES_AT_ONCE = 16  # each may hold trends of its own
EPOCHS, STEPS_PER_EPOCH = 8, 28
LEARNING_RATE = 0.025
WEIGHT_DECAY = 2e-3  # for questions from 1,000 users; more for fewer, as one user's questions are much alike
DECAY_OF_ONE_ANSWER = 10.0  # few right answers among the candidates must not undo the rough score
PACE = {"epochs", "batch_size", "optimizer", "betas", "learning_rate", "schedule"}


class Examples(NamedTuple):
    """For each question, its candidates [questions, candidates] and how much each is a right answer."""

    items: Tensor
    rough: Tensor
    inputs: Tensor
    targets: Tensor
    answers: Tensor  # [questions]: how many right answers there are, among the candidates or not

    @classmethod
    def of(cls, lists: Lists, asked: Questions) -> "Examples":
        evidence = Evidence(lists.links, lists.features, asked.trends, asked.histories)
        items, rough, inputs = Candidates.of(evidence, evidence.rough(lists.weights), asked.clocks)
        return cls(items, rough.clamp(min=-1e4), inputs, asked.rightness(items), asked.answers.lengths)

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, index: Tensor) -> "Examples":
        return Examples(*(part.index_select(0, index) for part in self))

    def where(self, keep: Tensor) -> "Examples":
        return self.take(keep.nonzero()[:, 0])


class RankingTask:
    """The loss and the errors are the cross-entropy of the right answers among the candidates."""

    def __init__(self, lists: Lists, passes: Iterator[Questions]) -> None:
        parts, users, scored = [], set[int](), []
        while some := list(islice(passes, PASSES_AT_ONCE)):
            parts += side_by_side(partial(_examples, lists), some)
            users.update(*(asked.users[~asked.validation].tolist() for asked in some))
            scored += [asked.users[asked.validation] for asked in some]
        self.validation_users = torch.cat(scored).numpy()
        train, validation, popular = zip(*parts, strict=True)
        self.train, self.validation = Examples.joined(train), Examples.joined(validation)
        self.users, self.weights = len(users), lists.weights
        self.popular, self.popular_targets = map(torch.cat, zip(*popular, strict=True))
        self.sample = self.train.take(torch.arange(0, len(self), len(self) // TRAINING_SAMPLE + 1))
        self.targets_per_example = float(self.train.targets.sum()) / max(len(self), 1)

    def __len__(self) -> int:
        return len(self.train.targets)

    def loss(self, network: Ranker, examples: Tensor) -> Tensor:
        batch = self.train.take(examples)
        return F.cross_entropy(network(batch.rough, batch.inputs), batch.targets) / self.targets_per_example

    def errors(self, network: Ranker) -> tuple[float, float | None]:
        enough = self.validation.targets.any(1).sum() >= LEAST_EXAMPLES
        return _error(network, self.sample), _error(network, self.validation) if enough else None

    def evaluate(
        self, ranker: Ranker | None, catalogue: int
    ) -> tuple[RankingEvaluation | None, RowScores | None]:
        """The top 10 of each validation question, beside the most popular items, and its nDCG."""
        asked = self.validation
        if not len(asked.answers):
            return None, None
        logits = asked.rough if ranker is None else ranker(asked.rough, asked.inputs)
        top = logits.topk(self.popular.shape[1]).indices

        def scores(items: Tensor, targets: Tensor) -> RankingScores:
            owners = np.arange(len(items)).repeat(items.shape[1])
            hits = targets.numpy().ravel() > 0
            return ranking_scores(owners, items.numpy().ravel(), hits, asked.answers.numpy(), catalogue)

        lists, places = asked.targets.gather(1, top).numpy().nonzero()
        each = ndcg_by_user(lists, places, asked.answers.numpy())
        evaluation = RankingEvaluation(
            **scores(asked.items.gather(1, top), asked.targets.gather(1, top)).model_dump(),
            ranked_users=len(asked.answers),
            popularity=scores(self.popular, self.popular_targets),
        )
        return evaluation, RowScores("ndcg_at_10", self.validation_users, each)


def _examples(lists: Lists, asked: Questions) -> tuple[Examples, Examples, tuple[Tensor, Tensor]]:
    """Those to train on and to score, and for the latter the most popular items with their rightness."""
    examples, scored = Examples.of(lists, asked), asked.validation
    items = leading(asked.trends.counts, asked.histories)
    popular = items[scored], asked.rightness(items)[scored]
    return examples.where(~scored & examples.targets.any(1)), examples.where(scored), popular


def _error(network: Ranker, examples: Examples) -> float:
    logits = network(examples.rough, examples.inputs)
    return float(F.cross_entropy(logits, examples.targets, reduction="sum") / examples.targets.sum())


@dataclass(frozen=True)
class RankerTrial:
    """There is no ranker where the data is too small to train one, and no score without validation events."""

    ranker: Ranker | None
    curves: Curves
    validation: RankingEvaluation | None
    by_row: RowScores | None = None


class ListTraining:
    """Prepares the examples once, for any number of fits. All tensors are on the CPU."""

    def __init__(
        self, histories: Histories, validation: Tensor, item_features: Tensor, scale: Scale | None, seed: int
    ) -> None:
        """`validation` masks the events that may be scored. `item_features` is [items, width]."""
        self.histories, self.item_features, self.liking = histories, item_features, Liking.of(scale)
        self.beside_ratings = scale is not None
        self.validation, self.seed = validation, seed

    def fit(self, config: Config, on_epoch: EpochCallback | None = None) -> RankerTrial:
        task, ranker, curves = self._task, None, Curves()
        if task is None:
            return RankerTrial(ranker, curves, None)
        if len(task) >= LEAST_EXAMPLES and config.epochs != 0:
            with seeded(config.seed):
                ranker = Ranker(config)
                ranker.standardise(task.sample.inputs)
                curves = fit(ranker, task, self._options(config, task), on_epoch)
            ranker.requires_grad_(False)
        return RankerTrial(ranker, curves, *task.evaluate(ranker, len(self.item_features)))

    def finish(self, trial: RankerTrial) -> Lists:
        """Draws the links again, from all of the events."""
        lists = Lists.untrained(self.histories, self.item_features, self.liking)
        return (
            lists if self._task is None else replace(lists, weights=self._task.weights, ranker=trial.ranker)
        )

    def _options(self, config: Config, task: RankingTask) -> Config:
        """The regularisers always apply. The pace is the rating network's, where there is one."""
        if self.beside_ratings:
            config = config.model_copy(update={name: Config.model_fields[name].default for name in PACE})
        by_users = WEIGHT_DECAY * min(1000 / task.users, 2)
        by_answers = DECAY_OF_ONE_ANSWER / int(task.train.targets.count_nonzero())
        defaults = {
            "epochs": EPOCHS,
            "batch_size": max(len(task) // STEPS_PER_EPOCH, 16),
            "learning_rate": LEARNING_RATE if config.optimizer == "adam" else None,
            "weight_decay": max(by_users, by_answers),
        }
        return config.model_copy(update={k: v for k, v in defaults.items() if getattr(config, k) is None})

    @cached_property
    def _task(self) -> RankingTask | None:
        trends = Trends.of(self.histories, len(self.item_features), self.liking)
        most_scored = SCORED_BESIDE_RATINGS if self.beside_ratings else SCORED
        quiz = Quiz.of(self.histories, self.validation, trends, most_scored, self.seed)
        passes = quiz.passes()
        if (first := next(passes, None)) is None:
            return None
        lists = Lists.untrained(self.histories, self.item_features, self.liking, ~quiz.hidden)
        lists = replace(lists, weights=best_weights(lists, quiz))
        return RankingTask(lists, (asked.shortened(lists, quiz.random) for asked in chain([first], passes)))
