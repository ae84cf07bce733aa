"""Training the ranker of lists, on questions whose answers were hidden from the links."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.config import Config
from recsys.metrics import Curves, RankingEvaluation, RankingScores, ranking_scores
from recsys.model.histories import Histories
from recsys.model.lists.candidates import Evidence, leading
from recsys.model.lists.ranker import Lists, Ranker
from recsys.model.lists.trends import Liking, Trends
from recsys.model.scale import Scale
from recsys.training.loop import EpochCallback, fit, seeded
from recsys.training.questions import Questions, questions

LEAST_EXAMPLES = 100  # fewer would teach the ranker less than the rough score knows
EPOCHS, STEPS_PER_EPOCH = 5, 32
LEARNING_RATE, WEIGHT_DECAY = 0.02, 2e-3
PACE = {"epochs", "batch_size", "optimizer", "betas", "learning_rate", "schedule"}


class Examples(NamedTuple):
    """For each question, its candidates [questions, candidates] and how much each is a right answer."""

    items: Tensor
    rough: Tensor
    inputs: Tensor
    targets: Tensor
    answers: Tensor  # [questions]: how many right answers there are, among the candidates or not
    popular: Tensor  # [questions, 10]: the list to beat
    popular_targets: Tensor

    @classmethod
    def of(cls, lists: Lists, asked: Questions) -> "Examples":
        evidence = Evidence(lists.links, lists.features, asked.trends, asked.histories)
        rough = evidence.rough()
        found = evidence.candidates(rough)
        targets = torch.zeros_like(rough)
        targets[asked.answers.owners(), asked.answers.items] = asked.answers.weights
        popular = leading(asked.trends.counts, asked.histories)
        return cls(
            found.items, found.rough.clamp(min=-1e4), found.inputs, targets.gather(1, found.items),
            asked.answers.lengths, popular, targets.gather(1, popular),
        )  # fmt: skip

    def take(self, index: Tensor) -> "Examples":
        return Examples(*(part.index_select(0, index) for part in self))

    def answerable(self) -> "Examples":
        return self.take(self.targets.any(1).nonzero()[:, 0])


class RankingTask:
    """The loss and the errors are the cross-entropy of the right answers among the candidates."""

    def __init__(self, train: Examples, validation: Examples) -> None:
        self.train, self.validation, self.scored = train.answerable(), validation.answerable(), validation
        self.sample = self.train.take(torch.arange(0, len(self), len(self) // 400 + 1))
        self.weight = float(self.train.targets.sum()) / max(len(self), 1)

    def __len__(self) -> int:
        return len(self.train.targets)

    def loss(self, network: Ranker, examples: Tensor) -> Tensor:
        batch = self.train.take(examples)
        return F.cross_entropy(network(batch.rough, batch.inputs), batch.targets) / self.weight

    def errors(self, network: Ranker) -> tuple[float, float | None]:
        enough = len(self.validation.targets) >= LEAST_EXAMPLES
        return _error(network, self.sample), _error(network, self.validation) if enough else None


def _error(network: Ranker, examples: Examples) -> float:
    logits = network(examples.rough, examples.inputs)
    return float(F.cross_entropy(logits, examples.targets, reduction="sum") / examples.targets.sum())


@dataclass(frozen=True)
class RankerTrial:
    """There is no ranker where the data is too small to train one, and no score without validation events."""

    ranker: Ranker | None
    curves: Curves
    validation: RankingEvaluation | None


class ListTraining:
    """Prepares the examples once, for any number of fits. All tensors are on the CPU."""

    def __init__(
        self, histories: Histories, validation: Tensor, item_features: Tensor, scale: Scale | None, seed: int
    ) -> None:
        """`validation` masks the events that are scored and never taught. `item_features` is [items, width]."""
        self.histories, self.item_features, self.liking = histories, item_features, Liking.of(scale)
        self.beside_ratings = scale is not None
        self.validation, self.seed = validation, seed

    @cached_property
    def _task(self) -> RankingTask | None:
        histories, features = self.histories, self.item_features
        with seeded(self.seed):
            usable, passes = questions(
                histories, self.validation, Trends.of(histories, len(features), self.liking)
            )
            lists = Lists.untrained(histories, features, self.liking, usable)
            parts = [(Examples.of(lists, asked), asked.validation) for asked in passes]
        if not parts:
            return None
        examples = Examples(*map(torch.cat, zip(*(part for part, _ in parts), strict=True)))
        scored = torch.cat([mask for _, mask in parts])
        return RankingTask(examples.take((~scored).nonzero()[:, 0]), examples.take(scored.nonzero()[:, 0]))

    def fit(self, config: Config, on_epoch: EpochCallback | None = None) -> RankerTrial:
        if self._task is None or len(self._task) < LEAST_EXAMPLES or config.epochs == 0:
            return RankerTrial(None, Curves(), self._evaluate(None))
        with seeded(config.seed):
            ranker = Ranker(config)
            inputs = self._task.sample.inputs.flatten(0, 1)
            spread = inputs.std(0)
            ranker.centre.copy_(inputs.mean(0))
            ranker.scale.copy_(torch.where(spread > 1e-5, 1 / spread, 0))  # what never varied is ignored
            curves = fit(ranker, self._task, self._options(config, len(self._task)), on_epoch)
        return RankerTrial(ranker.requires_grad_(False), curves, self._evaluate(ranker))

    def finish(self, trial: RankerTrial) -> Lists:
        """Draws the links again, from all of the events."""
        return replace(Lists.untrained(self.histories, self.item_features, self.liking), ranker=trial.ranker)

    def _options(self, config: Config, examples: int) -> Config:
        """The regularisers always apply. The pace is the rating network's, where there is one."""
        if self.beside_ratings:
            config = config.model_copy(update={name: Config.model_fields[name].default for name in PACE})
        defaults = {
            "epochs": EPOCHS,
            "batch_size": max(examples // STEPS_PER_EPOCH, 16),
            "learning_rate": LEARNING_RATE if config.optimizer == "adam" else None,
            "weight_decay": WEIGHT_DECAY,
        }
        return config.model_copy(update={k: v for k, v in defaults.items() if getattr(config, k) is None})

    def _evaluate(self, ranker: Ranker | None) -> RankingEvaluation | None:
        if self._task is None or not len((asked := self._task.scored).answers):
            return None
        logits = asked.rough if ranker is None else ranker(asked.rough, asked.inputs)
        top = logits.topk(asked.popular.shape[1]).indices

        def scores(items: Tensor, targets: Tensor) -> RankingScores:
            lists = torch.arange(len(items)).repeat_interleave(items.shape[1]).numpy()
            hits = (targets > 0).view(-1).numpy()
            return ranking_scores(
                lists, items.view(-1).numpy(), hits, asked.answers.numpy(), len(self.item_features)
            )

        return RankingEvaluation(
            **scores(asked.items.gather(1, top), asked.targets.gather(1, top)).model_dump(),
            ranked_users=len(asked.answers),
            popularity=scores(asked.popular, asked.popular_targets),
        )
