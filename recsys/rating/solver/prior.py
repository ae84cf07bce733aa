"""The prior of one side's rows: a regression on the profiles, whose strength is learned as well."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from recsys.rating.solver.algebra import TINY, Axes, in_blocks, shared_axes
from recsys.rating.solver.profiles import Profiles

# What is believed before the first sweep. Too wide is safer than too narrow, which prunes factors for good.
START_VARIANCE, START_SLOPE_VARIANCE = 0.15, 0.05
SLOPE_FLOOR = 0.01  # added to the slopes' sum of squares, so that a slope of zero can grow again


@dataclass(frozen=True)
class Prior:
    """A row is Gaussian around `centre + profile @ slopes`, and each row of slopes around zero."""

    centre: Tensor  # [dim]
    slopes: Tensor  # [profile width, dim]
    covariance: Tensor  # [dim, dim]
    slope_covariance: Tensor  # [dim, dim]
    widths: Tensor  # [dim]: scales what is believed of both covariances before the ratings have their say

    @classmethod
    def flat(cls, profiles: Tensor, dim: int, width: float) -> "Prior":
        widths = profiles.new_tensor([1] + [width] * (dim - 1))  # a few ratings are enough for a bias
        centre, slopes = profiles.new_zeros(dim), profiles.new_zeros(profiles.shape[1], dim)
        return cls(
            centre, slopes, START_VARIANCE * widths.diag(), START_SLOPE_VARIANCE * widths.diag(), widths
        )

    def means(self, profiles: Tensor) -> Tensor:
        """The prior means [rows, dim] of profiles [rows, width]."""
        return torch.addmm(self.centre, profiles, self.slopes)

    def regressed(self, profiles: Profiles, gaps: Tensor, rating_share: Tensor, axes: Axes) -> "Prior":
        """Moves the regression one step towards the rows, given their `Solved` values [rows, dim].

        Each row is weighted by its rating share. Otherwise rows with few ratings, which only echo the prior,
        would slow the regression down and pass as evidence for it.
        """
        x, over_rows = profiles.values, profiles.ratings.over_rows
        shift = over_rows(gaps.sum(0)) / (over_rows(rating_share.sum(0)) + 1)
        slopes = self.slopes @ axes.inverse.T

        # If all rows had the typical share, the regression would be diagonal along the profiles' principal
        # directions and these mixes of the axes. That gives a direction to step in, and the slopes' variance.
        typical_share = over_rows(profiles.leverage @ rating_share)[0]
        mixes = shared_axes(axes.inverse @ self.slope_covariance @ axes.inverse.T, typical_share.diag())
        sizes, principal = profiles.principal
        variance = 1 / (sizes[:, None] * mixes.strengths + 1)
        ridge = mixes.inverse.T @ mixes.inverse
        pulls = [
            x.T @ gaps.addcmul(share, shift, value=-1) for x, gaps, share in in_blocks(x, gaps, rating_share)
        ]
        downhill = over_rows(torch.stack(pulls).sum(0)) - slopes @ ridge
        direction = principal @ (principal.T @ downhill @ mixes.vectors * variance) @ mixes.vectors.T
        bends = [(x @ direction).square_().mul_(share).sum() for x, share in in_blocks(x, rating_share)]
        curvature = over_rows(torch.stack(bends).sum())
        length = (direction * downhill).sum() / (curvature + (direction @ ridge * direction).sum() + TINY)

        new_slopes = (slopes + length * direction) @ axes.vectors.T
        mix_vectors = axes.vectors @ mixes.vectors
        squares = new_slopes.T @ new_slopes + (mix_vectors * variance.sum(0)) @ mix_vectors.T
        return replace(
            self,
            centre=self.centre + axes.vectors @ shift,
            slopes=new_slopes,
            slope_covariance=(squares + SLOPE_FLOOR * self.widths.diag()) / (len(sizes) + 1),
        )

    def moves_to(self, other: "Prior", profiles: Tensor, axes: Axes) -> Tensor:
        """How far the prior means [rows, dim] of another regression are from these, along the axes."""
        to_axes = axes.inverse.T
        return torch.addmm(
            (other.centre - self.centre) @ to_axes, profiles, (other.slopes - self.slopes) @ to_axes
        )

    def spread_like(self, profiles: Profiles, gaps: Tensor, variance: Tensor, axes: Axes) -> "Prior":
        """Re-estimates the covariance from the rated rows' gaps and variances [rows, dim].

        The starting belief counts as one more row.
        """
        over_rows, rated = profiles.ratings.over_rows, (profiles.ratings.counts > 0).float()
        products = [gaps.T @ (gaps * rated) for gaps, rated in in_blocks(gaps, rated)]
        scatter = over_rows(torch.stack(products).sum(0) + (rated.T @ variance)[0].diag())
        squares = axes.vectors @ scatter @ axes.vectors.T + START_VARIANCE * self.widths.diag()
        return replace(self, covariance=squares / (over_rows(rated.sum()) + 1))
