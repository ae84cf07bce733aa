"""Runs the solver: once on the training rows, and from there on any other set of the problem's events."""

import logging
import math
import time

import torch
from torch import Tensor

from recsys.metrics import ENOUGH_VALIDATION
from recsys.model import cluster
from recsys.model.solver.algebra import inverse
from recsys.model.solver.fold_in import FoldIn
from recsys.model.solver.matrix import Matrix
from recsys.model.solver.profiles import Spectrum, both_profiles, user_basis
from recsys.model.solver.sweeps import Solution, Solver
from recsys.model.solver.tables import Frame, Tables
from recsys.training.loop import seeded
from recsys.training.problem import Problem
from recsys.training.sizes import Sizes

log = logging.getLogger(__name__)

POWER_STEPS = 2
FEW_RATINGS = 15_000
NARROW_PRIOR = 0.04
MOST_SWEEPS = 60
UNGUIDED_SWEEPS = 8  # with too few validation rows to stop by
WORTHWHILE_GAIN = 3e-4  # of the validation MSE
PATIENCE = 2


class Sweeping:
    """The solution on the training rows. It does not depend on the MLP, so many fits can share it.

    `sweeps` is the number that it took. The problem must have ratings.
    """

    def __init__(self, problem: Problem, sizes: Sizes, sweeps: int | None, seed: int) -> None:
        assert problem.scale is not None
        self.problem, self.sizes, self.scale = problem, sizes, problem.scale
        self._validation = problem.validation[problem.rated[problem.validation]]
        self._validation_count = cluster.count(len(self._validation))
        seen, rated = problem.training_matrices
        with seeded(seed):
            self._spectrum = Spectrum.of(seen, sizes.rank, POWER_STEPS)
            solver = self._solver(seen, rated)
            self._normaliser = solver.users.normaliser
            self.solution, self.sweeps = self._solve(solver, sweeps)
            self._frame = Frame.of(self.solution, rated, sizes.anchors)

    def tables(self, keep: Tensor | None = None, sweeps: int = 0) -> tuple[Tables, FoldIn]:
        """The tables of the events under a mask [events], and the fold-in that goes with them.

        They start from the training rows' solution, so all tables share its coordinates. The users are
        solved once, and then each of the `sweeps` solves the items and the users. As the users go last,
        folding one in gives their own row back. Without a mask these are the training rows' tables.
        """
        problem, solution, normaliser = self.problem, self.solution, self._normaliser
        seen, rated = problem.training_matrices if keep is None else problem.matrices(keep)
        if keep is not None:
            solver = self._solver(seen, rated)
            solution, normaliser = solver.solve_users(solution), solver.users.normaliser
            for _ in range(sweeps):
                solution = solver.sweep(solution)
            del solver
        tables = self._frame.tables(solution, rated, self.scale, problem.item_features)
        tables = tables._replace(residuals=problem.sorted.per_event(tables.residuals, self._rated(keep)))
        fold_in = FoldIn(
            items=solution.items.posterior,
            basis=user_basis(seen.items, self._spectrum),
            normaliser=normaliser,
            features=problem.user_features,
            prior=solution.users.prior,
            axes=solution.users.posterior.axes,
            to_axes=inverse(solution.users.posterior.axes),
            noise=solution.noise,
            balance=self._frame.user_balance,
        )
        return tables, fold_in

    @property
    def error_variance(self) -> float:
        """The dot product's variance on new rows. With few of them, the solver's own figure prevails."""
        count = self._validation_count
        return (count * self._error(self.solution) + 20 * float(self.solution.noise)) / (count + 20) + 1e-4

    def _rated(self, keep: Tensor | None) -> Tensor:
        return self.problem.rated & (self.problem.training if keep is None else keep)

    def _solver(self, seen: Matrix, rated: Matrix) -> Solver:
        problem, own = self.problem, self.problem.own_users
        features = problem.user_features[own.start : own.stop], problem.item_features
        return Solver(*both_profiles(seen, rated, self._spectrum, features))

    def _solve(self, solver: Solver, sweeps: int | None) -> tuple[Solution, int]:
        """On few ratings a wide prior overfits and a narrow one can miss strong tastes, so it tries both."""
        wide = self._sweep(solver, 1.0, sweeps)
        if self.problem.rating_count > FEW_RATINGS:
            return wide
        narrow = self._sweep(solver, NARROW_PRIOR, sweeps)
        luck = (self._validation_count + 1) ** -0.5
        return wide if self._error(wide[0]) < self._error(narrow[0]) * (1 - luck) else narrow

    def _sweep(self, solver: Solver, prior_width: float, sweeps: int | None) -> tuple[Solution, int]:
        """Sweeps as often as asked or, by default, until validation stops improving."""
        solution = solver.solve_users(solver.start(self.problem.baseline, self.sizes.dim, prior_width))
        if sweeps is None and self._validation_count < ENOUGH_VALIDATION:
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
        """The dot product's mean squared error on the validation ratings, standardised."""
        held, levels = self._validation, self.scale.standard_levels().tolist()
        predicted = solution.predict(self.problem.users[held], self.problem.items[held]).clamp(
            levels[0], levels[-1]
        )
        squares = cluster.total(torch.square(predicted - self.problem.targets[held]).sum(dtype=torch.float64))
        return float(squares) / max(self._validation_count, 1)
