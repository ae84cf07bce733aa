"""Measures of accuracy, and the shapes that they are reported in."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from recsys.significance import Comparison, RowScores

Floats = NDArray[np.floating]
CALIBRATION_BINS = 10
ENOUGH_VALIDATION = 100  # fewer rows than this cannot tell a gain from luck
Integers = NDArray[np.integer]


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


class AtLength(BaseModel):
    ndcg: float
    recall: float
    hit_rate: float
    mrr: float


class RankingScores(BaseModel):
    ndcg_at_10: float
    recall_at_10: float
    coverage: float


class ListScores(RankingScores):
    at: dict[str, AtLength] = {}
    """For each length that was asked for."""


class Hits(NamedTuple):
    """Lists, as entries sorted by list and then place. List `n` has `relevant[n]` targets."""

    owners: Integers
    places: Integers
    items: Integers
    is_hit: NDArray[np.bool_]
    relevant: Integers

    @classmethod
    def of(cls, owners: Integers, items: Integers, target_owners: Integers, targets: Integers) -> "Hits":
        """A list has each target once. Lists without any are left out, and the others are numbered anew."""
        scored, target_owners = np.unique(target_owners, return_inverse=True)
        kept = np.isin(owners, scored)
        owners, items = scored.searchsorted(owners[kept]), items[kept]
        is_hit = np.isin(owners * 2**32 + items, target_owners * 2**32 + targets)
        places = np.arange(len(owners)) - owners.searchsorted(owners)
        return cls(owners, places, items, is_hit, np.bincount(target_owners))

    def by_list(self, users: Integers | None = None) -> RowScores:
        """Each list's nDCG@10. By default, each is another user's."""
        users = np.arange(len(self.relevant)) if users is None else users
        return RowScores("ndcg_at_10", users, self._ndcg(10))

    def at(self, k: int) -> AtLength:
        owners, places = self._within(k)
        found = np.bincount(owners, minlength=len(self.relevant))
        _, first_hits = np.unique(owners, return_index=True)
        recall, mrr = (found / self.relevant).mean(), (1 / (1 + places[first_hits])).sum() / len(found)
        return AtLength(ndcg=self._ndcg(k).mean(), recall=recall, hit_rate=(found > 0).mean(), mrr=mrr)

    def scores(self, catalogue: int, lengths: Sequence[int] = ()) -> ListScores:
        ten, coverage = self.at(10), len(np.unique(self.items[self.places < 10])) / catalogue
        at = {str(k): self.at(k) for k in lengths}
        return ListScores(ndcg_at_10=ten.ndcg, recall_at_10=ten.recall, coverage=coverage, at=at)

    def _within(self, k: int) -> tuple[Integers, Integers]:
        hits = self.is_hit & (self.places < k)
        return self.owners[hits], self.places[hits]

    def _ndcg(self, k: int) -> NDArray[np.float64]:
        (owners, places), discounts = self._within(k), 1 / np.log2(np.arange(2, k + 2))
        ideal = discounts.cumsum()[np.minimum(self.relevant, k) - 1]
        return np.asarray(np.bincount(owners, discounts[places], len(self.relevant)) / ideal)


class RankingEvaluation(ListScores):
    """Over the `ranked_users`, who have a target, beside a list of the most popular items."""

    ranked_users: int
    test_users: int | None = None
    """All who have a test row. The others have no target among theirs, or were not sampled."""
    popularity: ListScores
    all_test_users: ListScores | None = None
    """If some have no target: the scores with every test event as one, liked or not, as papers have it."""
    scattered: bool = False
    """Whether the test events lay all over their users' past, so that only each user's last was a target."""

    @classmethod
    def of(
        cls, ours: Hits, popular: Hits, catalogue: int, lengths: Sequence[int] = ()
    ) -> "RankingEvaluation":
        scores = ours.scores(catalogue, lengths).model_dump()
        return cls(**scores, ranked_users=len(ours.relevant), popularity=popular.scores(catalogue, lengths))

    @property
    def users_covered(self) -> str:
        if self.test_users is None:
            return f"These are means over {self.ranked_users:,} lists."
        some = f"{self.ranked_users:,} of" if self.ranked_users < self.test_users else "all"
        text = f"These are means over {some} the {self.test_users:,} test users, "
        text += "each with a liked or chosen test item."
        if self.scattered:
            text += " Their last is the target, and the history before it is given."
        if everyone := self.all_test_users:
            text += (
                f" Over all of them, with any test item as a target, nDCG@10 is {everyone.ndcg_at_10:.4f}."
            )
        return text


class OtherLists(ListScores):
    """Somebody else's lists, on the same rows. `against` sets ours against them."""

    listed_users: int
    against: Comparison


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
