"""An embedding table that is trained by back-propagation."""

import torch
from torch import Tensor, nn

from recsys.config import Config
from recsys.model.mlp import Dropout, GaussianNoise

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
