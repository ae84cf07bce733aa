"""A few noisy points of a smooth curve and an oversized MLP: it must overfit, and each remedy must help."""

from statistics import fmean
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn.functional import mse_loss

from recsys.diagnostics.check import Check
from recsys.diagnostics.toy import UNREGULARISED, Sample, Toy, fit_seeds
from recsys.metrics import Curves
from recsys.training.loop import seeded

POINTS, NOISE, REACH = 20, 0.5, 2.0
SEEDS = 7
MARGIN = 0.1  # the share of test MSE that counts as a clear difference

OVERSIZED = UNREGULARISED.replace(hidden=(64, 64, 64), activation="relu", learning_rate=0.01)
REMEDIES: dict[str, dict[str, Any]] = {
    "early stopping": {"early_stopping": True, "patience": 30},
    "smaller model": {"hidden": (4,)},
    "weight decay": {"weight_decay": 0.01},
    "L1": {"l1": 0.004},
    "noise": {"noise": 0.3},
    "dropout": {"dropout": 0.3},
}
PENALTIES = (1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 1.0)

Points = list[tuple[float, float]]


class CurveFit(BaseModel):
    """Errors are means over the seeds. The curve and the history are those of the first seed."""

    name: str
    options: dict[str, Any]
    train: float
    test: float
    curve: Points
    history: Curves

    def cut(self, other: "CurveFit") -> float:
        """The share of the other's test MSE that this fit removes."""
        return 1 - self.test / other.test


class Regression(BaseModel):
    points: Points
    truth: Points
    unregularised: CurveFit
    remedies: list[CurveFit]
    penalties: list[CurveFit]

    def checks(self) -> list[Check]:
        plain = self.unregularised
        return [
            check_overfits(plain),
            *(check_remedy(fit, plain) for fit in self.remedies),
            *check_penalties(self.penalties),
        ]


def run_regression() -> Regression:
    grid = _grid()
    with seeded(0):
        first = _draw()
    return Regression(
        points=_points(*first.train),
        truth=_points(grid, _truth(grid)),
        unregularised=fit_curve("no regulariser", {}),
        remedies=[fit_curve(name, options) for name, options in REMEDIES.items()],
        penalties=fit_penalties(),
    )


def fit_curve(name: str, options: dict[str, Any], seeds: int = SEEDS) -> CurveFit:
    fits = fit_seeds(_draw, OVERSIZED.replace(**options), seeds)
    return CurveFit(
        name=name,
        options=options,
        train=fmean(fit.train for fit in fits),
        test=fmean(fit.test for fit in fits),
        curve=_points(_grid(), fits[0].network(_grid())),
        history=fits[0].history,
    )


def fit_penalties() -> list[CurveFit]:
    return [fit_curve(f"λ = {strength:g}", {"weight_decay": strength}, seeds=3) for strength in PENALTIES]


def check_overfits(plain: CurveFit) -> Check:
    floor = NOISE**2
    return Check(
        name="regression: no regulariser overfits",
        passed=plain.train < 0.2 * floor and plain.test > 1.4 * floor,
        detail=f"training MSE {plain.train:.3f} (needs < {0.2 * floor:g}), "
        f"test MSE {plain.test:.3f} (needs > {1.4 * floor:g})",
    )


def check_remedy(remedy: CurveFit, plain: CurveFit) -> Check:
    return Check(
        name=f"regression: {remedy.name} helps",
        passed=remedy.cut(plain) >= MARGIN,
        detail=f"cuts test MSE from {plain.test:.3f} to {remedy.test:.3f} (needs {MARGIN:.0%} less)",
    )


def check_penalties(fits: list[CurveFit]) -> list[Check]:
    """Both ends of the U lose to its bottom: one by fitting the noise, the other by missing the curve."""
    best = min(fits, key=lambda fit: fit.test)
    ends = {"small overfits": (fits[0], "<"), "large underfits": (fits[-1], ">")}
    return [
        Check(
            name=f"penalty: too {claim}",
            passed=best.cut(end) >= MARGIN and (end.train < NOISE**2) == (side == "<"),
            detail=f"test MSE is {end.test:.3f} at {end.name} and {best.test:.3f} at {best.name} "
            f"(needs {MARGIN:.0%} less); training MSE {end.train:.3f} (needs {side} {NOISE**2:g})",
        )
        for claim, (end, side) in ends.items()
    ]


def _truth(inputs: Tensor) -> Tensor:
    return torch.sin(1.2 * inputs)


def _grid(count: int = 161) -> Tensor:
    return torch.linspace(-REACH, REACH, count)[:, None]


def _draw() -> Toy:
    def noisy(inputs: Tensor) -> Sample:
        return Sample(inputs, _truth(inputs) + NOISE * torch.randn_like(inputs))

    return Toy(noisy(_grid(POINTS)), noisy(_grid(47)), noisy(_grid(2000)), 1, mse_loss, mse_loss)


def _points(inputs: Tensor, outputs: Tensor) -> Points:
    return [(round(x, 4), round(y, 4)) for x, y in torch.cat([inputs, outputs], dim=1).tolist()]
