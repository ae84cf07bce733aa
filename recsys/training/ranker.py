"""Ordering the candidates, as a task for the training loop."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.config import Config
from recsys.lists.ranker import Ranker
from recsys.metrics import ENOUGH_VALIDATION, Curves
from recsys.training.loop import LEAST_STEPS, EpochCallback, fit

LEAST_QUERIES = 30  # with a target among the candidates. Fewer would teach less than the usual weights know
TRAINING_SAMPLE = 500  # enough to draw the training curve
STEPS, EPOCHS, STEPS_PER_EPOCH, LARGEST_BATCH = 700, 8, 40, 128
LEARNING_RATE = 0.04
FEW_TARGETS = 20  # near so few, the weight decay keeps the MLP from undoing the retrieval score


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


class RankerTask:
    def __init__(self, names: tuple[str, ...], train: Examples, validation: Examples, users: int) -> None:
        self.names, self.train, self.validation, self.users = names, train, validation, users
        self.sample = train.take(torch.arange(0, len(self), len(self) // TRAINING_SAMPLE + 1))
        self.targets_per_query = float(train.targets.sum()) / max(len(self), 1)

    def __len__(self) -> int:
        return len(self.train.targets)

    def loss(self, network: Ranker, examples: Tensor) -> Tensor:
        return self.train.take(examples).loss(network) / (len(examples) * self.targets_per_query)

    def errors(self, network: Ranker) -> tuple[float, float | None]:
        parts = self.sample, self.validation
        train, validation = (float(part.loss(network) / part.targets.sum()) for part in parts)
        return train, validation if len(self.validation.targets) >= ENOUGH_VALIDATION else None

    def with_validation(self) -> "RankerTask":
        """To train on the validation queries too."""
        nothing = self.train.take(torch.arange(0))
        return RankerTask(self.names, Examples.joined([self.train, self.validation]), nothing, self.users)

    def fit(
        self, config: Config, plain: bool, on_epoch: EpochCallback | None = None
    ) -> tuple[Ranker, Curves]:
        """A `plain` ranker has only the weights of the retrieval score to learn."""
        ranker, curves = Ranker(self.names, config, plain or len(self) < LEAST_QUERIES), Curves()
        if len(self) >= LEAST_QUERIES:
            ranker.standardise(self.sample.features[~self.sample.padding].float())
            curves = fit(ranker, self, config.with_defaults(self._defaults(config)), on_epoch)
        return ranker.eval().requires_grad_(False), curves

    def _defaults(self, config: Config) -> dict[str, float | None]:
        batch = int(np.clip(len(self) // STEPS_PER_EPOCH, 16, LARGEST_BATCH))
        steps, targets = len(self) / batch, int(self.train.targets.count_nonzero())
        return {
            "epochs": int(np.clip(EPOCHS, LEAST_STEPS / steps, max(STEPS / steps, 3))),
            "batch_size": batch,
            "learning_rate": LEARNING_RATE if config.optimizer == "adam" else None,
            # One user's queries are much alike, so it is the users that count.
            "weight_decay": 1 / min(self.users, len(self)) + (FEW_TARGETS / targets) ** 2,
        }
