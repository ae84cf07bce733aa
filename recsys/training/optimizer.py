"""One gradient step: the penalties, the learning-rate schedule and the update rule."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from recsys.config import Config

# Each maps the share of training done to a share of the peak learning rate.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "exponential": lambda done: 0.01**done,
    "constant": lambda done: 1.0,
}


def default_rate(optimizer: str) -> float:
    return 0.01 if optimizer == "adam" else 0.1


def trainable(network: nn.Module) -> list[nn.Parameter]:
    """The parameters that gradients train, matrices first."""
    return sorted((p for p in network.parameters() if p.requires_grad), key=lambda p: p.dim() < 2)


def flatten(network: nn.Module) -> Tensor:
    """Makes the trainable parameters views of one vector, so that an update is a single operation."""
    parameters = trainable(network)
    vector = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(vector, parameters)
    return vector


def add_penalties(gradient: Tensor, weights: Tensor, config: Config) -> None:
    """Adds the gradient of the loss terms λ Σw² and λ Σ|w|."""
    if config.weight_decay:
        gradient.add_(weights, alpha=2 * config.weight_decay)
    if config.l1:
        gradient.add_(weights.sign(), alpha=config.l1)


class Optimizer:
    """Torch's functional Adam, or plain descent, on all weights as one vector.

    The classes of `torch.optim` import the compiler, which takes 1.7 s: a fifth of all that `recsys train`
    takes on MovieLens 100K.
    """

    def __init__(self, network: nn.Module, config: Config) -> None:
        self.config = config
        self.parameters = trainable(network)
        self.weights = flatten(network)
        self.penalised = sum(p.numel() for p in self.parameters if p.dim() >= 2)  # biases go free
        self.peak_rate = config.learning_rate or default_rate(config.optimizer)
        self.moments = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = self.weights.new_zeros(())

    def gradient(self, loss: Tensor) -> Tensor:
        """The gradient of a loss, laid out like `weights`."""
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return torch.cat([part.reshape(-1) for part in parts])

    def step(self, gradient: Tensor, done: float) -> None:
        """Moves the weights, given the gradient and the share of training done."""
        add_penalties(gradient[: self.penalised], self.weights[: self.penalised], self.config)
        rate = self.peak_rate * SCHEDULES[self.config.schedule](done)
        if self.config.optimizer != "adam":
            self.weights.sub_(gradient, alpha=rate)
            return
        (first, second), (beta1, beta2) = self.moments, self.config.betas
        adam(
            [self.weights], [gradient], [first], [second], [], [self.steps],
            fused=True, amsgrad=False, maximize=False,
            beta1=beta1, beta2=beta2, lr=rate, weight_decay=0.0, eps=1e-8,
        )  # fmt: skip
