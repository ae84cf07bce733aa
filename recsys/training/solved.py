"""Solved embeddings: sweeps fill the tables, and the MLP learns from rows that the sweeps did not see."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor, nn

from recsys.config import Config
from recsys.metrics import Curves
from recsys.rating.baseline import Baseline
from recsys.rating.layout import Layout
from recsys.rating.network import Head, RatingNetwork, pair_inputs
from recsys.rating.rater import Rater, Tastes
from recsys.rating.solver.profiles import NEW_ITEM_SHARE
from recsys.rating.solver.tables import Tables
from recsys.training.folds import ENOUGH_EXAMPLES, Fold, draw_folds, moods_of, validation_ratings
from recsys.training.loop import EpochCallback, fit
from recsys.training.problem import Problem
from recsys.training.sizes import Sizes
from recsys.training.sweeping import Sweeping
from recsys.training.task import Examples, RatingTask, head_of

FOLD_SWEEPS = 2
REFIT_SWEEPS = 3
PER_PASS = 2**15  # examples whose whole rows are gathered at once
NEW_ITEM_EVERY = round(1 / NEW_ITEM_SHARE)  # one example in so many passes its item as unrated


class Solved:
    """The tables do not depend on the MLP, so many fits can share them."""

    def __init__(self, problem: Problem, sizes: Sizes, sweeps: int | None, seed: int, timed: bool) -> None:
        self.problem, self.seed, self.timed = problem, seed, timed
        self.sweeping = Sweeping(problem, sizes, sweeps, seed)
        self.scale, self.sweeps = self.sweeping.scale, self.sweeping.sweeps
        self.layout = Layout(len(self.scale.levels))
        tables, _ = self.sweeping.tables()
        held = self._examples(tables, None, validation_ratings(problem), hide_items=False)
        self.width, self._validation = tables.users.shape[1], Examples.joined(list(held))

    def fit(self, config: Config, on_epoch: EpochCallback | None) -> tuple[nn.Module, Curves, RatingTask]:
        trains = config.epochs != 0
        head = Head(self.width, self.scale, config, self.timed).to(self.problem.device)
        head.variance.fill_(self.sweeping.error_variance)
        train = self._train if trains else self._validation.emptied()
        task = RatingTask(train, self._validation, self.problem, config.loss)
        curves = fit(head, task, config, on_epoch)
        if trains:
            head.blend, head.mood_blend = task.best_blends(head, stale_moods=config.split == "time")
        else:
            head.blend = head.mood_blend = 0.0
        return head, curves, task

    def rater(self, network: nn.Module, curves: Curves, config: Config, baseline: Baseline) -> Rater:
        if self.problem.rating_count > ENOUGH_EXAMPLES:
            self.__dict__.pop("_train", None)  # the final tables need the memory
        everything = torch.ones_like(self.problem.training) if config.refit else None
        tables, fold_in = self.sweeping.tables(everything, min(REFIT_SWEEPS, self.sweeps))
        users = self.problem.gathered(tables.users)
        mean_residuals = self.problem.gathered(tables.mean_residuals)
        served = RatingNetwork(
            users, tables.items, mean_residuals, tables.neighbourhoods, head_of(network), self.scale
        )
        return Rater(served, self.problem.gathered(tables.residuals), baseline, fold_in)

    @cached_property
    def _train(self) -> Examples:
        folds = draw_folds(self.problem, self.seed)
        return Examples.joined([examples for fold in folds for examples in self._held_out(fold)])

    def _held_out(self, fold: Fold) -> Iterator[Examples]:
        """A fold's ratings, as tables that were solved without them would meet them."""
        problem = self.problem
        tables, fold_in = self.sweeping.tables(fold.rest, FOLD_SWEEPS)
        yield from self._examples(tables, None, fold.whole, hide_items=True)
        feature_rows = problem.users[fold.replayed] + problem.own_users.start
        anchors = tables.mean_residuals.shape[1]
        folded = fold_in.embed(fold.earlier, feature_rows, self.scale, tables.neighbourhoods, anchors)
        earlier = Tastes(folded.embeddings, folded.mean_residuals, fold.earlier, folded.residuals)
        yield from self._examples(tables, earlier, fold.replayed, hide_items=True)

    def _examples(
        self, tables: Tables, each: Tastes | None, events: Tensor, *, hide_items: bool
    ) -> Iterator[Examples]:
        """Each event's user is as `tables` have them, or else as `each` does, with a row for each event."""
        problem, scale = self.problem, self.scale if self.timed else None
        tastes = each or Tastes(tables.users, tables.mean_residuals, problem.histories, tables.residuals)
        everyone = torch.arange(len(events), device=problem.device) if each else problem.users[events]
        for owners, some in zip(everyone.split(PER_PASS), events.split(PER_PASS), strict=True):
            items, new = problem.items[some], (some % NEW_ITEM_EVERY == 0) & hide_items
            item_rows = tables.items.index_select(0, items)
            item_rows[new] = tables.unrated_items[items[new]]
            near_items = items.masked_fill(new, len(tables.items) - 1)
            local = tables.neighbourhoods.local(tastes.mean_residuals, owners, near_items)
            yield Examples(
                pair_inputs(self.layout, tastes.embeddings.index_select(0, owners), item_rows, local),
                moods_of(problem, scale, some, tastes.histories, tastes.residuals, owners),
                problem.targets[some],
            )
