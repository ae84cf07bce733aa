"""The rating scale, which comes from the data."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

MOST_LEVELS = 21
LIKED_FROM = 0.75  # of the way up the scale: 4 stars of 5


@dataclass(frozen=True)
class Scale:
    """The levels that a rating's distribution is over, in the user's units, and how common each is."""

    levels: tuple[float, ...]
    shares: tuple[float, ...]
    mean: float
    deviation: float

    @classmethod
    def of(cls, ratings: NDArray[np.float32]) -> "Scale":
        """Each distinct value is a level. A scale with too many gets evenly spaced levels."""
        distinct = np.sort(pd.unique(ratings))
        if len(distinct) > MOST_LEVELS:
            distinct = np.unique(np.linspace(distinct[0], distinct[-1], MOST_LEVELS, dtype=np.float32))
        levels = np.array([float(str(level)) for level in distinct])  # 0.1, not 0.10000000149
        edges = np.concatenate([[-np.inf], (levels[1:] + levels[:-1]) / 2, [np.inf]])
        votes = np.histogram(ratings, edges)[0] + 1
        mean, deviation = ratings.mean(dtype=np.float64), ratings.std(dtype=np.float64)
        shares = tuple((votes / votes.sum()).tolist())
        return cls(tuple(levels.tolist()), shares, float(mean), float(deviation) if len(levels) > 1 else 1.0)

    @property
    def low(self) -> float:
        return self.levels[0]

    @property
    def high(self) -> float:
        return self.levels[-1]

    @property
    def first_liked(self) -> int:
        """The position of the lowest level that counts as liking an item."""
        threshold = self.low + LIKED_FROM * (self.high - self.low)
        return next(n for n, level in enumerate(self.levels) if level >= threshold)

    def standard_levels(self) -> Tensor:
        return self.standardise(torch.tensor(self.levels))

    def standardise(self, ratings: Tensor) -> Tensor:
        return (ratings - self.mean) / self.deviation

    def restore(self, standard: Tensor) -> Tensor:
        """Back in the user's units, in double precision, and inside the scale."""
        return (standard.double() * self.deviation + self.mean).clamp_(self.low, self.high)


def nearest_levels(levels: Tensor, ratings: Tensor) -> Tensor:
    return torch.bucketize(ratings, (levels[1:] + levels[:-1]) / 2, out_int32=True)


def interpolate(grid: Tensor, table: Tensor, values: Tensor) -> Tensor:
    """Mixes the rows of `table` [grid, k] that belong to the two grid points around each value.

    With the identity as the table, this splits each rating between its two neighbouring levels.
    """
    upper = torch.bucketize(values, grid).clamp_(max=len(grid) - 1)
    lower = (upper - 1).clamp_(min=0)
    below, above = grid.index_select(0, lower), grid.index_select(0, upper)
    share = ((values - below) / (above - below).clamp_(min=1e-12)).clamp_(0, 1)
    return table.index_select(0, lower).lerp_(table.index_select(0, upper), share[:, None])
