"""A small supervised problem, as a task for the training loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from recsys.compute.mlp import GaussianNoise, mlp
from recsys.config import Config
from recsys.metrics import Curves
from recsys.training.loop import fit, seeded

Measure = Callable[[Tensor, Tensor], Tensor]

# Everything that a toy relies on is stated, so that tuning the recommender's defaults cannot move a check.
UNREGULARISED = Config(
    weight_decay=0,
    l1=0,
    dropout=0,
    noise=0,
    early_stopping=False,
    optimizer="adam",
    betas=(0.9, 0.95),
    batch_size=4096,  # more than any toy has, so an epoch is one step
    epochs=500,
    schedule="cosine",
    averaging=0.9,
)


class Sample(NamedTuple):
    inputs: Tensor
    targets: Tensor


@dataclass(frozen=True)
class Toy:
    train: Sample
    validation: Sample
    test: Sample
    outputs: int
    objective: Measure
    """What is minimised, from a network's outputs and the targets."""
    error: Measure
    """What is reported."""

    def __len__(self) -> int:
        return len(self.train.inputs)

    def loss(self, network: nn.Module, examples: Tensor) -> Tensor:
        return self.objective(network(self.train.inputs[examples]), self.train.targets[examples])

    def errors(self, network: nn.Module) -> tuple[float, float]:
        return self.score(network, self.train), self.score(network, self.validation)

    @torch.no_grad()
    def score(self, network: nn.Module, sample: Sample) -> float:
        return float(self.error(network(sample.inputs), sample.targets))


@dataclass(frozen=True)
class ToyFit:
    toy: Toy
    network: nn.Module
    history: Curves
    train: float
    validation: float
    test: float


def fit_seeds(draw: Callable[[], Toy], config: Config, seeds: int) -> list[ToyFit]:
    """One fit for each seed. A seed draws the same points whatever the config, so results are paired."""
    fits = []
    for seed in range(seeds):
        with seeded(seed):
            toy = draw()
            layers = mlp(toy.train.inputs.shape[1], toy.outputs, config)
            network = nn.Sequential(GaussianNoise(config.noise), layers)
            history = fit(network, toy, config)
        fits.append(ToyFit(toy, network, history, *toy.errors(network), toy.score(network, toy.test)))
    return fits
