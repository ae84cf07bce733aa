"""Users' embeddings from their histories alone: the users' half of a sweep, with all else fixed."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from recsys.compute.histories import Histories
from recsys.compute.rows import FullRow, Rows
from recsys.rating.scale import Scale
from recsys.rating.solver.extras import Factors, user_audience, user_fallback
from recsys.rating.solver.neighbourhood import Neighbourhoods
from recsys.rating.solver.posterior import Equations, FixedSide, Posterior, trust_of
from recsys.rating.solver.prior import Prior
from recsys.rating.solver.profiles import Normaliser
from recsys.rating.solver.tables import embedding_rows, rating_residuals

# A row starts from its prior mean. The first round only has to find how far its ratings can be trusted.
STEPS_BY_ROUND = (1, 4)


class Folded(NamedTuple):
    embeddings: Tensor  # [histories, width]
    mean_residuals: Tensor  # [histories, anchors]
    residuals: Tensor  # [events]: the standardised rating less the dot product, and NaN if unrated


@dataclass(frozen=True)
class FoldIn:
    """All that the users' half of a sweep takes as given."""

    items: Posterior
    basis: Tensor  # [items, rank]: what each item adds to a profile
    normaliser: Normaliser
    features: Tensor  # [users, features]
    prior: Prior
    axes: Tensor  # [dim, dim]
    to_axes: Tensor  # [dim, dim]
    noise: Tensor  # []
    balance: Tensor  # [dim, dim]: to the frame of the tables
    audience: Tensor | None  # [items, factors], where the model has audience factors
    fallback: Tensor | None  # [items, 1]; a run of format 1 has none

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

        ratings, rated_items, events = _ratings(histories, scale)
        item_rows = rated_items.clamp(max=unknown_item)
        items = self.items.take(item_rows)
        users = self._solve(ratings, items, profiles)
        extras = []
        if self.audience is not None:
            extras.append(Factors(user_audience(profiles, self.normaliser), self.audience[item_rows]))
        if self.fallback is not None:
            own_side = user_fallback(ratings, users, items, self.items.mean[unknown_item])
            extras.append(Factors(own_side, self.fallback[item_rows]))
        errors = rating_residuals(ratings, users, items, extras)
        return Folded(
            embedding_rows(ratings, users, self.balance, [extra.users for extra in extras], scale),
            near.take(item_rows).mean_residuals(ratings, errors, anchors),
            torch.full_like(histories.ratings, torch.nan).index_copy_(0, events, errors),
        )

    def _solve(self, ratings: Rows, items: Posterior, profiles: Tensor) -> Posterior:
        fixed = FixedSide(items, self.axes)

        def solve(span: slice, block: Rows) -> tuple[Tensor, Tensor, Tensor]:
            equations, prior_means = (
                Equations(block, fixed),
                self.prior.means(profiles[span]) @ self.to_axes.T,
            )
            coordinates, trust = prior_means, torch.ones_like(block.counts)
            for steps in STEPS_BY_ROUND:
                solved = equations.solve(coordinates, prior_means, trust / self.noise, steps)
                coordinates, trust = prior_means + solved.gaps, trust_of(block, solved.error, self.noise)
            return coordinates @ self.axes.T, solved.variance, trust

        mean, variance, trust = ratings.by_blocks(solve)
        return Posterior(mean, variance, trust, self.axes)


def _ratings(histories: Histories, scale: Scale) -> tuple[Rows, Tensor, Tensor]:
    """The standardised ratings as a matrix, the item of each of its columns, and the event of each entry.

    It has columns for the rated items alone, so that the work does not grow with the catalogue.
    """
    events = histories.ratings.isfinite().nonzero()[:, 0]
    starts = torch.searchsorted(events, histories.starts.long(), out_int32=True)
    items = histories.items.index_select(0, events)
    values = scale.standardise(histories.ratings.index_select(0, events))
    if len(histories) == 1:
        return FullRow(starts, torch.arange(len(items)).to(items), values), items, events
    present = items.bincount() > 0
    columns = (present.cumsum(0, dtype=torch.int32) - 1).index_select(0, items)
    ratings, order = Rows(starts, columns, values).sorted()
    return ratings, present.nonzero()[:, 0], events.index_select(0, order)
