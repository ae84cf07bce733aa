"""Runs the solver: once on the training rows, and from there on any other set of the problem's events."""

import logging
import math
import time

import torch
from torch import Tensor

from recsys.metrics import ENOUGH_VALIDATION
from recsys.rating.solver.extras import Factors, audience_factors, item_fallback
from recsys.rating.solver.fold_in import FoldIn
from recsys.rating.solver.matrix import Matrices
from recsys.rating.solver.profiles import Spectrum, both_profiles
from recsys.rating.solver.sweeps import Solution, Solver, pair_dots
from recsys.rating.solver.tables import Frame, Tables
from recsys.training.loop import seeded
from recsys.training.problem import Problem
from recsys.training.sizes import Sizes

log = logging.getLogger(__name__)

FEW_RATINGS = 3000  # with more, the wide prior won on all real ratings that were tried
NARROW_PRIOR = 0.04  # times the usual variance of a factor
MOST_SWEEPS = 60  # real ratings take up to about 30
UNGUIDED_SWEEPS = 8  # with too few validation rows to stop by
WORTHWHILE_GAIN = 3e-4  # of the validation MSE
PATIENCE = 2  # sweeps without such a gain; the error can pause while a new factor grows
CLEAR_GAIN = 2  # standard errors, by which audience factors must lower the validation MSE
NOISE_PRIOR = 20  # validation rows' worth of belief in the solver's own figure for the noise


class Sweeping:
    """The solution on the training rows. It does not depend on the MLP, so many fits can share it.

    `sweeps` is the number that it took. The problem must have ratings.
    """

    def __init__(self, problem: Problem, sizes: Sizes, sweeps: int | None, seed: int) -> None:
        assert problem.scale is not None
        self.problem, self.sizes, self.scale = problem, sizes, problem.scale
        held = problem.rated_validation
        self._held_users, self._held_items = problem.users[held], problem.items[held]
        self._held_targets, self._held_count = problem.targets[held], problem.count(len(held))
        matrices = problem.matrices(problem.training)
        with seeded(seed):
            self._spectrum = Spectrum.of(matrices.seen, sizes.rank)
            solver = self._solver(matrices)
            self.solution, self.sweeps = self._solve(solver, sweeps)
            self._frame = Frame.of(self.solution, matrices.rated, sizes.anchors)
        self._normaliser = solver.users.normaliser
        self._audience = self._audience_if_it_pays(solver)

    def tables(self, keep: Tensor | None = None, sweeps: int = 0) -> tuple[Tables, FoldIn]:
        """The tables of the events under a mask [events], and the fold-in that goes with them.

        They start from the training rows' solution, so all tables share its coordinates. The users are
        solved once, and then each of the `sweeps` solves the items and the users. As the users go last,
        folding one in gives their own row back. Without a mask these are the training rows' tables.
        """
        problem = self.problem
        solution, normaliser, audience = self.solution, self._normaliser, self._audience
        events = problem.training if keep is None else keep
        matrices = problem.matrices(events)
        if keep is not None:
            solver = self._solver(matrices)
            solution, normaliser = solver.solve_users(solution), solver.users.normaliser
            for _ in range(sweeps):  # in two steps, so that the last solution is not held beside the next
                solution = solver.solve_items(solution)
                solution = solver.solve_users(solution)
            audience = audience_factors(solver, solution) if audience else None
            del solver  # its profiles are as large as the tables

        tables = self._frame.tables(solution, audience, matrices.rated, self.scale, problem.item_features)
        residuals = problem.sorted.per_event(tables.residuals, events & problem.rated)
        fold_in = FoldIn(
            items=solution.items.posterior,
            basis=self._spectrum.basis(matrices.seen.items),
            normaliser=normaliser,
            features=problem.user_features,
            prior=solution.users.prior,
            axes=solution.users.posterior.axes,
            to_axes=solution.users.posterior.axes.double().inverse().float(),
            noise=solution.noise,
            balance=self._frame.user_balance,
            audience=audience.items if audience else None,
            fallback=item_fallback(matrices.rated.items),
        )
        return tables._replace(residuals=residuals), fold_in

    @property
    def error_variance(self) -> float:
        """The dot product's variance on new rows. With few of them, the solver's own figure prevails."""
        measured = self._held_count * self._mean(self._squared_errors(self.solution, self._audience))
        return (measured + NOISE_PRIOR * float(self.solution.noise)) / (self._held_count + NOISE_PRIOR) + 1e-4

    def _solver(self, matrices: Matrices) -> Solver:
        problem, own = self.problem, self.problem.own_users
        user_features = problem.user_features[own.start : own.stop]
        return Solver(*both_profiles(matrices, self._spectrum, user_features, problem.item_features))

    def _solve(self, solver: Solver, sweeps: int | None) -> tuple[Solution, int]:
        """On few ratings a wide prior overfits and a narrow one can miss strong tastes, so it tries both."""
        wide = self._sweep(solver, 1.0, sweeps)
        if self.problem.rating_count > FEW_RATINGS:
            return wide
        narrow = self._sweep(solver, NARROW_PRIOR, sweeps)
        luck = (self._held_count + 1) ** -0.5
        wide_error, narrow_error = (self._mean(self._squared_errors(s)) for s, _ in (wide, narrow))
        return wide if wide_error < narrow_error * (1 - luck) else narrow

    def _sweep(self, solver: Solver, prior_width: float, sweeps: int | None) -> tuple[Solution, int]:
        """Sweeps as often as asked or, by default, until validation stops improving."""
        solution = solver.start(self.problem.baseline, self.sizes.dim, prior_width)
        if sweeps is None and self._held_count < ENOUGH_VALIDATION:
            sweeps = UNGUIDED_SWEEPS
        best, least, stale = (solution, 0), math.inf, 0
        for number in range(1, (sweeps or MOST_SWEEPS) + 1):
            began = time.perf_counter()
            solution = solver.sweep(solution)
            slow = time.perf_counter() - began > 1
            log.log(logging.INFO if slow else logging.DEBUG, "Sweep %d done", number)
            if sweeps:
                best = solution, number
                continue
            error = self._mean(self._squared_errors(solution))
            stale = 0 if error < least * (1 - WORTHWHILE_GAIN) else stale + 1
            if error < least:
                best, least = (solution, number), error
            if stale == PATIENCE:
                break
        return best

    def _audience_if_it_pays(self, solver: Solver) -> Factors | None:
        """Audience factors widen the tables, and on most data they add only noise."""
        if self._held_count < ENOUGH_VALIDATION:
            return None
        audience = audience_factors(solver, self.solution)
        gains = self._squared_errors(self.solution) - self._squared_errors(self.solution, audience)
        standard_error = math.sqrt(self._mean(gains.square()) / self._held_count)
        return audience if self._mean(gains) > CLEAR_GAIN * standard_error else None

    def _squared_errors(self, solution: Solution, audience: Factors | None = None) -> Tensor:
        """Of the dot product, held inside the scale, on this process's validation ratings."""
        predicted = solution.predict(self._held_users, self._held_items)
        if audience:
            predicted += pair_dots(audience.users, self._held_users, audience.items, self._held_items)
        lowest, highest = self.scale.standard_levels()[[0, -1]].tolist()
        return (predicted.clamp(lowest, highest) - self._held_targets).square()

    def _mean(self, per_rating: Tensor) -> float:
        """Over the validation ratings of all processes."""
        return float(self.problem.total(per_rating.sum(dtype=torch.float64))) / max(self._held_count, 1)
