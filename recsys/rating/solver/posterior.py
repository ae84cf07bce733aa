"""Solving one side's rows while the other side stays fixed. Sweeps and fold-in both come down to this.

docs/solver.md has the method in the same words, and tests/rating/dense_solver.py has it as dense algebra.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from recsys.compute.rows import Rows
from recsys.rating.solver.algebra import conjugate_gradients, row_dots

TRUST_PRIOR = 60  # ratings' worth of belief that a row is as noisy as the average


@dataclass(frozen=True)
class Posterior:
    """A Gaussian for each row of one side. Column 0 is the bias and the rest are factors.

    Row `r` has mean `mean[r]` and covariance `axes @ diag(variance[r]) @ axes.T`. Its ratings have the
    common noise variance divided by `trust[r]`.
    """

    mean: Tensor  # [rows, dim]
    variance: Tensor  # [rows, dim]
    trust: Tensor  # [rows, 1]
    axes: Tensor  # [dim, dim]

    def take(self, rows: Tensor) -> "Posterior":
        parts = self.mean, self.variance, self.trust
        mean, variance, trust = (part.index_select(0, rows) for part in parts)
        return Posterior(mean, variance, trust, self.axes)

    def design(self) -> Tensor:
        """What a row of the other side is multiplied by [rows, dim]: 1 for its bias, then these factors."""
        design = self.mean.clone()
        design[:, 0] = 1
        return design

    def gram(self, rows: Rows) -> Tensor:
        """The expected outer product [dim, dim] of the design, summed over all ratings, each by its trust."""
        weights, factor_axes = rows.counts * self.trust, self.axes[1:]
        weighted_design = self.design().mul_(weights.sqrt())
        gram = weighted_design.T @ weighted_design
        gram[1:, 1:] += (factor_axes * (weights.T @ self.variance)) @ factor_axes.T
        return rows.over_rows(gram)


def residuals(rows: Rows, own: Posterior, other: Posterior) -> Tensor:
    """Each rating less its dot product [entries]."""
    return rows.minus(other.mean[:, 0]).values.sub_(rows.dots(own.mean, other.design()))


def trust_of(rows: Rows, error: Tensor, noise: Tensor) -> Tensor:
    """How many times more precise than the average each row's ratings are [rows, 1]."""
    return (TRUST_PRIOR + rows.counts) / (TRUST_PRIOR + error / noise)


class FixedSide:
    """The other side, as seen along the axes [dim, dim] of the side that is being solved."""

    def __init__(self, posterior: Posterior, axes: Tensor) -> None:
        self.posterior = posterior
        self.design = torch.addmm(axes[0], posterior.mean[:, 1:], axes[1:])  # [columns, dim]
        self.biases = posterior.mean[:, 0].contiguous()
        self.design_squares = self.design.square()
        self.coupling = axes[1:].T @ posterior.axes[1:]  # [an axis of the solved side, one of this side]

    def sensitivity(self, coordinates: Tensor) -> Tensor:
        """How far a row's prediction moves for a unit step along each of this side's axes [rows, dim].

        The step moves this side's bias, and its factors, which the row's own factors multiply.
        """
        return torch.addmm(self.posterior.axes[0], coordinates, self.coupling)


class Solved(NamedTuple):
    """Each row's solution, along the axes."""

    gaps: Tensor  # [rows, dim]: the mean, less the prior mean
    variance: Tensor  # [rows, dim]
    rating_share: Tensor  # [rows, dim]: how much of the mean comes from the ratings rather than the prior
    error: Tensor  # [rows, 1]: the expected sum of squared residuals, each by the other side's trust


class Equations:
    """The normal equations of some rows, along axes that make the prior's covariance the identity.

    Those axes also make the average row's equations diagonal, so each row's are nearly so. The diagonal gives
    the variances, and preconditions the conjugate gradients that give the means.
    """

    def __init__(self, rows: Rows, other: FixedSide) -> None:
        self.rows, self.other = rows, other
        self.targets = rows.minus(other.biases).values  # [entries]
        self.weights = other.posterior.trust[:, 0].index_select(0, rows.columns)  # [entries]
        # Sums over each row's ratings [rows, dim]. `blur` is along the other side's axes.
        self.blur = rows.sum(other.posterior.variance, self.weights)
        self.from_means = rows.sum(other.design_squares, self.weights)
        self.from_blur = self.blur @ other.coupling.square().T
        self.information = self.from_means + self.from_blur

    def solve(self, start: Tensor, prior_means: Tensor, precision: Tensor, steps: int) -> Solved:
        """Improves on `start` [rows, dim]. `precision` [rows, 1] is each row's trust over the noise."""
        rows, other = self.rows, self.other
        sensitivity = other.sensitivity(start)
        blur_error = row_dots(sensitivity.square(), self.blur)
        discount = self._discount(blur_error, precision)
        blur = discount * self.blur
        variance = (self.information * (discount * precision)).add_(1).reciprocal_()
        prior_share = self.from_means.addcmul(discount, self.from_blur).mul_(precision).add_(1).reciprocal_()

        def times_matrix(direction: Tensor) -> Tensor:
            product = rows.sum(other.design, rows.dots(direction, other.design).mul_(self.weights))
            product.addmm_((direction @ other.coupling).mul_(blur), other.coupling.T)
            return direction.addcmul(precision, product)

        # The mean minimises a cost: its squared gap, plus precision × (squared residuals + blur error).
        start_gaps = start - prior_means
        start_residuals = rows.dots(-start, other.design).add_(self.targets)
        pull = rows.sum(other.design, start_residuals * self.weights)
        pull.addmm_(sensitivity * blur, other.coupling.T, alpha=-1)
        downhill = (precision * pull).sub_(start_gaps)
        step = conjugate_gradients(times_matrix, downhill, prior_share, steps)
        gaps = start_gaps + step

        # Such a step lowers the cost by step · downhill. Taking the new error from that saves one of the
        # four passes of dot products over the ratings.
        start_error = rows.sum(other.posterior.trust, start_residuals.square()) + discount * blur_error
        error_change = -row_dots(step, downhill + start_gaps + gaps) / precision
        own_error = (1 - variance).sum(1, keepdim=True) / precision
        return Solved(gaps, variance, 1 - prior_share, (start_error + error_change).clamp(min=0) + own_error)

    def _discount(self, blur_error: Tensor, precision: Tensor) -> Tensor:
        """The noise's share [rows, 1] in the variance of a rating around its prediction.

        Plain variational Bayes counts the blur in full, and so prunes real factors.
        """
        variance = (self.information * precision).add_(1).reciprocal_()
        prediction_variance = (blur_error + row_dots(variance, self.information)) / self.rows.counts.clamp(
            min=1
        )
        return (1 + precision * prediction_variance).reciprocal()
