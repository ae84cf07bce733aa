"""The MLP and the two regularisers that act inside a network. The toy problems use them too."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from recsys.config import Config

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "gelu": nn.GELU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
}


class GaussianNoise(nn.Module):
    """Adds zero-mean noise in training, and nothing at prediction."""

    def __init__(self, deviation: float) -> None:
        super().__init__()
        self.deviation = deviation

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and self.deviation):
            return inputs
        return inputs.add(torch.randn_like(inputs), alpha=self.deviation)


class Dropout(nn.Dropout):
    """Thresholds uniform noise, which on a CPU is four times faster than torch's Bernoulli draw."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p):
            return input
        return input * torch.rand_like(input).ge_(self.p).div_(1 - self.p)


def mlp(inputs: int, outputs: int, config: Config) -> nn.Sequential:
    """Linear layers of the configured widths, with the activation and dropout between them."""
    widths = (inputs, *config.hidden)
    layers: list[nn.Module] = []
    for narrow, wide in pairwise(widths):
        layers += [nn.Linear(narrow, wide), ACTIVATIONS[config.activation](), Dropout(config.dropout)]
    return nn.Sequential(*layers, nn.Linear(widths[-1], outputs))


def mlp_from_zero(inputs: int, outputs: int, config: Config) -> nn.Sequential:
    """An MLP that adds nothing until it is trained, so that training starts from a simpler score."""
    layers = mlp(inputs, outputs, config)
    for parameter in layers[-1].parameters():
        nn.init.zeros_(parameter)
    return layers
