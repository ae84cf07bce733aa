"""The columns of an embedding row. No other file slices one."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Layout:
    """A solved row is [histogram, sparsity, log trust, bias, factors], and a learned row is [bias, factors].

    `levels` is the histogram's width, and 0 for learned rows, where a histogram would hold the label.
    """

    levels: int

    @property
    def habits(self) -> int:
        """The number of columns before the bias."""
        return self.levels + 2 if self.levels else 0

    @staticmethod
    def join(histogram: Tensor, sparsity: Tensor, log_trust: Tensor, *bias_and_factors: Tensor) -> Tensor:
        return torch.cat([histogram, sparsity, log_trust, *bias_and_factors], 1)

    def histogram(self, rows: Tensor) -> Tensor:
        return rows[:, : self.levels]

    def has_ratings(self, rows: Tensor) -> Tensor:
        """A solved row's sparsity is 1 without ratings, and falls with each."""
        return rows[:, self.levels] < 1

    def bias(self, rows: Tensor) -> Tensor:
        return rows[:, self.habits]

    def factors(self, rows: Tensor) -> Tensor:
        return rows[:, self.habits + 1 :]

    def leading(self, rows: Tensor, factors: int) -> Tensor:
        """The rows without any but their first so many factors."""
        return rows[:, : self.habits + 1 + factors]

    def shifted(self, rows: Tensor, shifts: Tensor) -> Tensor:
        """A copy of the rows, with `shifts` [rows, k] added to the bias and the first k - 1 factors."""
        shifted = rows.clone()
        shifted[:, self.habits : self.habits + shifts.shape[1]] += shifts
        return shifted

    def dot(self, users: Tensor, items: Tensor) -> Tensor:
        """The standardised rating [pairs] that the biases and factors of each pair of rows predict."""
        return self.bias(users) + self.bias(items) + (self.factors(users) * self.factors(items)).sum(1)
