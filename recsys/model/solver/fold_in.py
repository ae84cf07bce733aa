"""A user's embedding from their ratings alone: the solver's step for one row, with the items fixed."""

from dataclasses import dataclass

import torch
from torch import Tensor

from recsys.model.rows import FullRow, Rows
from recsys.model.scale import Scale
from recsys.model.solver.neighbourhood import Neighbourhoods
from recsys.model.solver.posterior import Equations, Posterior
from recsys.model.solver.prior import Prior
from recsys.model.solver.profiles import Normaliser
from recsys.model.solver.tables import embedding_rows, residuals

# The first round only has to find how far the user's ratings can be trusted.
STEPS_BY_ROUND = (1, 4)
EXPLAINING_STEPS = 6


@dataclass(frozen=True)
class FoldIn:
    """All that the users' half of a sweep takes as given."""

    items: Posterior
    basis: Tensor
    normaliser: Normaliser
    features: Tensor
    prior: Prior
    axes: Tensor
    to_axes: Tensor
    noise: Tensor
    balance: Tensor

    def embed(
        self, ratings: Rows, user: int, scale: Scale, neighbourhoods: Neighbourhoods, anchors: int
    ) -> tuple[Tensor, Tensor]:
        """The embedding row and the mean residuals for one row of ratings. `user` picks the side features."""
        equations, _, posterior = self._solve(ratings, user)
        rows, near = equations.rows, neighbourhoods.take(ratings.columns)
        mean_residuals = near.mean_residuals(rows, residuals(rows, posterior, equations.other), anchors)
        return embedding_rows(rows, posterior, self.balance, scale), mean_residuals

    def contributions(
        self, ratings: Rows, user: int, items: Tensor, neighbourhoods: Neighbourhoods, anchors: int
    ) -> Tensor:
        """How much each of one user's ratings moves the prediction for each item: [items, ratings].

        The solve and the local taste are both linear in the ratings, so the shares can be read off. The
        user's bias is left out, as it lifts every item alike.
        """
        one, expected, posterior = self._solve(ratings, user)
        copies = torch.zeros(len(items), dtype=torch.int64)
        each = Equations(
            one.rows.take(copies), one.other, self.axes, one.start[copies], posterior.trust, self.noise
        )
        sensitivity = each.solve(self.items.mean[items, 1:] @ self.axes[1:], EXPLAINING_STEPS)
        through_factors = each.gain * (sensitivity @ each.trusted.T) * one.residuals(expected)

        errors = residuals(one.rows, posterior, one.other)
        return through_factors + neighbourhoods.influence(ratings.columns, items, anchors) * errors

    def _solve(self, ratings: Rows, user: int) -> tuple[Equations, Tensor, Posterior]:
        profile = self.normaliser.profiles(ratings.sum(self.basis), ratings.counts, self.features[user][None])
        expected = self.prior.means(profile, self.to_axes)
        items = self.items.take(ratings.columns)
        rows = FullRow(ratings.starts, torch.arange(len(ratings.values), dtype=torch.int32), ratings.values)
        solved, trust = expected, torch.ones(1, 1)
        for steps in STEPS_BY_ROUND:
            equations = Equations(rows, items, self.axes, solved, trust, self.noise)
            solved = equations.mean(equations.pull(), expected, steps)
            posterior = equations.posterior(solved, equations.expected_error(solved), self.noise)
            trust = posterior.trust
        return equations, expected, posterior
