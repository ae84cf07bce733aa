"""Embedding tables that are trained by back-propagation."""

import torch
from torch import Tensor, nn

from recsys.compute.histories import Histories
from recsys.compute.mlp import Dropout, GaussianNoise
from recsys.config import Config
from recsys.rating.baseline import DAMPING
from recsys.rating.network import Head, Output, pair_inputs
from recsys.rating.scale import Scale

START_DEVIATION = 0.02
MASKED_SHARE = 0.02


class LearnedEmbedding(nn.Embedding):
    """A row is a free vector plus a linear map of the id's side features."""

    features: Tensor
    rated: Tensor

    def __init__(self, rated: Tensor, features: Tensor, dim: int, config: Config) -> None:
        super().__init__(len(features), dim)
        nn.init.normal_(self.weight, std=START_DEVIATION)
        self.register_buffer("rated", rated)
        self.register_buffer("features", features)
        self.feature_weight = nn.Parameter(torch.zeros(features.shape[1], dim))
        self.regularise = nn.Sequential(GaussianNoise(config.noise), Dropout(config.dropout))

    def forward(self, input: Tensor) -> Tensor:
        rows = input
        if self.training:  # a few ids pass as unknown, which trains the row for those that really are
            masked = torch.rand(len(rows), device=rows.device) < MASKED_SHARE
            rows = rows.masked_fill(masked, self.num_embeddings - 1)
        else:
            rows = torch.where(self.rated[rows], rows, self.num_embeddings - 1)
        vectors = self.weight.index_select(0, rows)
        if len(self.feature_weight):
            vectors = vectors.addmm(self.features[input], self.feature_weight)
        regularised: Tensor = self.regularise(vectors)
        return regularised

    def table(self) -> Tensor:
        """Every row, as it is at prediction."""
        with torch.no_grad():
            return self.eval().forward(torch.arange(self.num_embeddings, device=self.weight.device))


class LearnedNetwork(nn.Module):
    """The tables and the MLP while they are trained together."""

    def __init__(self, users: LearnedEmbedding, items: LearnedEmbedding, head: Head) -> None:
        super().__init__()
        self.users, self.items, self.head = users, items, head

    def forward(self, pairs: Tensor, moods: Tensor | None = None) -> Output:
        """`pairs` [batch, 2] are a user's row and an item's row."""
        users, items = self.users(pairs[:, 0]), self.items(pairs[:, 1])
        inputs = pair_inputs(self.head.layout, users, items, local=users.new_zeros(len(users)))
        output: Output = self.head(inputs, moods)
        return output


def bias_residuals(histories: Histories, item_biases: Tensor, scale: Scale) -> tuple[Tensor, Tensor]:
    """Each history's bias, and each standardised rating less both biases: NaN for an unrated event.

    Moods are measured from these, since learned tables know their own training ratings by heart.
    """
    owners, items = histories.owners(), histories.items.clamp(max=len(item_biases) - 1)
    gaps = scale.standardise(histories.ratings) - item_biases[items]
    zeros = gaps.new_zeros(len(histories))
    counts = zeros.index_add(0, owners, gaps.isfinite().float())
    biases = zeros.index_add(0, owners, gaps.nan_to_num()) / (counts + DAMPING)
    return biases, gaps - biases[owners]
