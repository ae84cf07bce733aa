"""The half of a model that predicts ratings: rows, histories and moments in, distributions out."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from recsys.compute.histories import Histories
from recsys.rating import mood
from recsys.rating.baseline import Baseline
from recsys.rating.learned import bias_residuals
from recsys.rating.network import RatingNetwork, pair_inputs
from recsys.rating.solver.fold_in import FoldIn

PAIRS_PER_PASS = 8192  # enough to share among threads, and few enough to stay in the cache


class Tastes(NamedTuple):
    """All that the rater knows of some users."""

    embeddings: Tensor  # [users, width]
    mean_residuals: Tensor  # [users, anchors]
    histories: Histories
    residuals: Tensor  # [events]: how far each standardised rating is from its prediction, or NaN


@dataclass(frozen=True)
class Rater:
    """`residuals` follow the fitted histories. Only solved tables have `fold_in`."""

    network: RatingNetwork
    residuals: Tensor
    baseline: Baseline
    fold_in: FoldIn | None

    def fitted_tastes(self, histories: Histories) -> Tastes:
        return Tastes(self.network.users.weight, self.network.mean_residuals, histories, self.residuals)

    def folded_tastes(self, histories: Histories, users: Tensor) -> Tastes:
        """From histories that differ from the fitted ones. `users` has the table row of each."""
        network = self.network
        if self.fold_in is not None:
            anchors = network.mean_residuals.shape[1]
            folded = self.fold_in.embed(histories, users, network.scale, network.neighbourhoods, anchors)
            return Tastes(folded.embeddings, folded.mean_residuals, histories, folded.residuals)
        # Learned factors cannot be solved for, so only the bias follows the new ratings.
        biases, residuals = bias_residuals(histories, self.baseline.items, network.scale)
        embeddings = network.users(users)
        network.head.layout.bias(embeddings).add_(biases - self.baseline.users[users])
        return Tastes(embeddings, network.mean_residuals[users], histories, residuals)

    def of_users(self, rows: Tensor, events: Tensor) -> "Rater":
        """With only these rows of the users' tables, whose events are those under a mask."""
        old = self.network
        tables = old.users.weight[rows], old.items.weight, old.mean_residuals[rows]
        return Rater(
            RatingNetwork(*tables, old.neighbourhoods, old.head, old.scale),
            self.residuals[events],
            Baseline(self.baseline.users[rows], self.baseline.items),
            self.fold_in and replace(self.fold_in, features=self.fold_in.features[rows]),
        )

    def residuals_of(self, users: Tensor, items: Tensor, ratings: Tensor) -> Tensor:
        """How far each new rating is from the fitted tables' dot product, standardised."""
        network = self.network
        passes = zip(users.split(PAIRS_PER_PASS), self._table_rows(items).split(PAIRS_PER_PASS), strict=True)
        dots = [network.head.layout.dot(network.users(some), network.items(rated)) for some, rated in passes]
        return network.scale.standardise(ratings) - torch.cat(dots)

    def probabilities(
        self, tastes: Tastes, owners: Tensor, items: Tensor, moments: Tensor, updates: Tensor
    ) -> Tensor:
        """The distribution [levels, pairs] for each pair of one of `tastes` and an item, at its moment.

        `updates` [pairs] is how far the item's bias has moved since training.
        """
        if len(owners) <= PAIRS_PER_PASS:
            return self._probabilities(tastes, owners, items, moments, updates)
        found = torch.empty(len(self.network.head.levels), len(owners))
        # In order of owner, each history is read in one pass alone.
        order = owners.argsort() if self._has_moods(tastes, owners, moments) else None
        for first in range(0, len(owners), PAIRS_PER_PASS):
            span = slice(first, first + PAIRS_PER_PASS)
            part = span if order is None else order[span]
            found[:, part] = self._probabilities(
                tastes, owners[part], items[part], moments[part], updates[part]
            )
        return found

    def _probabilities(
        self, tastes: Tastes, owners: Tensor, items: Tensor, moments: Tensor, updates: Tensor
    ) -> Tensor:
        network, head, items = self.network, self.network.head, self._table_rows(items)
        item_rows = network.items.weight.index_select(0, items)
        head.layout.bias(item_rows).add_(updates)
        local = network.neighbourhoods.local(tastes.mean_residuals, owners, items)
        inputs = pair_inputs(head.layout, tastes.embeddings.index_select(0, owners), item_rows, local)
        moods = None
        if self._has_moods(tastes, owners, moments):
            moods = mood.moods(tastes.histories, tastes.residuals, owners, moments, network.scale)
        return head.probabilities(head(inputs, moods))

    def _has_moods(self, tastes: Tastes, owners: Tensor, moments: Tensor) -> bool:
        return self.network.head.mood_mlp is not None and mood.any_recent(tastes.histories, owners, moments)

    def _table_rows(self, items: Tensor) -> Tensor:
        """An item that is new since training starts from the row of the unknown item."""
        return items.clamp(max=self.network.items.num_embeddings - 1)
