"""The prior of one side's embeddings: a regression on the profiles, whose strength is learned as well."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from recsys.model.solver.algebra import conjugate_gradients, inverse, shared_axes
from recsys.model.solver.profiles import Profiles

VARIANCE, SLOPE_VARIANCE = 0.15, 0.05  # what is believed before the first sweep
SLOPE_FLOOR = 0.01


@dataclass(frozen=True)
class Prior:
    """An embedding is Gaussian around `centre + profile @ slopes`, and each row of slopes around zero.

    `widths` scales what is believed of both covariances before the ratings have their say.
    """

    centre: Tensor
    slopes: Tensor
    covariance: Tensor
    slope_covariance: Tensor
    widths: Tensor

    @classmethod
    def flat(cls, profiles: Tensor, dim: int, width: float) -> "Prior":
        widths = profiles.new_tensor([1] + [width] * (dim - 1))  # a few ratings are enough for a bias
        centre, slopes = profiles.new_zeros(dim), profiles.new_zeros(profiles.shape[1], dim)
        return cls(centre, slopes, VARIANCE * widths.diag(), SLOPE_VARIANCE * widths.diag(), widths)

    def means(self, profiles: Tensor, to_axes: Tensor) -> Tensor:
        """Each row's prior mean, in the coordinates that `to_axes` maps to."""
        return torch.addmm(to_axes @ self.centre, profiles, self.slopes @ to_axes.T)

    def regressed(self, profiles: Profiles, gaps: Tensor, weights: Tensor, axes: Tensor) -> "Prior":
        """Moves the regression towards the rows.

        Along `axes`, `gaps` [rows, dim] is how far each row's ratings pull it from its prior mean, and
        `weights` is how much they know. Weighting by it keeps rows with few ratings, which only echo the
        prior, from slowing the regression down or from passing as evidence for it.
        """
        x, over_rows, to_axes = profiles.values, profiles.rows.over_rows, inverse(axes)
        shift = over_rows(gaps.sum(0)) / (over_rows(weights.sum(0)) + 1)
        slopes, slope_covariance = self.slopes @ to_axes.T, to_axes @ self.slope_covariance @ to_axes.T
        ridge = inverse(slope_covariance)

        # If all rows had the typical weight, these two bases would make the regression diagonal.
        typical = over_rows(profiles.leverage @ weights)[0]
        mixes, strengths = shared_axes(slope_covariance, typical.diag())
        sizes, directions = profiles.principal
        uncertainty = 1 / (sizes[:, None] * strengths + 1)

        def apply(flat: Tensor) -> Tensor:
            step = flat.view_as(slopes)
            return (over_rows(x.T @ (x @ step).mul_(weights)) + step @ ridge).view(1, -1)

        def precondition(flat: Tensor) -> Tensor:
            diagonal = directions.T @ flat.view_as(slopes) @ mixes
            return (directions @ (diagonal * uncertainty) @ mixes.T).view(1, -1)

        gradient = over_rows(x.T @ gaps.addcmul(weights, shift, value=-1)) - slopes @ ridge
        step = conjugate_gradients(apply, precondition, gradient.view(1, -1), steps=1)
        slopes, mixes = (slopes + step.view_as(slopes)) @ axes.T, axes @ mixes
        spread = slopes.T @ slopes + (mixes * uncertainty.sum(0)) @ mixes.T
        spread.diagonal().add_(SLOPE_FLOOR * self.widths)
        centre = self.centre + axes @ shift
        return replace(self, centre=centre, slopes=slopes, slope_covariance=spread / (len(sizes) + 1))

    def spread_like(self, profiles: Profiles, gaps: Tensor, variance: Tensor, axes: Tensor) -> "Prior":
        """Re-estimates the covariance from the rated rows' distance to their prior means, along `axes`."""
        rows, rated = profiles.rows, (profiles.rows.counts > 0).float()
        scatter = rows.over_rows(gaps.T @ (gaps * rated) + (rated.T @ variance)[0].diag())
        spread = axes @ scatter @ axes.T
        spread.diagonal().add_(VARIANCE * self.widths)
        return replace(self, covariance=spread / (rows.over_rows(rated.sum()) + 1))
