"""Local taste: how a user rates the items near a given one, beyond what the dot product explains.

Comparing an item with each of a user's ratings would cost a pass over their history for every prediction.
Instead each item belongs softly to a few anchors, and each user keeps a mean residual for each anchor.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.compute import cluster
from recsys.compute.rows import BLOCK_ROWS, Rows

ANCHORS_PER_ITEM = 12  # the weights of any further ones would be next to nothing
SHARPNESS = 10.0  # an anchor whose cosine is less by 0.1 gets about a third of the weight
DAMPING = 1.0  # ratings' worth of belief that a user's mean residual at an anchor is zero
CLUSTERING_ROUNDS = 2  # the anchors only have to spread out, not to converge


def find_anchors(directions: Tensor, counts: Tensor, most: int) -> Tensor:
    """Anchors [anchors, k], by spherical k-means on the items' directions [items, k], weighted by ratings."""
    anchors = directions[torch.multinomial(counts[:, 0], min(most, int(counts.count_nonzero())))]
    for _ in range(CLUSTERING_ROUNDS):
        nearest = torch.cat([(some @ anchors.T).max(1).indices for some in directions.split(BLOCK_ROWS)])
        anchors = F.normalize(anchors.index_add(0, nearest, directions * counts))
    return cluster.agreed(anchors)


@dataclass(frozen=True)
class Neighbourhoods:
    """Each item's nearest anchors [items, few], and weights for them that sum to 1."""

    anchors: Tensor
    weights: Tensor

    @classmethod
    def around(cls, anchors: Tensor, directions: Tensor) -> "Neighbourhoods":
        few = min(ANCHORS_PER_ITEM, len(anchors))
        blocks = [(some @ anchors.T).topk(few, sorted=False) for some in directions.split(BLOCK_ROWS)]
        cosines, nearest = map(torch.cat, zip(*blocks, strict=True))
        return cls(nearest, (SHARPNESS * cosines).softmax(1))

    @classmethod
    def none(cls, items: int) -> "Neighbourhoods":
        return cls(torch.zeros(items, 1, dtype=torch.int64), torch.zeros(items, 1))

    def take(self, items: Tensor) -> "Neighbourhoods":
        return Neighbourhoods(self.anchors.index_select(0, items), self.weights.index_select(0, items))

    def mean_residuals(self, rows: Rows, residuals: Tensor, anchors: int) -> Tensor:
        """Each user's damped mean [users, anchors] of their residuals [entries] around each anchor."""
        memberships = self.weights.new_zeros(len(self.weights), anchors).scatter_(
            1, self.anchors, self.weights
        )

        def means(_: slice, block: Rows) -> tuple[Tensor]:
            return (block.sum(memberships, block.values).div_(block.sum(memberships).add_(DAMPING)),)

        return replace(rows, values=residuals).by_blocks(means)[0]

    def local(self, mean_residuals: Tensor, users: Tensor, items: Tensor) -> Tensor:
        """For each pair [pairs], the user's mean residual around the item."""
        near = self.take(items)
        cells = near.anchors.add_(users[:, None], alpha=mean_residuals.shape[1])
        found = mean_residuals.view(-1).index_select(0, cells.view(-1))
        return torch.linalg.vecdot(found.view_as(cells), near.weights)  # type: ignore[no-any-return]
