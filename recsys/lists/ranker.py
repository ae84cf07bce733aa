"""The small network that orders the candidates."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from recsys.compute.mlp import GaussianNoise, mlp_from_zero
from recsys.config import Config
from recsys.lists.retrievers.sources import SOURCES

PRIORS = {
    f"{name} {feature}": weight
    for name, source in SOURCES.items()
    for feature, weight in source.weights.items()
}


class Ranker(nn.Module):
    """The retrieval score, a weighted sum of a few features, plus what an MLP makes of them all.

    Training scales the weights, which keep their signs. The MLP starts at zero, and so adds only what the
    data shows. A `plain` ranker has none.
    """

    priors: Tensor
    bounds: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, names: Sequence[str], config: Config, plain: bool) -> None:
        super().__init__()
        self.names = tuple(names)
        self.register_buffer("priors", torch.tensor([PRIORS.get(name, 0.0) for name in names]))
        self.register_buffer("bounds", torch.zeros(2, len(names)))
        self.register_buffer("centre", torch.zeros(len(names)))
        self.register_buffer("scale", torch.zeros(len(names)))
        self.log_gains = nn.Parameter(torch.zeros(len(names)))
        self.noise = GaussianNoise(config.noise)
        self.mlp = None if plain else mlp_from_zero(len(names), 1, config)

    @property
    def weights(self) -> Tensor:
        """Of each feature in the retrieval score."""
        return self.priors * self.log_gains.exp()

    def standardise(self, sample: Tensor) -> None:
        """Learns each feature's range from a sample [candidates, features]."""
        spread, centre = torch.std_mean(sample, 0)
        self.bounds.copy_(torch.stack(sample.aminmax(dim=0)))
        self.centre.copy_(centre)
        self.scale.copy_(torch.where(spread > 1e-5, 1 / spread, 0))

    def forward(self, features: Tensor) -> Tensor:
        """Logits [candidates], from their features [candidates, names]."""
        logits = features @ self.weights
        if self.mlp is None:
            return logits
        # A feature does no more than it did in training, and nothing if it never varied there.
        standard = features.clamp(*self.bounds).sub_(self.centre).mul_(self.scale)
        corrections: Tensor = self.mlp(self.noise(standard))[:, 0]
        return logits + corrections
