"""The MLP and the two regularisers that act inside a network. The toy problems use them too."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recsys.config import Config, Network
from recsys.errors import RecsysError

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
    if config.network is not None:
        own = _own(config.network, inputs, outputs, config.dropout)
        return nn.Sequential(own, nn.Linear(outputs, outputs))  # our last layer lets it start from zero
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


def _own(make: Network, inputs: int, outputs: int, dropout: float) -> nn.Module:
    """The user's network. Dropout acts before each linear layer but the first, or else on the inputs."""
    network = make(inputs, outputs)
    if not isinstance(network, nn.Module):
        raise RecsysError(f"--network must return an nn.Module, not a {type(network).__name__}")
    with torch.no_grad():
        shape = list(network.eval()(torch.zeros(2, inputs)).shape)
    if shape != [2, outputs]:
        raise RecsysError(f"--network must map a batch [2, {inputs}] to [2, {outputs}], and gives {shape}")
    linears: list[nn.Module] = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    for layer in linears[1:] or [network]:
        layer.register_forward_pre_hook(partial(_drop_inputs, dropout))
    return network


def _drop_inputs(share: float, layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return F.dropout(inputs[0], share, layer.training)
