"""Solved embeddings: sweeps fill the tables, and the MLP learns from rows that the sweeps did not see."""

import logging
import math
import time
from functools import cached_property

import torch

from recsys.config import Config
from recsys.metrics import ENOUGH_VALIDATION
from recsys.model import cluster
from recsys.model.network import Head, RatingNetwork
from recsys.model.solver.algebra import inverse
from recsys.model.solver.fold_in import FoldIn
from recsys.model.solver.matrix import Matrix
from recsys.model.solver.profiles import Spectrum, both_profiles, user_basis
from recsys.model.solver.sweeps import Solution, Solver
from recsys.model.solver.tables import Frame, Tables
from recsys.training.loop import seeded
from recsys.training.problem import Problem
from recsys.training.sizes import Sizes
from recsys.training.task import Examples, RatingTask, scores

log = logging.getLogger(__name__)

POWER_STEPS = 2
FEW_RATINGS = 15_000
NARROW_PRIOR = 0.04
MOST_SWEEPS = 60
UNGUIDED_SWEEPS = 8  # with too few validation rows to stop by
WORTHWHILE_GAIN = 3e-4  # of the validation MSE
PATIENCE = 2
FOLDS = 5
ENOUGH_EXAMPLES = 350_000
MOST_EXAMPLES = 1_000_000
FOLD_SWEEPS = 3
REFIT_SWEEPS = 3


class SolvedEmbeddings:
    """The solution on the training rows. It does not depend on the MLP, so many fits can share it."""

    def __init__(self, problem: Problem, sizes: Sizes, sweeps: int | None, seed: int) -> None:
        self.problem, self.sizes, self.seed = problem, sizes, seed
        self.validation = problem.examples(problem.validation)
        self.validation_count = cluster.count(len(problem.validation))
        matrix = problem.training_matrix
        with seeded(seed):
            self.spectrum = Spectrum.of(matrix, sizes.rank, POWER_STEPS)
            self.solution, self.sweeps = self._solve(self._solver(matrix), sweeps)
            self.frame = Frame.of(self.solution, matrix, sizes.anchors)

    def setup(self, config: Config) -> tuple[RatingNetwork, RatingTask]:
        users, items, train, validation = self._unseen if config.epochs != 0 else self._stacked([])
        head = Head(users.shape[1], self.problem.scale, config).to(users.device)
        head.variance.fill_(self._error_variance)
        task = RatingTask(train, validation, self.problem.scale, config.loss)
        return RatingNetwork.frozen(users, items, head), task

    def final(self, refit: bool) -> tuple[Tables, FoldIn]:
        """The tables to serve. The users go last, so that folding one in gives their own row back."""
        problem, solution = self.problem, self.solution
        matrix = problem.sorted.whole if refit else problem.training_matrix
        solver = self._solver(matrix)
        for _ in range(min(REFIT_SWEEPS, self.sweeps) if refit else 0):
            solution = solver.sweep(solution)
        solution = solver.solve_users(solution)
        axes = solution.users.posterior.axes
        fold_in = FoldIn(
            solution.items.posterior, user_basis(matrix.items, self.spectrum), solver.users.normaliser,
            problem.user_features, solution.users.prior, axes, inverse(axes), solution.noise,
            self.frame.user_balance,
        )  # fmt: skip
        return self.frame.tables(solution, matrix, problem.scale), fold_in

    def _solver(self, matrix: Matrix) -> Solver:
        problem, own = self.problem, self.problem.own_users
        features = problem.user_features[own.start : own.stop], problem.item_features
        return Solver(*both_profiles(matrix, self.spectrum, features))

    def _solve(self, solver: Solver, sweeps: int | None) -> tuple[Solution, int]:
        """On few ratings a wide prior overfits and a narrow one can miss strong tastes, so it tries both."""
        wide = self._sweep(solver, 1.0, sweeps)
        if self.problem.size > FEW_RATINGS:
            return wide
        narrow = self._sweep(solver, NARROW_PRIOR, sweeps)
        luck = (self.validation_count + 1) ** -0.5
        return wide if self._error(wide[0]) < self._error(narrow[0]) * (1 - luck) else narrow

    def _sweep(self, solver: Solver, prior_width: float, sweeps: int | None) -> tuple[Solution, int]:
        """Sweeps as often as asked or, by default, until validation stops improving."""
        solution = solver.start(self.problem.baseline, self.sizes.dim, prior_width)
        if sweeps is None and self.validation_count < ENOUGH_VALIDATION:
            sweeps = UNGUIDED_SWEEPS
        best, least, stale = (solution, 0), math.inf, 0
        for number in range(1, (sweeps or MOST_SWEEPS) + 1):
            began = time.perf_counter()
            solution = solver.sweep(solution)
            error = self._error(solution) if sweeps is None else -number  # so that the last is kept
            slow = time.perf_counter() - began > 1
            log.log(logging.INFO if slow else logging.DEBUG, "Sweep %d done", number)
            stale = 0 if error < least * (1 - WORTHWHILE_GAIN) else stale + 1
            if error < least:
                best, least = (solution, number), error
            if stale == PATIENCE:
                break
        return best

    def _error(self, solution: Solution) -> float:
        users, items, _, targets = self.validation
        found = scores(solution.predict(users, items), targets, self.problem.scale)
        return found.mse / self.problem.scale.deviation**2 if found else 0.0

    @cached_property
    def _error_variance(self) -> float:
        """The dot product's variance on new rows. With few of them, the solver's own figure prevails."""
        count = self.validation_count
        return (count * self._error(self.solution) + 20 * float(self.solution.noise)) / (count + 20) + 1e-4

    @cached_property
    def _unseen(self) -> tuple[torch.Tensor, torch.Tensor, Examples, Examples]:
        problem = self.problem
        share = min(1 / FOLDS, MOST_EXAMPLES / problem.size)
        generator = torch.Generator().manual_seed(self.seed + cluster.rank())
        fold = (torch.rand(len(problem.targets), generator=generator) / share).int().to(problem.device)
        folds = min(FOLDS, math.ceil(ENOUGH_EXAMPLES / (share * problem.size)))
        return self._stacked([problem.training & (fold == number) for number in range(folds)])

    def _stacked(self, folds: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor, Examples, Examples]:
        """Tables solved without each fold, then those of all training rows, stacked; and examples into them.

        Each fold starts from the full solution, so that all of them share its coordinates.
        """
        problem, users, items, examples = self.problem, [], [], []
        for block, fold in enumerate([*folds, None]):
            matrix, solution, held = problem.training_matrix, self.solution, self.validation
            if fold is not None:
                matrix, held = (
                    problem.sorted.where(problem.training & ~fold),
                    problem.examples(fold.nonzero()[:, 0]),
                )
                solver = self._solver(matrix)
                for _ in range(FOLD_SWEEPS):
                    solution = solver.sweep(solution)
            tables = self.frame.tables(solution, matrix, problem.scale)
            local = tables.neighbourhoods.local(tables.mean_residuals, held.users, held.items)
            rows = held.users + block * len(tables.users), held.items + block * len(tables.items)
            users.append(tables.users)
            items.append(tables.items)
            examples.append(Examples(*rows, local, held.targets))
        *train, validation = examples
        parts = zip(*train, strict=True) if train else ([part[:0]] for part in validation)
        return torch.cat(users), torch.cat(items), Examples(*map(torch.cat, parts)), validation
