"""How far each item's bias has moved since training."""

from typing import NamedTuple

import numpy as np
import torch

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories, pair_keys
from recsys.runs.model import Model

DAMPING = 4  # ratings' worth of belief in an item's fitted bias, on top of the ratings that it had
MOST_DAMPING = 150  # opinions drift, so even a well-known item must follow its new ratings


class BiasUpdates(NamedTuple):
    """For each item, its new ratings and the sum of their residuals.

    A residual depends on no other new rating, so any order gives the same sums, and a deletion is exact.
    """

    counts: Array
    residuals: Array

    def of(self, items: Array, model: Model) -> Array:
        damping = np.minimum(model.item_counts.numpy().take(items, mode="clip") + DAMPING, MOST_DAMPING)
        counts, residuals = (column.take(items, mode="clip") for column in self)
        updates: Array = residuals / (counts + damping)
        return updates.astype(np.float32)

    def plus(self, sign: int, model: Model, rows: Array, histories: Histories, items: int) -> "BiasUpdates":
        """With, or without, the ratings of these histories that the model was not fitted on."""
        if model.rater is None:
            return self
        is_fitted = np.isin(_keys(histories), _keys(model.histories.take(rows)))
        if not len(new := np.flatnonzero(~histories.ratings.isnan().numpy() & ~is_fitted)):
            return self
        users, rated = torch.from_numpy(rows[histories.owners().numpy()[new]]), histories.items[new]
        residuals = model.rater.residuals_of(users, rated, histories.ratings[new])
        # The last entry stays 0, for any item that is newer than these arrays.
        counts, sums = (np.append(old, np.zeros(items + 1 - len(old), old.dtype)) for old in self)
        np.add.at(counts, rated.numpy(), sign)
        np.add.at(sums, rated.numpy(), sign * residuals.double().numpy())
        return BiasUpdates(counts, sums)


def _keys(histories: Histories) -> Array:
    return pair_keys(histories.owners().numpy(), histories.items.numpy(), histories.ratings.numpy())
