"""Small pieces of linear algebra that the solver shares."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from recsys.compute import cluster
from recsys.rating.solver.matrix import Matrix

ROWS_AT_ONCE = 2**15
TINY = 1e-20  # keeps 0 / 0 at 0, for a system that is already solved


class Axes(NamedTuple):
    """A point with coordinates `c` is `vectors @ c`, and a point `x` has coordinates `inverse @ x`."""

    vectors: Tensor  # [dim, dim]
    inverse: Tensor  # [dim, dim]
    strengths: Tensor  # [dim], largest first


def eigen(symmetric: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues [k], largest first and never negative, and their vectors [k, k] as columns."""
    values, vectors = torch.linalg.eigh(symmetric.double())
    return values.flip(0).clamp(min=0).float(), cluster.agreed(vectors.flip(1).float())


def shared_axes(covariance: Tensor, gram: Tensor) -> Axes:
    """The axes along which `covariance` is the identity and `gram` is the diagonal of their strengths."""
    root = torch.linalg.cholesky(covariance.double())
    strengths, rotation = eigen(root.T @ gram.double() @ root)
    inverse = torch.linalg.solve_triangular(root, rotation.T.double(), upper=False, left=False)
    return Axes(root.float() @ rotation, inverse.float(), strengths)


def in_blocks(*tables: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """The same rows of each table, some at a time, so that no temporary is as large as a table."""
    return zip(*(table.split(ROWS_AT_ONCE) for table in tables), strict=True)


def row_dots(left: Tensor, right: Tensor) -> Tensor:
    """The dot product [rows, 1] of each row of two tables [rows, k]."""
    return (left * right).sum(1, keepdim=True)


def conjugate_gradients(
    times_matrix: Callable[[Tensor], Tensor], target: Tensor, preconditioner: Tensor | float, steps: int
) -> Tensor:
    """Approaches the solution of `times_matrix(x) = target`. Each row of [systems, k] is a system of its own.

    `preconditioner` is an estimate of the inverse of each matrix's diagonal.
    """
    remainder, direction = target, target * preconditioner
    progress = row_dots(remainder, direction)
    solution = torch.zeros_like(target)
    for steps_left in reversed(range(steps)):
        image = times_matrix(direction)
        length = progress / (row_dots(direction, image) + TINY)
        solution.addcmul_(length, direction)
        if steps_left:
            remainder = remainder.addcmul(length, image, value=-1)
            descent = remainder * preconditioner
            earlier_progress, progress = progress, row_dots(remainder, descent)
            direction = descent.addcmul(progress / (earlier_progress + TINY), direction)
    return solution


def singular_vectors(
    matrix: Matrix, weights: tuple[Tensor, Tensor], rank: int, steps: int, *, of_values: bool
) -> tuple[Tensor, Tensor]:
    """The leading item-side singular vectors [items, rank] and singular values [rank], by subspace iteration.

    An entry is 1, or its value, times the `weights` of its user [users, 1] and of its item [items, 1].
    """
    user_weights, item_weights = weights
    user_values, item_values = (rows.values if of_values else None for rows in matrix)
    items = len(matrix.items)
    basis = torch.randn(items, min(rank, items), device=item_weights.device)
    for _ in range(steps):
        projected = matrix.users.sum(basis * item_weights, user_values).mul_(user_weights.square())
        basis = cluster.agreed(torch.linalg.qr(matrix.items.sum(projected, item_values) * item_weights).Q)
    projected = matrix.users.sum(basis * item_weights, user_values).mul_(user_weights)
    squares, rotation = eigen(matrix.users.over_rows(projected.T @ projected))
    return basis @ rotation, squares.sqrt()
