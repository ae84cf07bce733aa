"""Variational Bayesian matrix factorisation: items and users are solved in turn, each given the other."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.compute.rows import Rows
from recsys.rating.baseline import Baseline
from recsys.rating.solver.algebra import Axes, in_blocks, row_dots, shared_axes, singular_vectors
from recsys.rating.solver.matrix import Matrix
from recsys.rating.solver.posterior import Equations, FixedSide, Posterior, Solved, trust_of
from recsys.rating.solver.prior import Prior
from recsys.rating.solver.profiles import Profiles

START_NOISE = 0.6  # a usual share of the ratings' variance that no model explains
LEAST_NOISE = 1e-4  # ratings that can be fitted exactly must not make the precision infinite
START_SIZE = 0.3  # the root mean square of each item factor before the first sweep
RESIDUAL_SHARE = 0.25  # of the factors, which start from the baseline's residuals
RESIDUAL_STEPS, RESIDUAL_DAMPING = 3, 5  # for the singular vectors of those residuals
SOLVE_STEPS = 1  # each row starts from its last value, so a second step gains nothing
PAIRS_PER_PASS = 4096  # few enough to stay in the cache


@dataclass(frozen=True)
class Side:
    posterior: Posterior
    prior: Prior


@dataclass(frozen=True)
class Solution:
    """Both sides, and the variance of a standardised rating around their dot product."""

    users: Side
    items: Side
    noise: Tensor

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        """The dot product [pairs] of each user and item."""
        item_side = self.items.posterior
        dots = pair_dots(self.users.posterior.mean, users, item_side.design(), items)
        return dots + item_side.mean[items, 0]


def pair_dots(user_table: Tensor, users: Tensor, item_table: Tensor, items: Tensor) -> Tensor:
    """`user_table[users[n]] · item_table[items[n]]` for each pair `n`."""
    passes = zip(users.split(PAIRS_PER_PASS), items.split(PAIRS_PER_PASS), strict=True)
    dots = [row_dots(user_table.index_select(0, u), item_table.index_select(0, i)) for u, i in passes]
    return torch.cat(dots)[:, 0]


@dataclass(frozen=True)
class Solver:
    """Sweeps over one set of ratings, which the profiles hold."""

    users: Profiles
    items: Profiles

    def start(self, baseline: Baseline, dim: int, width: float) -> Solution:
        """Item factors begin partly from the ratings' own structure, and partly from who saw what.

        Either can be empty of information, and a factor that begins as noise is pruned before it can grow.
        """
        from_ratings = self._residual_directions(baseline, max(int(dim * RESIDUAL_SHARE), 1))
        known = torch.cat([from_ratings, self.items.values[:, :dim]], 1)[:, : dim - 1]
        directions = F.pad(known, (0, dim - 1 - known.shape[1]))
        directions += 1e-6 * torch.randn_like(directions)  # for missing and constant columns
        sizes = directions[self.items.ratings.counts[:, 0] > 0].square().mean(0).sqrt()

        users, items = _blank(self.users, dim, width), _blank(self.items, dim, width)
        users.posterior.mean[:, 0] = baseline.users
        items.posterior.mean[:, 0] = baseline.items
        items.posterior.mean[:, 1:] = directions * (START_SIZE / sizes)
        return self.solve_users(Solution(users, items, sizes.new_tensor(START_NOISE)))

    def sweep(self, solution: Solution) -> Solution:
        return self.solve_users(self.solve_items(solution))

    def solve_items(self, solution: Solution) -> Solution:
        """`solve_users` must follow. It starts from the users' means alone, so their variances are let go."""
        items, _ = half_sweep(self.items, solution.items, self.users, solution.users, solution.noise)
        means_alone = replace(solution.users.posterior, variance=torch.empty(0))
        return Solution(Side(means_alone, solution.users.prior), items, solution.noise)

    def solve_users(self, solution: Solution) -> Solution:
        users, noise = half_sweep(self.users, solution.users, self.items, solution.items, solution.noise)
        return Solution(users, solution.items, noise)

    def _residual_directions(self, baseline: Baseline, rank: int) -> Tensor:
        """The leading singular vectors [items, rank] of the ratings less the baseline."""
        users, items = self.users.ratings.minus(baseline.items), self.items.ratings.minus(baseline.users)
        users.values.sub_(baseline.users.index_select(0, users.row_of_entries()))
        items.values.sub_(baseline.items.index_select(0, items.row_of_entries()))
        weights = (users.counts + RESIDUAL_DAMPING).rsqrt(), (items.counts + RESIDUAL_DAMPING).rsqrt()
        return singular_vectors(Matrix(users, items), weights, rank, RESIDUAL_STEPS, of_values=True)[0]


def half_sweep(
    profiles: Profiles, side: Side, other_profiles: Profiles, other: Side, noise: Tensor
) -> tuple[Side, Tensor]:
    """One side's new posterior and prior, and the noise variance that they leave."""
    ratings = profiles.ratings
    axes = shared_axes(side.prior.covariance, other.posterior.gram(other_profiles.ratings))
    gaps, variance, rating_share, error = _solve_rows(profiles, side, other.posterior, axes, noise)

    # A row follows its prior mean only as far as its ratings let it. The rest of the move changes its gap.
    regressed = side.prior.regressed(profiles, gaps, rating_share, axes)
    for some_gaps, shares, some_profiles in in_blocks(gaps, rating_share, profiles.values):
        some_gaps.addcmul_(shares, side.prior.moves_to(regressed, some_profiles, axes), value=-1)
    del rating_share, shares  # the means take their memory
    prior = regressed.spread_like(profiles, gaps, variance, axes)
    mean = prior.means(profiles.values).addmm_(gaps, axes.vectors.T)

    total_error, count = ratings.over_rows(torch.stack([error.sum(), ratings.counts.sum()]))
    new_noise = (total_error / count.clamp(min=1)).clamp(min=LEAST_NOISE)
    posterior = Posterior(mean, variance, trust_of(ratings, error, new_noise), axes.vectors)
    return Side(posterior, prior), new_noise


def _solve_rows(profiles: Profiles, side: Side, other: Posterior, axes: Axes, noise: Tensor) -> Solved:
    fixed, last = FixedSide(other, axes.vectors), side.posterior

    def solve(span: slice, ratings: Rows) -> Solved:
        start = last.mean[span] @ axes.inverse.T
        prior_means = side.prior.means(profiles.values[span]) @ axes.inverse.T
        return Equations(ratings, fixed).solve(start, prior_means, last.trust[span] / noise, SOLVE_STEPS)

    return Solved(*profiles.ratings.by_blocks(solve))


def _blank(profiles: Profiles, dim: int, width: float) -> Side:
    """Rows that are certain to be zero."""
    prior = Prior.flat(profiles.values, dim, width)
    zeros = profiles.values.new_zeros(len(profiles.values), dim)
    trust = torch.ones_like(profiles.ratings.counts)
    return Side(Posterior(zeros, torch.zeros_like(zeros), trust, prior.covariance), prior)
