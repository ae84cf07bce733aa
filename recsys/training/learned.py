"""Learned embeddings: the tables start at random and are trained together with the MLP."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, nn

from recsys.compute.histories import Histories
from recsys.config import Config
from recsys.metrics import Curves
from recsys.rating.baseline import Baseline
from recsys.rating.learned import LearnedEmbedding, LearnedNetwork, bias_residuals
from recsys.rating.network import Head, RatingNetwork
from recsys.rating.rater import Rater
from recsys.rating.solver.neighbourhood import Neighbourhoods
from recsys.training.folds import draw_folds, moods_of, validation_ratings
from recsys.training.loop import EpochCallback, fit
from recsys.training.problem import Problem
from recsys.training.task import Examples, RatingTask


class Learned:
    sweeps = 0

    def __init__(self, problem: Problem, dim: int, seed: int, timed: bool) -> None:
        assert problem.scale is not None
        self.problem, self.seed, self.timed = problem, seed, timed
        self.scale, self.width = problem.scale, dim

    def fit(self, config: Config, on_epoch: EpochCallback | None) -> tuple[nn.Module, Curves, RatingTask]:
        network, task = self._start(self._train, self._validation, config)
        return network, fit(network, task, config, on_epoch), task

    def rater(self, network: nn.Module, curves: Curves, config: Config, baseline: Baseline) -> Rater:
        """With `refit`, it trains afresh on the validation rows too, for the epochs that were kept."""
        if config.refit:
            held = self._seeing(self.problem.training, self.problem.rated_validation)
            network, task = self._start(Examples.joined([self._train, held]), held.emptied(), config)
            same_schedule = config.replace(epochs=curves.epochs[-1].planned)
            fit(network, task, same_schedule, stop_after=curves.kept_epoch)
        assert isinstance(network, LearnedNetwork)
        users, items = network.users.table(), network.items.table()
        no_local_taste = torch.zeros(len(users), 1), Neighbourhoods.none(len(items))
        _, residuals = bias_residuals(self.problem.histories, baseline.items, self.scale)
        served = RatingNetwork(users, items, *no_local_taste, network.head, self.scale)
        return Rater(served, self.problem.gathered(residuals), baseline, fold_in=None)

    def _start(self, train: Examples, validation: Examples, config: Config) -> tuple[nn.Module, RatingTask]:
        problem = self.problem
        users = self._table(train.inputs[:, 0], problem.user_features, config)
        items = self._table(train.inputs[:, 1], problem.item_features, config)
        network = LearnedNetwork(users, items, Head(self.width, self.scale, config, self.timed))
        return network.to(problem.device), RatingTask(train, validation, problem, config.loss)

    def _table(self, rated_rows: Tensor, features: Tensor, config: Config) -> LearnedEmbedding:
        rated = self.problem.total(rated_rows.bincount(minlength=len(features))) > 0
        return LearnedEmbedding(rated, features, self.width, config)

    @cached_property
    def _validation(self) -> Examples:
        return self._seeing(self.problem.training, validation_ratings(self.problem))

    @cached_property
    def _train(self) -> Examples:
        """A rating's mood comes from the other folds, or it would hold the rating itself."""
        problem, examples = self.problem, []
        if not self.timed:
            return self._seeing(problem.training, (problem.training & problem.rated).nonzero()[:, 0])
        for fold in draw_folds(problem, self.seed, cover_all=True):
            each = torch.arange(len(fold.replayed), device=problem.device)
            examples += [
                self._seeing(fold.rest, fold.whole),
                self._examples(fold.earlier, each, fold.replayed),
            ]
        return Examples.joined(examples)

    def _seeing(self, visible: Tensor, events: Tensor) -> Examples:
        """The examples of these events, with moods that come from the ratings under the mask `visible`."""
        histories = self.problem.histories
        histories = replace(histories, ratings=histories.ratings.where(visible, torch.nan))
        return self._examples(histories, self.problem.users[events], events)

    def _examples(self, histories: Histories, owners: Tensor, events: Tensor) -> Examples:
        problem = self.problem
        # Every process holds the whole user table here, so users count from its first row.
        pairs = torch.stack([problem.users[events] + problem.own_users.start, problem.items[events]], 1)
        _, residuals = bias_residuals(histories, problem.baseline.items, self.scale)
        moods = moods_of(problem, self.scale if self.timed else None, events, histories, residuals, owners)
        return Examples(pairs, moods, problem.targets[events])
