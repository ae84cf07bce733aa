"""Local taste: how a user rates the items near a given one, beyond what the dot product explains.

Comparing an item with each of a user's ratings would cost a pass over their history for every prediction.
Instead each item belongs softly to a few anchors, and each user keeps a mean residual for each anchor.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.model import cluster
from recsys.model.rows import Rows

ANCHORS_PER_ITEM = 12
SHARPNESS = 10.0
DAMPING = 1.0
CLUSTERING_ROUNDS = 2


def find_anchors(directions: Tensor, counts: Tensor, anchors: int) -> Tensor:
    """Spherical k-means on the items' directions [items, k], with each item weighted by its ratings."""
    centres = directions[cluster.agreed(torch.multinomial(counts[:, 0], anchors))]
    for _ in range(CLUSTERING_ROUNDS):
        nearest = (directions @ centres.T).max(1).indices
        centres = F.normalize(centres.index_add(0, nearest, directions * counts))
    return cluster.agreed(centres)


@dataclass(frozen=True)
class Neighbourhoods:
    """Each item's nearest anchors [items, few], and weights for them that sum to 1."""

    anchors: Tensor
    weights: Tensor

    @classmethod
    def around(cls, centres: Tensor, directions: Tensor) -> "Neighbourhoods":
        cosines, anchors = (directions @ centres.T).topk(min(ANCHORS_PER_ITEM, len(centres)), sorted=False)
        return cls(anchors, (SHARPNESS * cosines).softmax(1))

    @classmethod
    def none(cls, items: int) -> "Neighbourhoods":
        return cls(torch.zeros(items, 1, dtype=torch.int64), torch.zeros(items, 1))

    def take(self, items: Tensor) -> "Neighbourhoods":
        return Neighbourhoods(self.anchors.index_select(0, items), self.weights.index_select(0, items))

    def memberships(self, anchors: int) -> Tensor:
        """The weights as a dense [items, anchors] table."""
        return self.weights.new_zeros(len(self.weights), anchors).scatter_(1, self.anchors, self.weights)

    def mean_residuals(self, rows: Rows, residuals: Tensor, anchors: int) -> Tensor:
        """Each user's damped mean residual around each anchor: [users, anchors]."""
        memberships = self.memberships(anchors)
        return rows.sum(memberships, residuals).div_(rows.sum(memberships).add_(DAMPING))

    def local(self, mean_residuals: Tensor, users: Tensor, items: Tensor) -> Tensor:
        """For each pair, the user's mean residual around the item."""
        near = self.take(items)
        cells = near.anchors.add_(users[:, None], alpha=mean_residuals.shape[1])
        found = mean_residuals.view(-1).index_select(0, cells.view(-1))
        return torch.linalg.vecdot(found.view_as(cells), near.weights)  # type: ignore[no-any-return]

    def influence(self, rated: Tensor, items: Tensor, anchors: int) -> Tensor:
        """The weight [items, rated] of each of one user's residuals in their local taste for each item."""
        sources = self.take(rated).memberships(anchors)
        return self.take(items).memberships(anchors) @ (sources / (sources.sum(0) + DAMPING)).T
