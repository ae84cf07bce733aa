"""Solving one side's embeddings while the other side stays fixed. The derivation is in docs/method.md."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from recsys.model.rows import Rows
from recsys.model.solver.algebra import conjugate_gradients

TRUST_PRIOR = 60  # ratings' worth of belief that a row is as noisy as the average


@dataclass(frozen=True)
class Posterior:
    """Gaussian beliefs about one side's embeddings. Column 0 is the bias and the rest are factors.

    Row `r` has mean `mean[r]` and covariance `axes @ diag(variance[r]) @ axes.T`. Its ratings have the
    common noise variance divided by `trust[r]`.
    """

    mean: Tensor
    variance: Tensor
    trust: Tensor
    axes: Tensor

    def take(self, rows: Tensor) -> "Posterior":
        mean, variance, trust = (
            part.index_select(0, rows) for part in (self.mean, self.variance, self.trust)
        )
        return Posterior(mean, variance, trust, self.axes)

    @cached_property
    def design(self) -> Tensor:
        """What the other side's embedding is multiplied by: 1 for its bias, then these factors."""
        return torch.cat([torch.ones_like(self.trust), self.mean[:, 1:]], 1)

    def gram(self, rows: Rows) -> Tensor:
        """The expected second moment of the design, summed over all ratings."""
        weights, axes = rows.counts * self.trust, self.axes[1:]
        gram = self.design.T @ (self.design * weights)
        gram[1:, 1:] += (axes * (weights.T @ self.variance)) @ axes.T
        return rows.over_rows(gram)


class Equations:
    """The normal equations of every row in `rows`, in coordinates along `axes`.

    The axes whiten the prior and diagonalise the average row's evidence, so each row's precision is
    close to diagonal. That diagonal gives the variances, and it preconditions the solve for the means.
    """

    def __init__(
        self, rows: Rows, other: Posterior, axes: Tensor, start: Tensor, trust: Tensor, noise: Tensor
    ) -> None:
        self.rows, self.other, self.axes, self.start = rows, other, axes, start
        self.targets = rows.minus(other.mean[:, 0]).values
        self.gain = trust / noise
        self.design = other.design @ axes
        self.trusted = self.design * other.trust
        self.coupling = other.axes[1:].T @ axes[1:]

        doubt = rows.sum(other.variance * other.trust)
        from_means, from_doubt = rows.sum(self.trusted * self.design), doubt @ self.coupling.square()
        self.evidence = from_means + from_doubt
        # Plain variational Bayes counts a prediction's own uncertainty in full, and so prunes real factors.
        uncertainty = self._uncertainty(start, doubt, (1 + self.gain * self.evidence).reciprocal_())
        discount = (1 + self.gain * uncertainty / rows.counts.clamp(min=1)).reciprocal_()
        self.doubt = doubt.mul_(discount)
        self.evidence.mul_(discount)
        self.variance = (1 + self.gain * self.evidence).reciprocal_()
        self.step_size = from_means.addcmul_(discount, from_doubt).mul_(self.gain).add_(1).reciprocal_()

    def pull(self) -> Tensor:
        """The gradient of each row's expected log-likelihood at the start."""
        fit = self.rows.sum(self.trusted, self.residuals(self.start))
        return fit.sub_((self._exposure(self.start) * self.doubt) @ self.coupling).mul_(self.gain)

    def mean(self, pull: Tensor, expected: Tensor, steps: int) -> Tensor:
        """The coordinates where the ratings' pull and the pull of the prior mean balance."""
        return self.solve((expected - self.start).add_(pull), steps).add_(self.start)

    def solve(self, target: Tensor, steps: int) -> Tensor:
        """Multiplies each row of `target` by the inverse of that row's precision."""
        return conjugate_gradients(self._times_precision, self.step_size.mul, target, steps)

    def residuals(self, coordinates: Tensor) -> Tensor:
        return self.rows.dots(-coordinates, self.design).add_(self.targets)

    def expected_error(self, coordinates: Tensor) -> Tensor:
        """Each row's expected sum of squared errors [rows, 1], weighted by the other side's trust."""
        squares = self.rows.sum(self.other.trust, self.residuals(coordinates).square_())
        return squares + self._uncertainty(coordinates, self.doubt, self.variance)

    def posterior(self, coordinates: Tensor, error: Tensor, noise: Tensor) -> Posterior:
        trust = (TRUST_PRIOR + self.rows.counts) / (TRUST_PRIOR + error / noise)
        return Posterior(coordinates @ self.axes.T, self.variance, trust, self.axes)

    def _times_precision(self, direction: Tensor) -> Tensor:
        fit = self.rows.sum(self.trusted, self.rows.dots(direction, self.design))
        fit.addmm_((direction @ self.coupling.T).mul_(self.doubt), self.coupling)
        return fit.mul_(self.gain).add_(direction)

    def _exposure(self, coordinates: Tensor) -> Tensor:
        """How much a prediction moves along each of the other side's axes."""
        return torch.addmm(self.other.axes[0], coordinates, self.coupling.T)

    def _uncertainty(self, coordinates: Tensor, doubt: Tensor, variance: Tensor) -> Tensor:
        """The variance of each row's predictions, summed over its ratings."""
        spread = self._exposure(coordinates).square_().mul_(doubt).addcmul_(variance, self.evidence)
        return spread.sum(1, keepdim=True)
