"""Measures of accuracy, and the shapes that they are reported in."""

from enum import StrEnum

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

Floats = NDArray[np.floating]
CALIBRATION_BINS = 10
ENOUGH_VALIDATION = 100  # fewer rows than this cannot tell a gain from luck
DISCOUNTS = 1 / np.log2(np.arange(2, 12))  # what a hit is worth at each place of a top 10


class Scores(BaseModel):
    """Errors in the user's units."""

    count: int
    mse: float
    rmse: float
    mae: float

    @classmethod
    def from_sums(cls, count: int, squared: float, absolute: float) -> "Scores":
        return cls(count=count, mse=squared / count, rmse=(squared / count) ** 0.5, mae=absolute / count)

    @classmethod
    def of(cls, errors: Floats) -> "Scores":
        return cls.from_sums(len(errors), float(np.square(errors).sum()), float(np.abs(errors).sum()))


class Epoch(BaseModel):
    """The errors after one pass over the data, with dropout and noise off. Numbers start at 1."""

    number: int
    train: float
    validation: float | None
    planned: int = Field(default=0, exclude=True)
    """The most epochs that the fit will run, for a progress bar."""


class Curves(BaseModel):
    """The learning curves that the training loop records."""

    epochs: list[Epoch] = Field(default=[], repr=False)
    kept_epoch: int = 0
    """The epoch whose weights the network holds: the best with early stopping, otherwise the last."""


class Group(BaseModel):
    """The error on some of the rows, beside the bias-only baseline's."""

    label: str
    count: int
    rmse: float
    baseline_rmse: float
    std: float | None = None
    """The root mean square of the predicted `std`. It equals `rmse` if the model knows its own error."""
    noise: float | None = None
    """The standard error of the difference between the two RMSEs."""


class Bin(BaseModel):
    """The mean predicted chance of liking an item, against how often it was liked."""

    predicted: float
    observed: float
    count: int


SCATTERED = (
    "These lists are of what comes next, but the test events lie all over each user's past. "
    "To judge the lists, train with --split time and run evaluate --replay."
)


class RankingScores(BaseModel):
    ndcg_at_10: float
    recall_at_10: float
    coverage: float


class RankingEvaluation(RankingScores):
    """Over the users with a liked test rating, beside a list of the most rated items."""

    ranked_users: int
    popularity: RankingScores
    scattered: bool = False
    """Whether the test events lie all over their users' histories, while the lists are of what comes next."""


class Measure(StrEnum):
    """What models are compared by: MSE or, without ratings, nDCG@10, whose error is what it lacks to 1."""

    MSE = "MSE"
    NDCG = "nDCG@10"

    def error(self, score: float) -> float:
        return score if self is Measure.MSE else 1 - score

    def score(self, error: float) -> float:
        return self.error(error)


class Evaluation(Scores):
    """Groups go by the number of ratings that the model was fitted on; a cold user or item has none."""

    baseline_mse: float
    baseline_rmse: float
    log_loss: float
    calibration_error: float
    calibration: list[Bin] = Field(repr=False)
    cold: list[Group] = Field(repr=False)
    by_user_activity: list[Group] = Field(repr=False)
    by_item_popularity: list[Group] = Field(repr=False)


def calibration(chances: Floats, happened: NDArray[np.bool_]) -> list[Bin]:
    """Equal-width bins of the predicted chance. Empty ones are left out."""
    bins = np.minimum((chances * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    totals = zip(np.bincount(bins), np.bincount(bins, chances), np.bincount(bins, happened), strict=True)
    return [Bin(predicted=p / n, observed=o / n, count=n) for n, p, o in totals if n]


def calibration_error(bins: list[Bin]) -> float:
    return sum(b.count * abs(b.predicted - b.observed) for b in bins) / sum(b.count for b in bins)


def ndcg_by_user(
    users: NDArray[np.integer], places: NDArray[np.integer], relevant: NDArray[np.integer]
) -> NDArray[np.float64]:
    """From the user and the place, 0 to 9, of each hit. User `u` has `relevant[u]` items."""
    ideal = DISCOUNTS.cumsum()[np.minimum(relevant, 10) - 1]
    return np.asarray(np.bincount(users, DISCOUNTS[places], len(relevant)) / ideal)


def ranking_scores(
    users: NDArray[np.integer], items: NDArray[np.integer], hits: NDArray[np.bool_],
    relevant: NDArray[np.integer], catalogue: int,
) -> RankingScores:  # fmt: skip
    """Scores top-10 lists, as entries sorted by user and then rank. User `u` has `relevant[u]` items."""
    places = np.arange(len(users)) - np.searchsorted(users, users)
    return RankingScores(
        ndcg_at_10=ndcg_by_user(users[hits], places[hits], relevant).mean(),
        recall_at_10=(np.bincount(users, hits, len(relevant)) / relevant).mean(),
        coverage=len(np.unique(items)) / catalogue,
    )
