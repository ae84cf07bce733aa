"""Small pieces of linear algebra that the solver shares."""

from collections.abc import Callable

import torch
from torch import Tensor

from recsys.model import cluster
from recsys.model.rows import Rows
from recsys.model.solver.matrix import Matrix

TINY = 1e-20


def eigen(symmetric: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues, largest first and never negative, and their vectors as columns."""
    values, vectors = torch.linalg.eigh(symmetric.double())
    return values.flip(0).clamp(min=0).float(), cluster.agreed(vectors.flip(1).float())


def inverse(square: Tensor) -> Tensor:
    return square.double().inverse().float()


def shared_axes(covariance: Tensor, gram: Tensor) -> tuple[Tensor, Tensor]:
    """Axes that make `covariance` the identity and `gram` diagonal, and that diagonal."""
    root = torch.linalg.cholesky(covariance.double())
    strengths, rotation = eigen(root.T @ gram.double() @ root)
    return root.float() @ rotation, strengths


def conjugate_gradients(
    apply: Callable[[Tensor], Tensor], precondition: Callable[[Tensor], Tensor], target: Tensor, steps: int
) -> Tensor:
    """Approaches the solution of `apply(x) = target`. Each row of [systems, k] is a system of its own."""
    residual, direction = target, precondition(target)
    progress = torch.linalg.vecdot(residual, direction)[:, None]
    solution = torch.zeros_like(target)
    for remaining in reversed(range(steps)):
        image = apply(direction)
        length = progress / (torch.linalg.vecdot(direction, image)[:, None] + TINY)
        solution.addcmul_(length, direction)
        if remaining:
            residual = residual.addcmul(length, image, value=-1)
            descent = precondition(residual)
            previous, progress = progress, torch.linalg.vecdot(residual, descent)[:, None]
            direction = descent.addcmul_(progress / (previous + TINY), direction)
    return solution


def singular_vectors(
    matrix: Matrix, weigh: Callable[[Rows], Tensor], rank: int, steps: int, *, of_values: bool
) -> tuple[Tensor, Tensor]:
    """The leading item-side singular vectors [items, rank] and singular values, by subspace iteration.

    The matrix holds 1, or each value, times the weights that `weigh` gives its user and its item.
    """
    user_weights, item_weights = map(weigh, matrix)
    user_values, item_values = (rows.values if of_values else None for rows in matrix)
    items = len(matrix.items)
    basis = cluster.agreed(torch.randn(items, min(rank, items), device=item_weights.device))
    for _ in range(steps):
        projected = matrix.users.sum(basis * item_weights, user_values).mul_(user_weights.square())
        basis = torch.linalg.qr(matrix.items.sum(projected, item_values) * item_weights).Q
    projected = matrix.users.sum(basis * item_weights, user_values).mul_(user_weights)
    squares, rotation = eigen(matrix.users.over_rows(projected.T @ projected))
    return cluster.agreed(basis) @ rotation, squares.sqrt()
