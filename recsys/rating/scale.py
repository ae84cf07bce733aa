"""The rating scale, which comes from the data."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recsys.data.odd_ratings import tally
from recsys.errors import RecsysError

MOST_LEVELS = 21
RARE = 0.005  # of the ratings, at either end: they move neither the levels of the rest nor what is liked
LIKED_FROM = 0.75  # of the way up the scale: 4 stars of 5


@dataclass(frozen=True)
class Scale:
    """The levels that a rating's distribution is over, in the user's units, and how common each is."""

    levels: tuple[float, ...]
    shares: tuple[float, ...]
    mean: float
    deviation: float
    liked_from: float = math.nan
    """The least rating that counts as liking an item. If left out, the top quarter of the levels counts."""

    def __post_init__(self) -> None:
        if math.isnan(self.liked_from):
            object.__setattr__(self, "liked_from", _first_in_top_quarter(self.levels, self.low, self.high))

    @classmethod
    def of(
        cls,
        ratings: NDArray[np.float32],
        bounds: tuple[float, float] | None = None,
        liked_from: float | None = None,
    ) -> "Scale":
        """Each distinct value is a level. A scale with too many gets evenly spaced levels. NaN is ignored."""
        values, counts = tally(ratings)
        if not len(values):
            raise RecsysError("there are no ratings to take a scale from")
        beside_clicks = counts.sum() < len(ratings)
        if bounds is None and beside_clicks and len(values) == 1 and values[0] in (-1, 0, 1):
            bounds = min(values[0], 0), 1  # thumbs, of which only one has been given so far
        low, high = _usual_range(values, counts)
        levels = _levels(values, counts, (low, high), bounds or (values[0], values[-1]))
        if liked_from is None:
            # The best ratings stand for liking even if they are low, unless they are complaints among clicks.
            top = _first_in_top_quarter(levels, *(bounds or (low, high)))
            if bounds and (top <= high or (beside_clicks and values[-1] < top)):
                low, high = bounds
            elif high in (5, 10):  # stars start at 1, even where nobody gives so few
                low = min(low, 1)
            liked_from = _first_in_top_quarter(levels, low, high)
        elif not levels[0] <= liked_from <= levels[-1]:
            raise RecsysError(
                f"--liked-from {liked_from:g} is outside the scale of {levels[0]:g} to {levels[-1]:g}"
            )
        edges = (np.array(levels[1:]) + levels[:-1]) / 2
        votes = np.bincount(np.digitize(values, edges), counts, len(levels)) + 1
        mean = np.average(values, weights=counts)
        deviation = math.sqrt(np.average((values - mean) ** 2, weights=counts)) if len(values) > 1 else 1.0
        return cls(levels, tuple((votes / votes.sum()).tolist()), float(mean), deviation, liked_from)

    @property
    def low(self) -> float:
        return self.levels[0]

    @property
    def high(self) -> float:
        return self.levels[-1]

    @property
    def first_liked(self) -> int:
        """The position of the lowest level that counts as liking an item."""
        return next(n for n, level in enumerate(self.levels) if level >= self.liked_from)

    def standard_levels(self) -> Tensor:
        return self.standardise(torch.tensor(self.levels))

    def standardise(self, ratings: Tensor) -> Tensor:
        return (ratings - self.mean) / self.deviation

    def restore(self, standard: Tensor) -> Tensor:
        """Back in the user's units, in double precision, and inside the scale."""
        return (standard.double() * self.deviation + self.mean).clamp_(self.low, self.high)


def _usual_range(values: NDArray[np.float64], counts: NDArray[np.int64]) -> tuple[float, float]:
    """The lowest and the highest rating, less the rare ones at either end."""
    total = counts.sum()
    rare = math.ceil(RARE * total) if total >= 100 else 0
    low, high = values[np.searchsorted(counts.cumsum(), [rare + 1, total - rare])]
    if low == high:
        return values[0], values[-1]
    if ((values >= low) & (values <= high)).sum() > MOST_LEVELS:  # -9.9 to 9.8 stands for -10 to 10
        unit = 10.0 ** math.floor(math.log10((high - low) / 2))
        low, high = math.floor(low / unit + 1e-6) * unit, math.ceil(high / unit - 1e-6) * unit
    return max(low, values[0]), min(high, values[-1])


def _levels(
    values: NDArray[np.float64],
    counts: NDArray[np.int64],
    usual: tuple[float, float],
    bounds: tuple[float, float],
) -> tuple[float, ...]:
    if len(values) > MOST_LEVELS:
        common = counts > RARE * counts.sum()
        few = common.sum() <= MOST_LEVELS and counts[common].sum() >= (1 - 4 * RARE) * counts.sum()
        values = values[common] if few else np.linspace(*usual, MOST_LEVELS)
    elif bounds != (values[0], values[-1]) and (values % 1 == 0).all() and np.ptp(bounds) <= 10:
        values = np.arange(math.ceil(bounds[0]), bounds[1], dtype=float)  # stars that nobody has given yet
    distinct = np.unique(np.append(values, bounds).astype(np.float32))
    return tuple(float(str(level)) for level in distinct)  # 0.1, not 0.10000000149


def _first_in_top_quarter(levels: tuple[float, ...], low: float, high: float) -> float:
    threshold = low + LIKED_FROM * (high - low)
    return next((level for level in levels if level >= threshold), levels[-1])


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
