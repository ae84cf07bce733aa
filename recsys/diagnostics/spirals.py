"""Classifying the branches of a spiral, with one sigmoid hidden layer and a softmax output."""

import math
from functools import partial
from statistics import fmean
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss, one_hot

from recsys.diagnostics.check import Check
from recsys.diagnostics.toy import UNREGULARISED, Measure, Sample, Toy, fit_seeds
from recsys.metrics import Curves

RADIUS, TURN = 3.0, 4.0  # each branch winds through TURN radians on its way out
CELLS = 90  # along each side of a map of decision regions
SEEDS = 7
MARGIN = 0.015  # the difference in accuracy that counts as clear, where fits are paired by seed

NETWORK = UNREGULARISED.replace(activation="sigmoid", learning_rate=0.1)
REMEDIES: dict[str, dict[str, Any]] = {
    "L1": {"l1": 6e-4},
    "L2": {"weight_decay": 2e-4},
    "dropout": {"dropout": 0.4},
}


def _squared_error(outputs: Tensor, branches: Tensor) -> Tensor:
    return mse_loss(outputs.softmax(1), one_hot(branches, outputs.shape[1]).float())


LOSSES: dict[str, Measure] = {"cross-entropy": cross_entropy, "mse": _squared_error}


class Spiral(BaseModel, frozen=True):
    branches: int = 4
    points: int = 60
    """Training points on each branch."""
    noise: float = 0.15
    """The standard deviation of a point's angle, in radians."""
    neurons: int = 30
    loss: str = "cross-entropy"


OVERFITTING = Spiral(points=30, noise=0.5, neurons=100)
SWEEPS: dict[str, tuple[Any, ...]] = {
    "neurons": (1, 2, 3, 5, 10, 30),
    "noise": (0.0, 0.15, 0.3, 0.5, 0.75, 1.0),
    "branches": (2, 4, 6, 9, 12),
    "loss": tuple(LOSSES),
}


class SpiralFit(BaseModel):
    """Accuracies are means over the seeds. The history, of error rates, is that of the first seed."""

    name: str
    spiral: Spiral
    options: dict[str, Any]
    train: float
    validation: float
    fall: float
    """How far validation accuracy ends below its peak."""
    history: Curves
    points: list[tuple[float, float, int]]
    regions: list[list[int]]


class Spirals(BaseModel):
    sweeps: dict[str, list[tuple[float | str, float, float]]]
    """For each varied setting: its value, then training and validation accuracy."""
    unregularised: SpiralFit
    remedies: list[SpiralFit]

    def checks(self) -> list[Check]:
        accuracy = {name: [row[2] for row in rows] for name, rows in self.sweeps.items()}
        return [
            _check_trend(
                "more neurons raise accuracy", easy=accuracy["neurons"][-1], hard=accuracy["neurons"][0]
            ),
            _check_trend("more noise lowers accuracy", easy=accuracy["noise"][0], hard=accuracy["noise"][-1]),
            _check_trend(
                "more branches lower accuracy", easy=accuracy["branches"][0], hard=accuracy["branches"][-1]
            ),
            *(
                Check(
                    name=f"spirals: the {loss} loss learns",
                    passed=validation > 0.95,
                    detail=f"validation accuracy {validation:.1%} (needs > 95%)",
                )
                for loss, _, validation in self.sweeps["loss"]
            ),
            check_overfits(self.unregularised),
            *(check_remedy(fit, self.unregularised) for fit in self.remedies),
        ]


def run_spirals() -> Spirals:
    def measure(setting: str, value: Any) -> tuple[float | str, float, float]:
        fit = fit_spiral(setting, {}, Spiral(**{setting: value}), seeds=1)
        return value, fit.train, fit.validation

    return Spirals(
        sweeps={setting: [measure(setting, value) for value in values] for setting, values in SWEEPS.items()},
        unregularised=fit_spiral("no regulariser", {}),
        remedies=[fit_spiral(name, options) for name, options in REMEDIES.items()],
    )


def fit_spiral(
    name: str, options: dict[str, Any], spiral: Spiral = OVERFITTING, seeds: int = SEEDS
) -> SpiralFit:
    fits = fit_seeds(partial(_draw, spiral), NETWORK.replace(hidden=spiral.neurons, **options), seeds)
    centres = RADIUS * ((torch.arange(CELLS) + 0.5) * 2 / CELLS - 1)
    grid = torch.stack(torch.meshgrid(centres, centres, indexing="xy"), dim=-1)
    inputs, branches = fits[0].toy.train
    return SpiralFit(
        name=name,
        spiral=spiral,
        options=options,
        train=1 - fmean(fit.train for fit in fits),
        validation=1 - fmean(fit.validation for fit in fits),
        fall=fmean(fit.validation - min(e.validation or 0 for e in fit.history.epochs) for fit in fits),
        history=fits[0].history,
        points=[
            (round(x, 3), round(y, 3), k)
            for (x, y), k in zip(inputs.tolist(), branches.tolist(), strict=True)
        ],
        regions=fits[0].network(grid).argmax(-1).tolist(),
    )


def check_overfits(plain: SpiralFit) -> Check:
    return Check(
        name="spirals: no regulariser overfits",
        passed=plain.train >= 0.98 and plain.fall >= MARGIN,
        detail=f"training accuracy {plain.train:.1%} (needs 98%); validation accuracy falls by "
        f"{100 * plain.fall:.1f} points from its peak (needs {100 * MARGIN:g})",
    )


def check_remedy(remedy: SpiralFit, plain: SpiralFit) -> Check:
    return Check(
        name=f"spirals: {remedy.name} helps",
        passed=remedy.validation - plain.validation >= MARGIN,
        detail=f"raises validation accuracy from {plain.validation:.1%} to {remedy.validation:.1%} "
        f"(needs {100 * MARGIN:g} points more)",
    )


def _check_trend(claim: str, easy: float, hard: float) -> Check:
    return Check(
        name=f"spirals: {claim}",
        passed=easy > 0.95 and hard < easy - 0.05,
        detail=f"validation accuracy {easy:.1%} at the easy end (needs > 95%), "
        f"{hard:.1%} at the hard end (needs 5 points less)",
    )


def _draw(spiral: Spiral) -> Toy:
    def sample(count: int) -> Sample:
        branches = torch.arange(count) % spiral.branches
        distance = torch.empty(count).uniform_(0.1, 1)
        angle = 2 * math.pi * branches / spiral.branches + TURN * distance + spiral.noise * torch.randn(count)
        return Sample(torch.view_as_real(torch.polar(RADIUS * distance, angle)), branches)

    def error_rate(outputs: Tensor, branches: Tensor) -> Tensor:
        return (outputs.argmax(1) != branches).float().mean()

    # Nothing is chosen on the validation points, so there is no need for separate test points.
    train, validation = sample(spiral.points * spiral.branches), sample(1000)
    return Toy(train, validation, validation, spiral.branches, LOSSES[spiral.loss], error_rate)
