"""Solved embeddings: sweeps fill the tables, and the MLP learns from rows that the sweeps did not see."""

from functools import cached_property

import torch
from torch import Tensor, nn

from recsys.config import Config
from recsys.metrics import Curves
from recsys.model.baseline import Baseline
from recsys.model.layout import Layout
from recsys.model.network import Head, RatingNetwork, pair_inputs
from recsys.model.rater import Rater, Tastes
from recsys.model.solver.profiles import NEW_ITEM_SHARE
from recsys.model.solver.tables import Tables
from recsys.training.folds import Fold, draw_folds, moods_of
from recsys.training.loop import EpochCallback, fit
from recsys.training.problem import Problem
from recsys.training.sizes import Sizes
from recsys.training.sweeping import Sweeping
from recsys.training.task import Examples, RatingTask, head_of

FOLD_SWEEPS = 2
REFIT_SWEEPS = 3
NEW_ITEM_EVERY = round(1 / NEW_ITEM_SHARE)  # one example in so many passes its item as unrated


class Solved:
    """The tables do not depend on the MLP, so many fits can share them."""

    def __init__(self, problem: Problem, sizes: Sizes, sweeps: int | None, seed: int, timed: bool) -> None:
        self.problem, self.seed, self.timed = problem, seed, timed
        self.sweeping = Sweeping(problem, sizes, sweeps, seed)
        self.scale, self.sweeps = self.sweeping.scale, self.sweeping.sweeps
        self.layout = Layout(len(self.scale.levels))
        tables, _ = self.sweeping.tables()
        self.width, self._validation = tables.users.shape[1], self._validation_examples(tables)

    def fit(self, config: Config, on_epoch: EpochCallback | None) -> tuple[nn.Module, Curves, RatingTask]:
        trains = config.epochs != 0
        head = Head(self.width, self.scale, config, self.timed).to(self.problem.device)
        head.variance.fill_(self.sweeping.error_variance)
        train = self._train if trains else Examples(*(part[:0] for part in self._validation))
        task = RatingTask(train, self._validation, self.problem, config.loss)
        curves = fit(head, task, config, on_epoch)
        head.blend, head.mood_blend = task.best_blends(head) if trains else (0.0, 0.0)
        return head, curves, task

    def rater(self, network: nn.Module, curves: Curves, config: Config, baseline: Baseline) -> Rater:
        everything = torch.ones_like(self.problem.training) if config.refit else None
        tables, fold_in = self.sweeping.tables(everything, min(REFIT_SWEEPS, self.sweeps))
        users, mean_residuals = (
            self.problem.gathered(tables.users),
            self.problem.gathered(tables.mean_residuals),
        )
        served = RatingNetwork(
            users, tables.items, mean_residuals, tables.neighbourhoods, head_of(network), self.scale
        )
        return Rater(served, self.problem.gathered(tables.residuals), baseline, fold_in)

    def _validation_examples(self, tables: Tables) -> Examples:
        problem = self.problem
        events = problem.validation[problem.rated[problem.validation]]
        return self._examples(tables, self._tastes(tables), problem.users[events], events, hide_items=False)

    @cached_property
    def _train(self) -> Examples:
        folds = draw_folds(self.problem, self.seed)
        return Examples.joined([examples for fold in folds for examples in self._held_out(fold)])

    def _held_out(self, fold: Fold) -> tuple[Examples, Examples]:
        """A fold's ratings, as tables that were solved without them would meet them."""
        problem = self.problem
        tables, fold_in = self.sweeping.tables(fold.rest, FOLD_SWEEPS)
        feature_rows, anchors = problem.users[fold.replayed] + problem.own_users.start, tables.mean_residuals
        folded = fold_in.embed(
            fold.earlier, feature_rows, self.scale, tables.neighbourhoods, anchors.shape[1]
        )
        earlier = Tastes(folded.embeddings, folded.mean_residuals, fold.earlier, folded.residuals)
        each = torch.arange(len(fold.replayed), device=problem.device)
        return (
            self._examples(
                tables, self._tastes(tables), problem.users[fold.whole], fold.whole, hide_items=True
            ),
            self._examples(tables, earlier, each, fold.replayed, hide_items=True),
        )

    def _tastes(self, tables: Tables) -> Tastes:
        return Tastes(tables.users, tables.mean_residuals, self.problem.histories, tables.residuals)

    def _examples(
        self, tables: Tables, tastes: Tastes, owners: Tensor, events: Tensor, *, hide_items: bool
    ) -> Examples:
        problem, items = self.problem, self.problem.items[events]
        new = (events % NEW_ITEM_EVERY == 0) & hide_items
        item_rows = tables.items.index_select(0, items)
        item_rows[new] = tables.unrated_items[items[new]]
        near_items = items.masked_fill(new, len(tables.items) - 1)
        local = tables.neighbourhoods.local(tastes.mean_residuals, owners, near_items)
        scale = self.scale if self.timed else None
        return Examples(
            pair_inputs(self.layout, tastes.embeddings.index_select(0, owners), item_rows, local),
            moods_of(problem, scale, events, tastes.histories, tastes.residuals, owners),
            problem.targets[events],
        )
