"""Solved embeddings: sweeps fill the tables, and the MLP learns from rows that the sweeps did not see."""

import math
from functools import cached_property

import torch

from recsys.config import Config
from recsys.model import cluster
from recsys.model.network import Head, RatingNetwork
from recsys.model.solver.fold_in import FoldIn
from recsys.model.solver.tables import Tables
from recsys.training.problem import Problem
from recsys.training.sizes import Sizes
from recsys.training.sweeping import Sweeping
from recsys.training.task import Examples, RatingTask

FOLDS = 5
ENOUGH_EXAMPLES = 350_000
MOST_EXAMPLES = 1_000_000
FOLD_SWEEPS = 2
REFIT_SWEEPS = 3


class SolvedEmbeddings:
    """The tables do not depend on the MLP, so many fits can share them."""

    def __init__(self, problem: Problem, sizes: Sizes, sweeps: int | None, seed: int) -> None:
        self.problem, self.seed = problem, seed
        self.sweeping = Sweeping(problem, sizes, sweeps, seed)
        self.sweeps = self.sweeping.sweeps

    def setup(self, config: Config) -> tuple[RatingNetwork, RatingTask]:
        users, items, train, validation = self._unseen if config.epochs != 0 else self._stacked([])
        head = Head(users.shape[1], self.sweeping.scale, config).to(users.device)
        head.variance.fill_(self.sweeping.error_variance)
        task = RatingTask(train, validation, self.sweeping.scale, config.loss)
        return RatingNetwork.frozen(users, items, head), task

    def final(self, refit: bool) -> tuple[Tables, FoldIn]:
        """The tables to serve."""
        if not refit:
            return self.sweeping.tables()
        return self.sweeping.tables(torch.ones_like(self.problem.training), min(REFIT_SWEEPS, self.sweeps))

    @cached_property
    def _unseen(self) -> tuple[torch.Tensor, torch.Tensor, Examples, Examples]:
        problem = self.problem
        share = min(1 / FOLDS, MOST_EXAMPLES / problem.rating_count)
        generator = torch.Generator().manual_seed(self.seed + cluster.rank())
        fold = (torch.rand(len(problem.targets), generator=generator) / share).int().to(problem.device)
        folds = min(FOLDS, math.ceil(ENOUGH_EXAMPLES / (share * problem.rating_count)))
        return self._stacked([problem.training & (fold == number) for number in range(folds)])

    def _stacked(self, folds: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor, Examples, Examples]:
        """Tables solved without each fold, then those of all training rows, stacked; and their examples."""
        problem, users, items, examples = self.problem, [], [], []
        for block, fold in enumerate([*folds, None]):
            if fold is None:
                tables, _ = self.sweeping.tables()
            else:
                tables, _ = self.sweeping.tables(problem.training & ~fold, FOLD_SWEEPS)
            held = problem.examples(problem.validation if fold is None else fold.nonzero()[:, 0])
            local = tables.neighbourhoods.local(tables.mean_residuals, held.users, held.items)
            rows = held.users + block * len(tables.users), held.items + block * len(tables.items)
            users.append(tables.users)
            items.append(tables.items)
            examples.append(Examples(*rows, local, held.targets))
        *train, validation = examples
        parts = zip(*train, strict=True) if train else ([part[:0]] for part in validation)
        return torch.cat(users), torch.cat(items), Examples(*map(torch.cat, parts)), validation
