"""From a solution to the network's embedding tables."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.compute.rows import Rows
from recsys.rating.layout import Layout
from recsys.rating.scale import Scale, nearest_levels
from recsys.rating.solver.algebra import shared_axes
from recsys.rating.solver.extras import Factors, item_fallback, user_fallback
from recsys.rating.solver.matrix import Matrix
from recsys.rating.solver.neighbourhood import Neighbourhoods, find_anchors
from recsys.rating.solver.posterior import Posterior, residuals
from recsys.rating.solver.sweeps import Solution

HISTOGRAM_PRIOR = 5  # ratings' worth of belief that a row's histogram is the average one
HISTOGRAM_SIZE = 0.5  # brings its logarithms to about the size of the MLP's other inputs
STRETCH = 0.2  # weak factors count for more in an item's direction, as narrow tastes lie along them
LEAST_MOMENT, LEAST_STRENGTH = 1e-6, 1e-8  # for factors that the sweeps have pruned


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


def embedding_rows(
    ratings: Rows, posterior: Posterior, balance: Tensor, extras: list[Tensor], scale: Scale
) -> Tensor:
    """One side's rows [rows, width]. The histogram is the log of each level's share over its usual share."""
    levels, shares = scale.standard_levels().to(balance), balance.new_tensor(scale.shares)
    votes = ratings.tally(nearest_levels(levels, ratings.values), shares.reciprocal().diag())
    total = ratings.counts + HISTOGRAM_PRIOR
    histogram = HISTOGRAM_SIZE * ((votes + HISTOGRAM_PRIOR) / total).log()
    sparsity = (HISTOGRAM_PRIOR / total).sqrt()
    return Layout.join(histogram, sparsity, posterior.trust.log(), posterior.mean @ balance, *extras)


def rating_residuals(ratings: Rows, users: Posterior, items: Posterior, extras: list[Factors]) -> Tensor:
    """Each of the users' ratings less the dot product of the embedding rows [entries]."""
    errors = residuals(ratings, users, items)
    for factors in extras:
        errors -= ratings.dots(*factors)
    return errors


@dataclass(frozen=True)
class Frame:
    """The coordinates that all tables of one fit share, so that one MLP can read them all.

    The two balances leave every dot product as it is, sort the factors by strength, and give a factor the
    same spread on both sides.
    """

    user_balance: Tensor  # [dim, dim]
    item_balance: Tensor  # [dim, dim]
    to_directions: Tensor  # [dim - 1, dim - 1]: from an item's factors to the direction that anchors go by
    anchors: Tensor  # [anchors, dim - 1]

    @classmethod
    def of(cls, solution: Solution, matrix: Matrix, anchors: int) -> "Frame":
        counts, factors = matrix.items.counts, solution.items.posterior.mean[:, 1:]
        user_moment = solution.users.posterior.gram(matrix.users)[1:, 1:] / counts.sum()
        user_moment.diagonal().add_(LEAST_MOMENT)
        axes = shared_axes(user_moment, factors.T @ (factors * counts) / counts.sum())
        strengths, bias = axes.strengths + LEAST_STRENGTH, factors.new_ones(1, 1)
        to_directions = axes.vectors * strengths**-STRETCH
        return cls(
            user_balance=torch.block_diag(bias, axes.inverse.T * strengths**0.25),
            item_balance=torch.block_diag(bias, axes.vectors * strengths**-0.25),
            to_directions=to_directions,
            anchors=find_anchors(F.normalize(factors @ to_directions), counts, anchors),
        )

    def tables(
        self,
        solution: Solution,
        audience: Factors | None,
        matrix: Matrix,
        scale: Scale,
        item_features: Tensor,
    ) -> Tables:
        """Their residuals still follow the entries of `matrix.users`."""
        users, items = solution.users.posterior, solution.items.posterior
        fallback = Factors(
            user_fallback(matrix.users, users, items, items.mean[-1]), item_fallback(matrix.items)
        )
        extras = [audience, fallback] if audience else [fallback]
        near = Neighbourhoods.around(self.anchors, F.normalize(items.mean[:, 1:] @ self.to_directions))
        errors = rating_residuals(matrix.users, users, items, extras)
        item_rows = embedding_rows(
            matrix.items, items, self.item_balance, [extra.items for extra in extras], scale
        )

        # The last item has no events and no features, so only the features set the others apart from it.
        unrated_items = item_rows[-1].expand_as(item_rows)
        if features := item_features.shape[1]:
            shifts = item_features @ (solution.items.prior.slopes[-features:] @ self.item_balance)
            unrated_items = Layout(len(scale.levels)).shifted(unrated_items, shifts)
        return Tables(
            users=embedding_rows(
                matrix.users, users, self.user_balance, [extra.users for extra in extras], scale
            ),
            items=item_rows,
            mean_residuals=near.mean_residuals(matrix.users, errors, len(self.anchors)),
            neighbourhoods=near,
            residuals=errors,
            unrated_items=unrated_items,
        )
