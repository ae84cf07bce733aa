"""Whether one model beats another by more than luck: the test behind ties, verdicts and releases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, computed_field

Metric = Literal["mse", "ndcg_at_10"]
STANDARD_ERRORS = 1.96  # on each side of a 95% interval


@dataclass(frozen=True, eq=False)
class RowScores:
    """A model's squared error on each rating, or its nDCG@10 on each list, and whose each one is."""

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
            f"{'MSE' if self.metric == 'mse' else 'nDCG@10'} {self.score:.4f} against "
            f"{self.against_score:.4f} on {self.count:,} rows, a difference of {self.difference:+.4f} "
            f"(95% interval {self.interval[0]:+.4f} to {self.interval[1]:+.4f})"
        )


def paired(ours: RowScores, theirs: RowScores) -> Comparison:
    """Compares two models on the same rows. A user's errors go together, so the interval counts users."""
    differences = ours.values.astype(float) - theirs.values
    difference = differences.mean()
    _, users = np.unique(ours.users, return_inverse=True)
    by_user = np.bincount(users, differences - difference)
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
