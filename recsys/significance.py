"""Whether one model beats another by more than luck: the test behind ties, verdicts and releases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, computed_field

Metric = Literal["mse", "ndcg_at_10", "rate"]
_NAMES = {"mse": "MSE", "ndcg_at_10": "nDCG@10", "rate": "Rate"}
STANDARD_ERRORS = 1.96  # on each side of a 95% interval
LEAST_USERS = 10  # in each arm. Fewer show too little of their spread
TUNED_USERS = 500  # an interval that holds at every look is tightest at eight times as many


@dataclass(frozen=True, eq=False)
class RowScores:
    """A model's squared error on each rating, or its nDCG@10 or rate on each list, and whose each one is."""

    metric: Metric
    users: NDArray[np.integer]
    values: NDArray[np.floating]

    @classmethod
    def joined(cls, parts: Sequence["RowScores"]) -> "RowScores":
        users = np.concatenate([part.users for part in parts])
        return cls(parts[0].metric, users, np.concatenate([part.values for part in parts]))


class Comparison(BaseModel):
    """`interval` holds the true `difference` with 95% confidence, had other users been drawn."""

    metric: Metric
    count: int
    score: float
    against_score: float
    difference: float
    interval: tuple[float, float]

    @property
    def loss(self) -> float:
        """By how much the first model is worse. Negative if it is better."""
        return self.difference if self.metric == "mse" else -self.difference

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Literal["better", "worse", "tie"]:
        if self.interval[0] <= 0 <= self.interval[1]:
            return "tie"
        return "worse" if self.loss > 0 else "better"

    def __str__(self) -> str:
        return (
            f"{_NAMES[self.metric]} {self.score:.4f} against "
            f"{self.against_score:.4f} on {self.count:,} rows, a difference of {self.difference:+.4f} "
            f"(95% interval {self.interval[0]:+.4f} to {self.interval[1]:+.4f})"
        )


def paired(ours: RowScores, theirs: RowScores) -> Comparison:
    """Compares two models on the same rows. A user's errors go together, so the interval counts users."""
    differences = ours.values.astype(float) - theirs.values
    difference = differences.mean()
    by_user = _deviations(ours.users, differences)
    margin = abs(difference)  # one user shows no spread, and so can only tie
    if len(by_user) > 1:
        margin = STANDARD_ERRORS * np.sqrt(len(by_user) * by_user.var(ddof=1)) / len(differences)
    return Comparison(
        metric=ours.metric,
        count=len(differences),
        score=ours.values.mean(dtype=float),
        against_score=theirs.values.mean(dtype=float),
        difference=difference,
        interval=(difference - margin, difference + margin),
    )


def unpaired(ours: RowScores, theirs: RowScores) -> Comparison:
    """Compares the rates of two arms, which have different users. The interval holds at every look."""
    arms, both = (ours, theirs), RowScores.joined([ours, theirs])
    by_user = [_deviations(arm.users, arm.values) for arm in arms]
    score, against_score = (arm.values.mean(dtype=float) for arm in arms)
    difference, margin = score - against_score, 2.0  # no two rates differ by as much
    if min(map(len, by_user)) >= LEAST_USERS:
        # A small arm in which nothing was followed shows no spread, so each has at least that of both.
        least = _deviations(both.users, both.values).var(ddof=1)
        variance = sum(
            len(own) * max(own.var(ddof=1), least) / len(arm.values) ** 2
            for own, arm in zip(by_user, arms, strict=True)
        )
        margin = _errors_at_every_look(sum(map(len, by_user)), 0.05) * np.sqrt(variance)
    return Comparison(
        metric=ours.metric,
        count=len(both.values),
        score=score,
        against_score=against_score,
        difference=difference,
        interval=(max(difference - margin, -1), min(difference + margin, 1)),
    )


def fits_share(count: int, users: int, share: float) -> bool:
    """Whether chance could have put `count` of the users into an arm that should get this share."""
    spread = np.sqrt(users * share * (1 - share))
    return not users or bool(abs(count - users * share) <= _errors_at_every_look(users, 0.01) * spread)


def _errors_at_every_look(users: int, risk: float) -> float:
    """So many standard errors are exceeded at any look at all with this risk: Robbins's normal mixture."""
    ratio = users / TUNED_USERS
    return float(np.sqrt((1 + 1 / ratio) * np.log((1 + ratio) / risk**2)))


def _deviations(users: NDArray[np.integer], values: NDArray[np.floating]) -> NDArray[np.floating]:
    """For each user, the sum of their rows' distances from the mean."""
    sums: NDArray[Any] = np.bincount(np.unique(users, return_inverse=True)[1], values - values.mean())
    return sums
