"""Variational Bayesian matrix factorisation: users and items are solved in turn, each given the other."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from recsys.model import cluster
from recsys.model.baseline import Baseline
from recsys.model.rows import Rows
from recsys.model.solver.algebra import inverse, shared_axes, singular_vectors
from recsys.model.solver.matrix import Matrix
from recsys.model.solver.posterior import Equations, Posterior
from recsys.model.solver.prior import Prior
from recsys.model.solver.profiles import Profiles

START_NOISE = 0.6
LEAST_NOISE = 1e-4
PROFILE_START_SIZE, RESIDUAL_START_SIZE = 0.3, 0.5
RESIDUAL_STEPS = 3
SOLVE_STEPS = 2  # each row starts from its last value, so more steps gain less than more sweeps


@dataclass(frozen=True)
class Side:
    posterior: Posterior
    prior: Prior


@dataclass(frozen=True)
class Solution:
    """Both sides, and the variance of a standardised rating around their product."""

    users: Side
    items: Side
    noise: Tensor

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        means, other = self.users.posterior.mean, self.items.posterior
        dots = [
            torch.linalg.vecdot(means.index_select(0, some_users), other.design.index_select(0, some_items))
            for some_users, some_items in zip(users.split(4096), items.split(4096), strict=True)
        ]
        return torch.cat(dots) + other.mean[items, 0]


@dataclass(frozen=True)
class Solver:
    """Sweeps over one set of ratings, which the profiles hold."""

    users: Profiles
    items: Profiles

    def start(self, baseline: Baseline, dim: int, width: float) -> Solution:
        """Item factors begin partly from who rated what, and partly from the ratings' own structure.

        Either can be empty of information, and a factor that begins as noise is pruned before it can grow.
        """
        from_ratings = self._residual_directions(baseline, max(dim // 4, 1))
        from_profiles = self.items.values[:, : dim - 1 - from_ratings.shape[1]]
        factors = torch.cat([from_ratings, from_profiles], 1)
        factors = torch.nn.functional.pad(factors, (0, dim - 1 - factors.shape[1]))
        factors += 1e-6 * cluster.agreed(torch.randn_like(factors))  # for missing and constant columns
        rated = self.items.rows.counts > 0
        factors *= PROFILE_START_SIZE * ((factors.square() * rated).sum(0) / rated.sum()).rsqrt()
        factors[:, : from_ratings.shape[1]] *= RESIDUAL_START_SIZE / PROFILE_START_SIZE

        users, items = _blank(self.users, dim, width), _blank(self.items, dim, width)
        users.posterior.mean[:, 0] = baseline.users
        items.posterior.mean.copy_(torch.cat([baseline.items[:, None], factors], 1))
        return Solution(users, items, factors.new_tensor(START_NOISE))

    def sweep(self, solution: Solution) -> Solution:
        items, _ = _solve(self.items, solution.items, self.users, solution.users, solution.noise)
        return self.solve_users(replace(solution, items=items))

    def solve_users(self, solution: Solution) -> Solution:
        users, noise = _solve(self.users, solution.users, self.items, solution.items, solution.noise)
        return Solution(users, solution.items, noise)

    def _residual_directions(self, baseline: Baseline, rank: int) -> Tensor:
        users, items = self.users.rows.minus(baseline.items), self.items.rows.minus(baseline.users)
        users.values.sub_(baseline.users.index_select(0, users.row_of_entries()))
        items.values.sub_(baseline.items.index_select(0, items.row_of_entries()))
        residuals = Matrix(users, items)
        return singular_vectors(residuals, _damped, rank, RESIDUAL_STEPS, of_values=True)[0]


def _damped(rows: Rows) -> Tensor:
    return (rows.counts + 5).rsqrt()


def _blank(profiles: Profiles, dim: int, width: float) -> Side:
    prior, zeros = Prior.flat(profiles.values, dim, width), profiles.values.new_zeros(len(profiles.rows), dim)
    return Side(
        Posterior(zeros, zeros.clone(), torch.ones_like(profiles.rows.counts), prior.covariance), prior
    )


def _solve(
    profiles: Profiles, side: Side, others: Profiles, other: Side, noise: Tensor
) -> tuple[Side, Tensor]:
    """Half a sweep: one side's prior and embeddings, and the noise variance that they leave."""
    rows = profiles.rows
    axes, _ = shared_axes(side.prior.covariance, other.posterior.gram(others.rows))
    to_axes = inverse(axes)
    start = side.posterior.mean @ to_axes.T
    equations = Equations(rows, other.posterior, axes, start, side.posterior.trust, noise)
    pull = equations.pull()

    # One preconditioned step tells well enough where the rows are heading, so the prior can move first.
    gaps = start - side.prior.means(profiles.values, to_axes)
    gaps.addcmul_(equations.step_size, pull - gaps)
    prior = side.prior.regressed(profiles, gaps, 1 - equations.step_size, axes)
    expected = prior.means(profiles.values, to_axes)

    solved = equations.mean(pull, expected, SOLVE_STEPS)
    error = equations.expected_error(solved)
    noise = (rows.over_rows(error.sum()) / rows.over_rows(rows.counts.sum()).clamp(min=1)).clamp(
        min=LEAST_NOISE
    )
    prior = prior.spread_like(profiles, solved - expected, equations.variance, axes)
    return Side(equations.posterior(solved, error, noise), prior), noise
