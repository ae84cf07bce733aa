"""A user's embedding from their ratings alone: the solver's step for one row, with the items fixed."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from recsys.model.histories import Histories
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


class Folded(NamedTuple):
    embeddings: Tensor  # [histories, width]
    mean_residuals: Tensor  # [histories, anchors]
    residuals: Tensor  # [events]: the standardised rating less the dot product, and NaN if unrated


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
        self, histories: Histories, feature_rows: Tensor, scale: Scale, near: Neighbourhoods, anchors: int
    ) -> Folded:
        """Solves each history on its own. `feature_rows` [histories] picks each one's side features.

        An unrated event counts for the profile alone. An item at or past the last row of the item table
        counts for all but the profile, as the unknown item.
        """
        unknown_item = len(self.basis) - 1
        seen = histories.rows().where(histories.items < unknown_item)
        features = self.features.index_select(0, feature_rows)
        profiles = self.normaliser.profiles(seen.sum(self.basis), seen.counts, features)
        expected = self.prior.means(profiles, self.to_axes)

        rows, item_rows, events = _ratings(histories, scale)
        item_rows = item_rows.clamp(max=unknown_item)
        items = self.items.take(item_rows)
        solved, trust = expected, torch.ones(len(rows), 1)
        for steps in STEPS_BY_ROUND:
            equations = Equations(rows, items, self.axes, solved, trust, self.noise)
            solved = equations.mean(equations.pull(), expected, steps)
            posterior = equations.posterior(solved, equations.expected_error(solved), self.noise)
            trust = posterior.trust
        errors = residuals(rows, posterior, items)
        return Folded(
            embedding_rows(rows, posterior, self.balance, scale),
            near.take(item_rows).mean_residuals(rows, errors, anchors),
            torch.full_like(histories.ratings, torch.nan).index_copy_(0, events, errors),
        )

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


def _ratings(histories: Histories, scale: Scale) -> tuple[Rows, Tensor, Tensor]:
    """The standardised ratings as a matrix, the item of each of its columns, and the event of each entry.

    It has columns for the rated items alone, so that the work does not grow with the catalogue.
    """
    events = histories.ratings.isfinite().nonzero()[:, 0]
    starts = torch.searchsorted(events, histories.starts.long(), out_int32=True)
    items = histories.items.index_select(0, events)
    if len(histories) == 1:
        values = scale.standardise(histories.ratings.index_select(0, events))
        return FullRow(starts, torch.arange(len(events), dtype=torch.int32), values), items, events
    distinct, columns = items.unique(return_inverse=True)
    order = columns.add(histories.owners().index_select(0, events).long(), alpha=len(distinct)).argsort()
    events = events.index_select(0, order)
    values = scale.standardise(histories.ratings.index_select(0, events))
    return Rows(starts, columns.index_select(0, order).int(), values), distinct, events
