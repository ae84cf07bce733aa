"""From a solution to the network's embedding tables."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.model.layout import Layout
from recsys.model.rows import Rows
from recsys.model.scale import Scale, nearest_levels
from recsys.model.solver.algebra import inverse, shared_axes
from recsys.model.solver.matrix import Matrix
from recsys.model.solver.neighbourhood import Neighbourhoods, find_anchors
from recsys.model.solver.posterior import Posterior
from recsys.model.solver.sweeps import Solution

HISTOGRAM_PRIOR = 5
STRETCH = 0.2
BIAS_WEIGHT = 0.3


def embedding_rows(rows: Rows, posterior: Posterior, balance: Tensor, scale: Scale) -> Tensor:
    """Each row's rating histogram (against the average), sparsity, log trust, bias and factors."""
    levels, shares = scale.standard_levels().to(balance), balance.new_tensor(scale.shares)
    votes = rows.tally(nearest_levels(levels, rows.values), shares.reciprocal().diag())
    total = rows.counts + HISTOGRAM_PRIOR
    histogram = votes.add_(HISTOGRAM_PRIOR).div_(total).log_().mul_(0.5)
    sparsity = (HISTOGRAM_PRIOR / total).sqrt()
    return Layout.join(histogram, sparsity, posterior.trust.log(), posterior.mean @ balance)


class Tables(NamedTuple):
    """What the network looks up. The last row of `users` and of `items` stands for every unknown id."""

    users: Tensor  # [users, width]
    items: Tensor  # [items, width]
    mean_residuals: Tensor  # [users, anchors]
    neighbourhoods: Neighbourhoods
    residuals: Tensor
    """Each standardised rating less its dot product [events], in the order of `Problem.histories`.

    It is NaN for an event that is unrated, or that these tables were solved without.
    """
    unrated_items: Tensor
    """Each item's row as it would be without any events [items, width]. Never write to it."""


@dataclass(frozen=True)
class Frame:
    """The coordinates that all tables of one fit share, so that one MLP can read them all.

    The two balances leave every dot product as it is, sort the factors by strength, and give a factor the
    same spread on both sides.
    """

    user_balance: Tensor
    item_balance: Tensor
    to_directions: Tensor
    centres: Tensor

    @classmethod
    def of(cls, solution: Solution, matrix: Matrix, anchors: int) -> "Frame":
        users, items = solution.users.posterior, solution.items.posterior
        ratings = matrix.items.counts.sum()
        user_moment = users.gram(matrix.users)[1:, 1:] / ratings
        factors = items.mean[:, 1:]
        user_moment.diagonal().add_(1e-6)
        axes, strengths = shared_axes(user_moment, factors.T @ (factors * matrix.items.counts) / ratings)
        strengths, one = strengths + 1e-8, axes.new_ones(1, 1)
        stretched = axes * strengths**-STRETCH
        stretched /= (strengths ** (1 - 2 * STRETCH)).sum().sqrt()
        to_directions = torch.block_diag(BIAS_WEIGHT * one, stretched)
        anchors = min(anchors, int((matrix.items.counts > 0).sum()))
        return cls(
            torch.block_diag(one, inverse(axes).T * strengths**0.25),
            torch.block_diag(one, axes * strengths**-0.25),
            to_directions,
            find_anchors(F.normalize(items.mean @ to_directions), matrix.items.counts, anchors),
        )

    def tables(self, solution: Solution, matrix: Matrix, scale: Scale, item_features: Tensor) -> Tables:
        """Their residuals still follow the entries of `matrix.users`."""
        users, items = solution.users.posterior, solution.items.posterior
        neighbourhoods = Neighbourhoods.around(self.centres, F.normalize(items.mean @ self.to_directions))
        errors = residuals(matrix.users, users, items)
        item_rows = embedding_rows(matrix.items, items, self.item_balance, scale)
        unrated_items = item_rows[-1].expand_as(item_rows)
        if features := item_features.shape[1]:
            shifts = item_features @ (solution.items.prior.slopes[-features:] @ self.item_balance)
            unrated_items = unrated_items + F.pad(shifts, (Layout(len(scale.levels)).habits, 0))
        return Tables(
            users=embedding_rows(matrix.users, users, self.user_balance, scale),
            items=item_rows,
            mean_residuals=neighbourhoods.mean_residuals(matrix.users, errors, len(self.centres)),
            neighbourhoods=neighbourhoods,
            residuals=errors,
            unrated_items=unrated_items,
        )


def residuals(rows: Rows, users: Posterior, items: Posterior) -> Tensor:
    """Each rating less its dot product."""
    return rows.minus(items.mean[:, 0]).values.sub_(rows.dots(users.mean, items.design))
