"""What models are compared by, and whether a difference is more than luck."""

from dataclasses import dataclass
from enum import StrEnum

from recsys.metrics import ENOUGH_VALIDATION


class Measure(StrEnum):
    """MSE where there are ratings. Otherwise nDCG@10, whose error is what it lacks to 1."""

    MSE = "MSE"
    NDCG = "nDCG@10"

    def error(self, score: float) -> float:
        return score if self is Measure.MSE else 1 - score

    def score(self, error: float) -> float:
        return self.error(error)


@dataclass(frozen=True)
class Margin:
    """Of one score over another, both taken on the same `count` ratings or lists."""

    measure: Measure
    score: float
    other: float
    count: int

    @property
    def gain(self) -> float:
        return self.measure.error(self.other) - self.measure.error(self.score)

    @property
    def luck(self) -> float:
        """Two standard errors of the gain, for two models that differ as much as sound ones usually do.

        That is predictions a quarter of their RMSE apart, or lists whose nDCG differs by 0.2 (both as RMS).
        """
        spread = self.other / 2 if self.measure is Measure.MSE else 0.2
        return float(2 * spread / max(self.count, 1) ** 0.5)

    @property
    def clear(self) -> bool:
        return self.count >= ENOUGH_VALIDATION and self.gain > self.luck

    def __str__(self) -> str:
        rows = f"{self.count:,} {'ratings' if self.measure is Measure.MSE else 'lists'}"
        if self.count < ENOUGH_VALIDATION:
            return f"a tie, since {rows} cannot tell a gain from luck"
        margin = f"a margin of {self.gain:.4f}, where luck explains up to {self.luck:.4f} on {rows}"
        return margin if self.clear else f"a tie, with {margin}"
