"""The bias-only baseline that every result stands beside."""

from dataclasses import dataclass

import torch
from torch import Tensor

from recsys.compute.rows import Rows
from recsys.rating.solver.matrix import Matrix

DAMPING = 5  # ratings' worth of belief that a bias is zero
ROUNDS = 3  # of items and users in turn


@dataclass(frozen=True)
class Baseline:
    """A standardised rating is the user's bias plus the item's. Both are damped means."""

    users: Tensor
    items: Tensor

    @classmethod
    def fit(cls, matrix: Matrix) -> "Baseline":
        users = matrix.users.values.new_zeros(len(matrix.users), 1)
        user_sums = _value_sums(matrix.users, len(matrix.items))
        item_sums = _value_sums(matrix.items, len(matrix.users))
        for _ in range(ROUNDS):
            items = (item_sums - matrix.items.sum(users)) / (matrix.items.counts + DAMPING)
            users = (user_sums - matrix.users.sum(items)) / (matrix.users.counts + DAMPING)
        return cls(users[:, 0], items[:, 0])

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        return self.users[users] + self.items[items]


def _value_sums(rows: Rows, columns: int) -> Tensor:
    return rows.sum(torch.ones(columns, 1, device=rows.values.device), rows.values)
